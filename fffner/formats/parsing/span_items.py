"""Reads one span in any of the shapes that files give it: a list, or an object with offsets or with only its words."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fffner.errors import InputError
from fffner.formats.options import show
from fffner.formats.parsing.fields import (
    END_KEYS,
    LABEL_KEYS,
    START_KEYS,
    Fields,
    fields_of,
    first_of,
    without_surrogates,
)

# The start and the end of a span that is given only by its words.
UNPLACED = -(10**15)
QUOTE_KEYS = ("spantext", "entitytext", "mention", "mentiontext", "surface", "surfaceform", "entityvalue")
_STORED_TEXT_KEYS = ("text", *QUOTE_KEYS)
# These often repeat a span's words, but may hold a standard name for it, or its type.
_WORD_KEYS = ("value", "word", "name", "entityname", "phrase", "term", "span", "entity")
_TYPE_KEYS = (*LABEL_KEYS, "category", "class", "classname", "entityclass", "kind", "nertag", "ner")
_PAIR_KEYS = ("span", "offsets", "offset", "charspan", "charoffsets", "position", "pos", "range", "indices", "location")
_NUMBER_KEYS = re.compile(r".*id|score|confidence|count|page")
_WRITTEN_PAIR = re.compile(r"\s*[\[(]?(\d+)\s*[-:,; ]\s*(\d+)[\])]?\s*")
_TOKEN_TAG = re.compile(r"O|[BI]-.+")
_CONTROL = re.compile(r"[\x00-\x1f]")


class Span(NamedTuple):
    """A span as a file gives it.

    Attributes:
        quoted: The text that is stored with it.
        where: Its file and place, if it has its own line.
        named: A string that is stored with it, and that may be its text.
    """

    start: int
    end: int
    label: str
    quoted: str | None = None
    score: float | None = None
    where: str | None = None
    named: str | None = None
    page: int | None = None


def is_span(item: Any) -> bool:
    """Whether this has the shape of a span with offsets, even if its values are bad."""
    if isinstance(item, dict):
        fields = fields_of(item)
        return not fields.keys().isdisjoint(START_KEYS) or (has_label(fields) and _edges(fields) is not None)
    return isinstance(item, list | tuple) and len(item) >= 3 and all(isinstance(edge, int | float) for edge in item[:2])


def has_label(fields: Fields) -> bool:
    return not fields.keys().isdisjoint(LABEL_KEYS)


def parse_spans(items: Iterable[Any], where: str) -> list[Span]:
    """Spans from `[start, end, label]` lists or from objects. An object with several labels gives one for each."""
    spans: list[Span] = []
    for item in items:
        if isinstance(item, Span):
            spans.append(item._replace(label=checked_label(item.label, item.where or where)))
        elif isinstance(item, dict):
            spans += _spans(fields_of(item), item, where)
        elif isinstance(item, list | tuple) and len(item) >= 2:
            spans += _spans(fields_of(_as_object(item)), item, where)
        else:
            raise InputError(f"{where}: expected a span with a start, an end and a label, found {show(item)}.")
    return spans


def _as_object(item: list[Any] | tuple[Any, ...]) -> dict[str, Any]:
    """The offsets may stand anywhere, or as a pair. Two strings are the words and the type."""
    flat = [part for value in item for part in (value if _is_pair(value) else [value])]
    strings = [value for value in flat if isinstance(value, str) and not value.strip().removesuffix(".0").isdecimal()]
    numbers = [value for value in flat if type(value) in (int, float)]
    if len(flat) == 2 and all(isinstance(value, str) for value in flat) and flat[1] in strings:
        return {"text": flat[0], "label": flat[1]}
    is_clear = len(numbers) == 2 or (numbers[:2] == flat[:2] and flat[2:3] == strings[:1])
    if not (is_clear and strings):
        return dict(zip(("start", "end", "label"), flat, strict=False))
    return {"start": numbers[0], "end": numbers[1], **dict(zip(("label", "value"), strings, strict=False))}


def _spans(fields: Fields, item: Any, where: str) -> Iterator[Span]:
    key, edges = _type_key(fields), _edges(fields)
    quoted, named = (_first_string(fields, keys, key) for keys in (_STORED_TEXT_KEYS, _WORD_KEYS))
    is_token = _TOKEN_TAG.fullmatch(str(fields.get(key)))
    if edges is None and (quoted or named) and not (is_token or _has_numbers(fields)):
        start, end, quoted = UNPLACED, UNPLACED, quoted or named
    else:
        start, end = (offset(edge, item, where) for edge in edges or (None, None))
    labels, score = fields.get(key), fields.get("score")
    score = float(score) if isinstance(score, int | float) and 0 <= score <= 1 else None
    page = page if type(page := fields.get("page")) is int and 0 < page < 2**31 else None
    for label in labels if isinstance(labels, list) and labels else [labels]:
        if isinstance(label, dict):
            label = first_of(fields_of(label), ("name", "text", "label"))
        if type(label) is int:
            raise InputError(f"{where}: a span's label is the number {show(label)}. Export the labels as names.")
        # Beside Rasa's `entity`, `value` is a standard form of the words, such as their singular.
        yield Span(
            start, end, checked_label(label, where), quoted, score, named=None if key == "entity" else named, page=page
        )


def _type_key(fields: Fields) -> str:
    """A tool may store a type's number beside its name. `entity` and `name` may hold either the type or the words."""
    present = [key for key in _TYPE_KEYS if fields.get(key) is not None]
    keys = [key for key in present if type(fields[key]) is not int] or present
    if keys[:1] == ["entity"] and "value" not in fields:
        return keys[-1]
    has_other_words = _first_string(fields, _STORED_TEXT_KEYS, "") not in (None, fields.get("name"))
    return keys[0] if keys else "name" if has_other_words else ""


