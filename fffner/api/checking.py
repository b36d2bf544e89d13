"""`fffner.check`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from fffner.api.inputs import Annotations, annotated_records
from fffner.formats import Notes, ReadOptions
from fffner.validation.annotations import check as check_annotations
from fffner.validation.vocabulary import tokenizer_to_check


def check(
    data: Annotations,
    *,
    language: str | None = None,
    backbone: str | PathLike[str] | None = None,
    tag_names: Sequence[str] | None = None,
    input_format: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
) -> dict[str, Any]:
    """Count the annotations, and find what will hurt training. The arguments are those of `train`.

    Returns:
        What `fffner check --json` prints: the counts, and every finding with its record and offsets.

    Raises:
        InputError: The data cannot be read.
        ModelError: The backbone that was named cannot be loaded.
    """
    notes, reading = Notes(), ReadOptions(format=input_format, encoding=encoding, text_column=text_column)
    records = annotated_records(data, "check", tag_names, reading, notes)
    tokenizer = tokenizer_to_check(None if backbone is None else str(backbone), language, records, notes)
    return check_annotations(records, tokenizer=tokenizer, notes=notes.messages()).to_dict()
