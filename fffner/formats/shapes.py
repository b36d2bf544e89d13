"""Finds the text, tokens, tags and spans in a record."""

import re
from typing import Any

from fffner.errors import InputError
from fffner.formats.faults import show
from fffner.formats.fields import (
    SPAN_KEYS,
    TAG_KEYS,
    TEXT_KEYS,
    TOKEN_KEYS,
    Fields,
    fields_of,
    first_of,
    is_span,
)
from fffner.formats.spelling import evident_tags
from fffner.formats.tags import is_evident_tag

_OTHER_TAG_KEY = re.compile(r"(?!pos|upos|xpos|chunk|dep).*(?:ner|tag|label)")
_MODEL_KEYS = ("prediction", "predictions", "suggestion", "suggestions")
_NOT_SPAN_KEYS = (*TOKEN_KEYS, *_MODEL_KEYS, "sents", "sentences", "relations", "comments", "offsets")
# A word processor may have curled its quotes.
_LIST_OF_STRINGS = re.compile(r"""\s*\[['"‘’“”„]""")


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
            if _LIST_OF_STRINGS.match(value) and value.rstrip().endswith("]"):
                raise InputError(f"{where}: the list under '{key}' cannot be read: {show(value)}.")
            return value.split()
        if isinstance(value, list) and not (value and isinstance(value[0], dict | list)):
            for token in value:
                if token is ...:
                    raise InputError(
                        f"{where}: the list under '{key}' was cut short with '...' when it was printed. "
                        "Export the data as JSON Lines or Parquet."
                    )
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
            if not evident_tags(value):
                continue
        if isinstance(value, list) and value and not isinstance(value[0], dict | list | tuple):
            if with_spans is None:
                with_spans = has_spans(fields)
            if has_tokens and not with_spans:
                return key, value
            known = evident_tags(tag for tag in value if isinstance(tag, str))
            evident = [isinstance(tag, str) and tag in known for tag in value]
            if any(evident) if has_tokens else all(evident) and _fits_text(value, fields) and not with_spans:
                return key, value
    if has_tokens and fields.keys().isdisjoint(SPAN_KEYS):
        return next(((key, []) for key in TAG_KEYS if fields.get(key) == []), None)
    return None


def written_tags(fields: Fields) -> list[Any]:
    """The record's tags as they are written, or none if it has none."""
    has_tokens = any(isinstance(fields.get(key), list) for key in (*TOKEN_KEYS, *TEXT_KEYS))
    tagged = tags_of(fields, has_tokens=has_tokens or isinstance(first_of(fields, ("tokens", "words")), str))
    return tagged[1] if tagged else []


def annotation_keys(fields: Fields, *, empty_too: bool) -> list[str]:
    """The keys that hold spans. With `empty_too`, also those that are named for spans and hold nothing."""
    empty: tuple[Any, ...] = ([], "", None) if empty_too else ([],)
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
    is_topic = len(tags) == 1 and not is_evident_tag(tags[0])
    return text is not None and not is_topic and ("O" in tags or len(tags) == len(text.split()))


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