def _first_string(fields: Fields, keys: Iterable[str], used: str) -> str | None:
    return next((fields[key] for key in keys if key != used and isinstance(fields.get(key), str)), None)


def _edges(fields: Fields) -> tuple[Any, Any] | None:
    """The start and the end as they are written, or None if no key is named for them."""
    start, length = first_of(fields, (*START_KEYS, "offset")), first_of(fields, ("length", "len"))
    if type(start) is type(length) is int and fields.keys().isdisjoint(END_KEYS):
        return start, start + length
    if not (fields.keys().isdisjoint(START_KEYS) and fields.keys().isdisjoint(END_KEYS)):
        return first_of(fields, START_KEYS), first_of(fields, END_KEYS)
    for pair in filter(None, map(fields.get, _PAIR_KEYS)):
        if isinstance(pair, list) and len(pair) == 1:
            pair = pair[0]
        if isinstance(pair, list | tuple) and len(pair) == 2:
            return pair[0], pair[1]
        if isinstance(pair, dict) and (edges := _edges(fields_of(pair))):
            return edges
        if isinstance(pair, str) and not _is_only_string(fields) and (match := _WRITTEN_PAIR.fullmatch(pair)):
            return match[1], match[2]
    return None


def _is_only_string(fields: Fields) -> bool:
    """Whether `span` is all that could hold the words, so that "1990-1995" in it is no pair of offsets."""
    return "span" in fields and _first_string(fields, (*_STORED_TEXT_KEYS, *_WORD_KEYS), "span") is None


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and all(type(edge) in (int, float) for edge in value)


def _has_numbers(fields: Fields) -> bool:
    """Whether it may have offsets under keys that are not known. To search for its words would then be a guess."""
    others = (value for key, value in fields.items() if key not in _TYPE_KEYS and not _NUMBER_KEYS.fullmatch(key))
    return any(type(value) is int or (isinstance(value, list) and value) for value in others)


def items_by_type(by_type: Mapping[str, Any], where: str) -> list[Any]:
    """The spans of an object that lists words, offsets or spans under the name of each type."""
    items: list[Any] = []
    for label, listed in by_type.items():
        if isinstance(listed, dict) and not is_span(listed):  # the offsets of each mention, as in CLUENER
            items += (_quoted(pair, words, label, where) for words, pairs in listed.items() for pair in _each(pairs))
            continue
        for item in _each(listed):
            if isinstance(item, str):
                items.append({"text": item, "label": label})
            elif isinstance(item, dict):
                items.append({**item, "label": label})
            elif isinstance(item, list):
                items.append([label, *item])
            else:
                raise InputError(f"{where}: expected an entity's words under {show(label)}, found {show(item)}.")
    return items


def _each(value: Any) -> list[Any]:
    return [] if value in (None, "") else value if isinstance(value, list) and not _is_pair(value) else [value]


def _quoted(pair: Any, words: str, label: str, where: str) -> Span:
    if not _is_pair(pair):
        raise InputError(f"{where}: expected a start and an end under {show(words)}, found {show(pair)}.")
    start, end = (offset(edge, pair, where) for edge in pair)
    return Span(start, end + (end - start + 1 == len(words)), label, words)


def offset(value: Any, span: Any, where: str) -> int:
    """A whole number, which spreadsheets and data frames may have written as `"12"` or `12.0`."""
    if isinstance(value, str) and (digits := value.strip().removesuffix(".0")).isdecimal() and len(digits) < 16:
        return int(digits)
    if (type(value) is int or (isinstance(value, float) and value.is_integer())) and abs(value) < 10**15:
        return int(value)
    raise InputError(f"{where}: expected whole numbers as the start and end of {show(span)}, found {show(value)}.")


def checked_label(label: object, where: str) -> str:
    """Check a label. Annotation tools write `null` for a span that was selected but never labelled."""
    if not isinstance(label, str) or label.strip() in ("", "null", "undefined"):
        raise InputError(f"{where}: a span has no label (found {show(label)}). Label it or delete it.")
    if _CONTROL.search(label.strip()):
        raise InputError(f"{where}: the label {show(label)} holds a tab, a line end or another control character.")
    return without_surrogates(label.strip())
