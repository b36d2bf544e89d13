"""Finds the records in JSON values, and the text, tokens, tags and spans in a record."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from fffner.errors import InputError
from fffner.formats.faults import UnrelatedError, show
from fffner.formats.fields import (
    SPAN_KEYS,
    TAG_KEYS,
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
from fffner.formats.tags import is_evident_tag

_OTHER_TAG_KEY = re.compile(r"(?!pos|upos|xpos|chunk|dep).*(?:ner|tag|label)")
_NOT_SPAN_KEYS = (*TOKEN_KEYS, "sents", "sentences", "relations", "comments", "predictions", "offsets")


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
            if fields is not None and options.text_column is not None and not is_task(fields):
                fields = with_text_from(fields, options.text_column, f"{source}, {place}")
            elif fields is not None and not options.annotated:
                fill_null_text(fields)
            if fields is None or (first and not _is_record(fields)):
                error = no_text(value, f"{source}, {place}")
                broken = not first or (fields is not None and has_spans(fields))
                raise error if broken else UnrelatedError(str(error))
            first = False
            yield place, fields


def fill_null_text(fields: Fields) -> None:
    """Make a null text an empty one, so that its row still gives a record."""
    key = next((key for key in TEXT_KEYS if key in fields), None)
    if key and fields[key] is None and text_of(fields) is None and not first_of(fields, TOKEN_KEYS):
        fields[key] = ""
    elif key is None and "tokens" in fields and fields["tokens"] is None:
        fields["tokens"] = []


def starts_with_record(value: Any) -> bool:
    """Whether a top-level value is a record, or an array or a wrapper that starts with one."""
    if isinstance(value, list) and value and not _is_pair(value):
        value = value[0]
    return not isinstance(value, str) and (
        _holds_records([value]) or _holds_records([v for _, v in _unwrapped("", value)])
    )


def no_text(value: Any, where: str) -> InputError:
    found = f"the keys {show(list(value))}" if isinstance(value, dict) else show(value)
    if isinstance(value, dict) and "text" in value:
        found = f"{show(value['text'])} under 'text'"
    return InputError(f"{where}: expected a record with a string under 'text' or a list under 'tokens', found {found}.")


def text_of(fields: Fields) -> str | None:
    key = text_key(fields)
    return key and fields[key]


def text_key(fields: Fields) -> str | None:
    """The key of the text. Old doccano exports have it under `data`."""
    for key in (*TEXT_KEYS, "data"):
        if isinstance(fields.get(key), str):
            return key
        if key == "text" and key in fields:
            break
    return None


def tokens_of(fields: Fields, where: str) -> list[str] | None:
    """The tokens, where they are strings. Prodigy's token objects and fffner's word ranges are not."""
    for key in (*TOKEN_KEYS, *TEXT_KEYS):
        value = fields.get(key)
        if isinstance(value, str) and key in ("tokens", "words"):
            return value.split()
        if isinstance(value, list) and not (value and isinstance(value[0], dict | list)):
            for token in value:
                if not isinstance(token, str):
                    raise InputError(f"{where}: expected strings under '{key}', found {show(token)}.")
            return value
    return None


def tags_of(fields: Fields, *, has_tokens: bool) -> tuple[str, list[Any]] | None:
    """The key and the values of a tag for each token, as a list or in one string."""
    others = [key for key in fields if _OTHER_TAG_KEY.match(key)] if has_tokens else []
    with_spans: bool | None = None
    for key in (*TAG_KEYS, *others):
        value = fields.get(key)
        if isinstance(value, str):
            value = value.replace(",", " ").split()
            if not any(map(is_evident_tag, value)):
                continue
        if isinstance(value, list) and value and not isinstance(value[0], dict | list | tuple):
            evident = [isinstance(tag, str) and is_evident_tag(tag) for tag in value]
            if with_spans is None:
                with_spans = has_spans(fields)
            if has_tokens and (any(evident) or not with_spans):
                return key, value
            if all(evident) and _fits_text(value, fields) and not with_spans:
                return key, value
    if has_tokens and fields.keys().isdisjoint(SPAN_KEYS):
        return next(((key, []) for key in TAG_KEYS if fields.get(key) == []), None)
    return None


def annotation_keys(fields: Fields, *, empty_too: bool) -> list[str]:
    """The keys that hold spans. With `empty_too`, also those that are named for spans and hold nothing."""
    empty = ([], "", None) if empty_too else ([],)
    named = [key for key in (*SPAN_KEYS, "nertags") if key in fields]
    return [
        *_span_lists(fields),
        *(
            key
            for key in named
            if fields[key] in empty or (isinstance(fields[key], dict) and "entities" in fields[key])
        ),
    ]


def has_spans(fields: Fields) -> bool:
    return bool(_span_lists(fields))


def spans_of(fields: Fields, where: str) -> list[Any] | None:
    """The items of the record's list of spans, or None if it has no such key."""
    if lists := _span_lists(fields):
        known = next((key for key in SPAN_KEYS if key in lists), None)
        # Label Studio's flat exports have a key for each set of labels.
        if known and "annotationid" not in fields:
            return lists[known]
        return [item for items in lists.values() for item in items]
    present = {key: fields[key] for key in (*SPAN_KEYS, "nertags") if fields.get(key) is not None}
    for key, value in present.items():
        if isinstance(value, dict) and "entities" in (inner := fields_of(value)):
            return spans_of(inner, where)
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            return value
        if value not in ([], "") and ([] not in present.values() or key in ("entities", "spans")):
            if "annotationid" in fields:
                continue
            raise InputError(
                f"{where}: expected a list of spans such as [0, 3, \"PER\"] under '{key}', found {show(value)}."
            )
    return [] if present else None


def _fits_text(tags: list[Any], fields: Fields) -> bool:
    """Whether these tag the text's words. A topic such as "E-commerce" also looks like a tag."""
    text = text_of(fields)
    return text is not None and ("O" in tags or len(tags) == len(text.split()))


def _span_lists(fields: Fields) -> dict[str, list[Any]]:
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, list) and value and key not in _NOT_SPAN_KEYS and is_span(value[0])
        if key in SPAN_KEYS or _is_labelled(value[0])
    }


def _is_labelled(span: Any) -> bool:
    if isinstance(span, dict):
        return not fields_of(span).keys().isdisjoint(("label", "labels", "type", "entity", "tag"))
    return isinstance(span[2], str)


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
    if text_of(fields) is not None or "annotationid" in fields:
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
