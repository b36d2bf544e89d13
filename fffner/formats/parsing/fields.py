"""Looks up an object's keys whatever their spelling, and turns its unused keys into `Record.meta`."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import date, time
from functools import lru_cache
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import show

# The names that tools give to the parts of a record, in order of preference, as `plain_name` spells them.
TEXT_KEYS = ("text", "sentence", "content", "body", "document", "rawtext", "fulltext", "sourcetext")
TOKEN_KEYS = ("tokens", "tokenizedtext", "words", "token", "word")
TAG_KEYS = (
    *("nertags", "nertag", "nerlabels", "nerlabel", "ner", "biotags", "biotag", "iobtags", "iobtag"),
    *("tags", "tag", "labels", "label", "bio", "iob", "iob2", "entitytag", "entitytype", "entity", "ne"),
)
SPAN_KEYS = ("entities", "spans", "label", "labels", "ents", "ner", "annotations", "annotation", "mentions")
_OFFSET_NAMES = ("{}", "{}offset", "{}char", "char{}", "{}index", "{}position", "{}pos", "{}idx", "offset{}", "span{}")
START_KEYS = tuple(name.format(word) for word in ("start", "begin") for name in _OFFSET_NAMES)
END_KEYS = tuple(name.format(word) for word in ("end", "stop") for name in _OFFSET_NAMES)
# `entity` names the type only if no other key does: it may also repeat the span's words.
LABEL_KEYS = (
    *("label", "labels", "type", "entitytype", "entitygroup", "entitylabel", "tag"),
    *("labelname", "typename", "tagname", "entity"),
)
_PUNCTUATION = re.compile(r"[\W_]+")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Fields(dict[str, Any]):
    """An object's values under plain names.

    Attributes:
        as_written: The object itself.
        keys_as_written: The object's key for each plain name.
        fault: The message for a record that is bad already. It travels with the others, to be reported in its turn.
    """

    __slots__ = ("as_written", "fault", "keys_as_written")
    as_written: Mapping[str, Any]
    keys_as_written: dict[str, str]
    fault: str


@lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """A key or heading without letter case, spaces and punctuation: `NER Tags` and `ner_tags` are one name."""
    return _PUNCTUATION.sub("", name.lower())


def fields_of(value: Mapping[str, Any]) -> Fields:
    """An object under plain names. Of keys that come to the same name, the one in lower case counts."""
    if isinstance(value, Fields):
        return value
    fields = Fields()
    fields.as_written, fields.keys_as_written, fields.fault = value, {}, ""
    for key, item in value.items():
        name = plain_name(str(key))
        if name not in fields or key == name:
            fields[name], fields.keys_as_written[name] = item, key
    return fields


def faulty(error: InputError) -> Fields:
    """An object that stands for a record that could not be parsed."""
    fields = fields_of({})
    fields.fault = str(error)
    return fields


def first_of(fields: Fields, keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def column_named(wanted: str, columns: Iterable[str]) -> str | None:
    """The column that the user means: the one of exactly that name, else of the same plain name."""
    alike = [column for column in columns if plain_name(str(column)) == plain_name(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def no_such_column(wanted: str, columns: Iterable[str], where: str) -> str:
    names = [show(column) for column in columns if column]
    listed = ", ".join(names[:50]) + (f" and {len(names) - 50:,} more" if len(names) > 50 else "")
    return f"{where}: there is no text column {show(wanted)}. The columns are: {listed or 'none'}."


def with_text_from(fields: Fields, wanted: str, where: str) -> Fields:
    """The same object, with the value of the column `wanted` as its text. A null counts as an empty text."""
    key = column_named(wanted, fields.as_written)
    if key is None:
        raise InputError(no_such_column(wanted, fields.as_written, where))
    value = fields.as_written[key]
    if not isinstance(value, str | list | None):
        raise InputError(f"{where}: expected a text under {show(key)}, found {show(value)}.")
    if plain_name(key) != "text" and fields.keys_as_written.get(plain_name(key)) == key:
        fields.pop(plain_name(key))
    fields["text"], fields.keys_as_written["text"] = "" if value is None else value, key
    return fields


def other_keys(fields: Fields, used: Collection[str]) -> dict[str, Any]:
    """The object without the keys whose plain names are in `used`. What it holds under `meta` moves up a level."""
    taken = {fields.keys_as_written.get(name) for name in used}
    others = {str(key): value for key, value in fields.as_written.items() if key not in taken}
    inner = others.pop("meta") if isinstance(others.get("meta"), dict) else {}
    return merged(json_value(others), json_value(inner)) if others or inner else {}


def merged(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two mappings. Where they disagree on a key, such as `id`, the outer value is kept as `record.id`."""
    renamed = {f"record.{key}" if inner.get(key, value) != value else key: value for key, value in outer.items()}
    return {**renamed, **inner}


def json_value(value: Any) -> Any:
    """The value in JSON's types. Dates become ISO 8601, bytes hexadecimal, and NaN null."""
    if isinstance(value, str):
        return without_surrogates(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {without_surrogates(str(key)): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.hex()
    return json_value(value.tolist()) if hasattr(value, "tolist") else str(value)


def without_surrogates(text: str) -> str:
    """The text with U+FFFD for each half of a surrogate pair, which no encoding can hold. Offsets stay as they are."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class SharedCells:
    """Collects the cells that have the same value in all rows of a record. Empty cells are ignored."""

    def __init__(self) -> None:
        self._cells: dict[str, Any] = {}
        self._varying: set[str] = set()

    def add(self, cells: Iterable[tuple[str, Any]]) -> None:
        for name, cell in cells:
            if cell not in ("", None) and self._cells.setdefault(name, cell) != cell:
                self._varying.add(name)

    def take(self) -> dict[str, Any]:
        """The shared cells of the rows since the last call. A column that has varied once is never shared again."""
        cells, self._cells = self._cells, {}
        return {name: cell for name, cell in cells.items() if name not in self._varying}
