"""From the arguments of the public functions to records."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from fffner.config.base import unknown
from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions, read_annotations
from fffner.formats.reading import read_texts, read_values
from fffner.records import Record

Annotations = str | PathLike[str] | Iterable[Record | Mapping[str, Any]]
Texts = str | PathLike[str] | Iterable[str | Record]


def annotated_records(
    data: Annotations, caller: str, tag_names: Sequence[str] | None, options: ReadOptions, notes: Notes | None = None
) -> list[Record]:
    """`caller` is the public function's name, for messages. What a file's reader says goes to `notes`, or the log."""
    if isinstance(data, str | PathLike):
        return read_annotations(str(data), tag_names, options, notes)
    source = f"the data passed to {caller}"
    try:  # the reader expects JSON's types: lists for tuples, strings as keys, and nothing that refers to itself
        values = [json.loads(json.dumps(_as_dict(item, options.text_column))) for item in data]
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"In {source}: expected a path, records or plain dicts: {error}.") from None
    reading = ReadOptions(tuple(tag_names) if tag_names else None, skip_bad=options.skip_bad)
    return read_values(values, source, reading, notes)


def unlabelled_records(
    texts: Texts | Iterable[str | Record | None], caller: str, *, skip_bad: bool = False
) -> Iterator[Record]:
    """A path is read as `fffner predict --lines` reads it."""
    if not isinstance(texts, str | PathLike):
        return text_records(texts, caller)
    if str(texts) != "-" and not Path(texts).exists():
        raise InputError(f"The unlabelled text {str(texts)[:200]} does not exist. Expected a file or a folder.")
    return read_texts(str(texts), skip_bad=skip_bad)


def text_records(texts: object, caller: str) -> Iterator[Record]:
    """A string or a table would yield its letters or its column names, so both are refused."""
    if isinstance(texts, str | bytes) or hasattr(type(texts), "columns") or not isinstance(texts, Iterable):
        raise InputError(f"{caller} takes a list of texts or one column of a table, found {type(texts).__name__}.")
    return (text_record(*pair) for pair in enumerate(texts, 1))


def text_record(number: int, text: object) -> Record:
    """One of the texts to predict, counted from 1."""
    if isinstance(text, Record):
        return text
    if not isinstance(text, str) and not is_null(text):
        raise InputError(f"Text {number}: expected a string or a Record, found {type(text).__name__}.")
    return Record(text if isinstance(text, str) else "")


def is_null(value: object) -> bool:
    """Whether it is what a table has in an empty cell: None, NaN, or pandas' NA."""
    pandas = sys.modules.get("pandas")
    return value is None or (isinstance(value, float) and value != value) or (pandas is not None and value is pandas.NA)


def _as_dict(item: Record | Mapping[str, Any], text_column: str | None) -> Mapping[str, Any]:
    if isinstance(item, Record):
        return item.to_dict()
    if text_column is None or not isinstance(item, Mapping):
        return item
    if text_column not in item:
        raise InputError(f"In the data: {unknown('key', text_column, map(str, item))}")
    return {**{key: value for key, value in item.items() if key != text_column}, "text": item[text_column]}
