"""Finds the records in JSON values: pairs, bare strings, and objects inside a wrapper."""

from collections.abc import Iterable, Iterator
from typing import Any

from fffner.formats import argilla
from fffner.formats.faults import UnrelatedError
from fffner.formats.fields import (
    TEXT_KEYS,
    TOKEN_KEYS,
    Fields,
    column_named,
    fields_of,
    first_of,
    is_span,
    with_text_from,
)
from fffner.formats.label_studio import is_task
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.shapes import has_spans, no_text, text_of


def record_objects(
    values: Iterable[tuple[str, Any]], source: str, options: ReadOptions, notes: Notes
) -> Iterator[tuple[str, Fields]]:
    """Each record as an object with its place, taken out of any wrapper such as `{"annotations": [...]}`."""
    first = True
    for outer_place, outer in values:
        for place, value in _unwrapped(outer_place, outer, options.text_column):
            if value is None:
                notes.dropped["null entries"] += 1
                continue
            fields = _as_fields(value)
            if fields is not None and options.text_column is not None and not _names_own_text(fields):
                fields = with_text_from(fields, options.text_column, f"{source}, {place}")
            elif fields is not None and not options.annotated:
                fill_null_text(fields)
            if fields is None or (first and not _is_record(fields)):
                error = no_text(value, f"{source}, {place}")
                broken = not first or (fields is not None and has_spans(fields))
                raise error if broken else UnrelatedError(str(error))
            first = False
            yield place, fields


def starts_with_record(value: Any) -> bool:
    """Whether a top-level value is a record, or an array or a wrapper that starts with one."""
    if isinstance(value, list) and value and not _is_pair(value):
        value = value[0]
    return not isinstance(value, str) and (
        _holds_records([value]) or _holds_records([v for _, v in _unwrapped("", value)])
    )


def fill_null_text(fields: Fields) -> None:
    """Make a null text an empty one, so that its row still gives a record."""
    key = next((key for key in TEXT_KEYS if key in fields), None)
    if key and fields[key] is None and text_of(fields) is None and not first_of(fields, TOKEN_KEYS):
        fields[key] = ""
    elif key is None and "tokens" in fields and fields["tokens"] is None:
        fields["tokens"] = []


def _names_own_text(fields: Fields) -> bool:
    """Whether the record's own reader looks for the text column, which may lie deeper."""
    return is_task(fields) or argilla.is_record(fields)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and type(value[1]) in (dict, list)


def _as_fields(value: Any) -> Fields | None:
    if _is_pair(value):
        return fields_of({**(value[1] if isinstance(value[1], dict) else {"entities": value[1]}), "text": value[0]})
    if isinstance(value, str):
        return fields_of({"text": value})
    return fields_of(value) if isinstance(value, dict) else None


def _is_record(fields: Fields) -> bool:
    if is_task(fields):
        return any(isinstance(value, str) for value in fields["data"].values())
    if text_of(fields) is not None or "annotationid" in fields or argilla.is_record(fields):
        return True
    if any(isinstance(fields.get(key), list) for key in (*TOKEN_KEYS, *TEXT_KEYS)):
        return True
    return isinstance(fields.get("tokens"), str) or (has_spans(fields) and str in map(type, fields.values()))


def _unwrapped(place: str, value: Any, text_column: str | None = None) -> Iterable[tuple[str, Any]]:
    items: list[Any] = []
    if isinstance(value, list) and not _is_pair(value):
        items = value if place.startswith("line") and all(isinstance(item, str) for item in value) else []
    elif isinstance(value, dict) and not (_has_column(value, text_column) or _is_record(fields_of(value))):
        for inner in value.values():
            if isinstance(inner, list) and inner and (_has_column(inner[0], text_column) or _holds_records(inner)):
                items += inner
    return [(f"record {number}", item) for number, item in enumerate(items, 1)] or [(place, value)]


def _has_column(value: Any, name: str | None) -> bool:
    return name is not None and isinstance(value, dict) and column_named(name, value) is not None


def _holds_records(items: list[Any]) -> bool:
    first = next((item for item in items if item is not None), None)
    return _is_pair(first) or (isinstance(first, dict) and not is_span(first) and _is_record(fields_of(first)))
