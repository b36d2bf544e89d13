"""The names that tools give to the parts of a record, and the shapes that they give to a span."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from fffner.errors import InputError
from fffner.formats.entities import CharacterSpan, checked_label
from fffner.formats.faults import show
from fffner.records import Range

# Each in order of preference, and spelled as `plain_name` gives them.
TEXT_KEYS = ("text", "sentence", "content", "body", "document", "rawtext", "fulltext", "sourcetext")
TOKEN_KEYS = ("tokens", "tokenizedtext", "words", "token", "word")
TAG_KEYS = (
    *("nertags", "nertag", "nerlabels", "nerlabel", "ner", "biotags", "biotag", "iobtags", "iobtag"),
    *("tags", "tag", "labels", "label", "bio", "iob", "iob2", "entitytag", "entitytype", "entity", "ne"),
)
SPAN_KEYS = ("entities", "spans", "label", "labels", "ents", "ner", "annotations", "annotation")
START_KEYS = ("start", "startoffset", "startchar", "charstart", "startindex", "begin")
END_KEYS = ("end", "endoffset", "endchar", "charend", "endindex")
LABEL_KEYS = ("label", "labels", "type", "entity", "entitytype", "entitygroup", "tag")
_PUNCTUATION = re.compile(r"[\W_]+")


class Fields(dict[str, Any]):
    """An object's values under plain names.

    Attributes:
        as_written: The object itself.
        keys_as_written: The object's key for each plain name.
    """

    __slots__ = ("as_written", "keys_as_written")
    as_written: Mapping[str, Any]
    keys_as_written: dict[str, str]


@lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """A key or heading without letter case, spaces and punctuation: `NER Tags` and `ner_tags` are one name."""
    return _PUNCTUATION.sub("", name.lower())


def fields_of(value: Mapping[str, Any]) -> Fields:
    """An object under plain names. Of keys that come to the same name, the one in lower case counts."""
    if isinstance(value, Fields):
        return value
    fields = Fields()
    fields.as_written, fields.keys_as_written = value, {}
    for key, item in value.items():
        name = plain_name(str(key))
        if name not in fields or key == name:
            fields[name], fields.keys_as_written[name] = item, key
    return fields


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


def first_of(fields: Fields, keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def is_span(item: Any) -> bool:
    """Whether this has the shape of a span, however faulty its values."""
    if isinstance(item, dict):
        return not fields_of(item).keys().isdisjoint(START_KEYS)
    return isinstance(item, list | tuple) and len(item) >= 3 and all(isinstance(edge, int | float) for edge in item[:2])


def parse_spans(items: Iterable[Any], where: str) -> list[CharacterSpan]:
    """Spans from `[start, end, label]` lists or from objects. An object with several labels gives one for each."""
    spans: list[CharacterSpan] = []
    for item in items:
        if isinstance(item, CharacterSpan):
            spans.append(item._replace(label=checked_label(item.label, item.where or where)))
            continue
        if isinstance(item, dict):
            fields = fields_of(item)
        elif isinstance(item, list | tuple) and len(item) >= 2:
            fields = fields_of(dict(zip(("start", "end", "label"), item, strict=False)))
        else:
            raise InputError(f"{where}: expected a span with a start, an end and a label, found {show(item)}.")
        start, end = (offset(first_of(fields, keys), item, where) for keys in (START_KEYS, END_KEYS))
        labels, quoted, score = first_of(fields, LABEL_KEYS), fields.get("text"), fields.get("score")
        quoted = quoted if isinstance(quoted, str) else None
        score = float(score) if isinstance(score, int | float) and 0 <= score <= 1 else None
        for label in labels if isinstance(labels, list) and labels else [labels]:
            if type(label) is int:
                raise InputError(f"{where}: a span's label is the number {show(label)}. Export the labels as names.")
            spans.append(CharacterSpan(start, end, checked_label(label, where), quoted, score))
    return spans


def parse_words(items: Any, length: int, where: str) -> tuple[Range, ...] | None:
    """The character ranges that fffner's own records hold under `words`."""
    if not isinstance(items, list):
        return None
    pairs = [(item.get("start"), item.get("end")) if isinstance(item, dict) else item for item in items]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        return None
    words = tuple((offset(pair[0], pair, where), offset(pair[1], pair, where)) for pair in pairs)
    for before, word in pairwise([(0, 0), *words]):
        if not before[1] <= word[0] < word[1] <= length:
            raise InputError(f"{where}: the word {show(list(word))} is out of order or outside the text.")
    return words


def offset(value: Any, span: Any, where: str) -> int:
    """A whole number, which spreadsheets and data frames may have written as `"12"` or `12.0`."""
    if isinstance(value, str) and (digits := value.strip().removesuffix(".0")).isdecimal() and len(digits) < 16:
        return int(digits)
    if (type(value) is int or (isinstance(value, float) and value.is_integer())) and abs(value) < 10**15:
        return int(value)
    raise InputError(f"{where}: expected whole numbers as the start and end of {show(span)}, found {show(value)}.")
