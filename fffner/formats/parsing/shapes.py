"""Finds the text, tokens, tags and spans in a record."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from fffner.errors import InputError
from fffner.formats.options import show
from fffner.formats.parsing.entities import CharacterSpan
from fffner.formats.parsing.fields import (
    SPAN_KEYS,
    TAG_KEYS,
    TEXT_KEYS,
    TOKEN_KEYS,
    Fields,
    fields_of,
    first_of,
    is_span,
    parse_spans,
)
from fffner.formats.parsing.tags import evident_tags, is_evident_tag
from fffner.records import Range

_OTHER_TAG_KEY = re.compile(r"(?!pos|upos|xpos|chunk|dep).*(?:ner|tag|label)")
_MODEL_KEYS = ("prediction", "predictions", "suggestion", "suggestions")
_NOT_SPAN_KEYS = (*TOKEN_KEYS, *_MODEL_KEYS, "sents", "sentences", "relations", "comments", "offsets")
# A word processor may have curled its quotes.
_LIST_OF_STRINGS = re.compile(r"""\s*\[['"‘’“”„]""")

_ENOUGH_SPANS = 50
MOST_WAITING_RECORDS = 10_000
# "tokens" stands for tokens whose ends are unclear.
Unit = Literal["characters", "tokens", "exclusive tokens", "inclusive tokens"]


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


class SpanUnit:
    """Works out what the spans of one file count. `unit` is settled before a record that needs it is passed on."""

    def __init__(self) -> None:
        self.unit: Unit | None = None
        self._spans = self._cutting = 0
        self._fit_tokens = True
        self._signs: set[Unit] = set()
        self._quoted: set[Unit] = set()

    def watching(self, objects: Iterable[tuple[str, Fields]]) -> Iterator[tuple[str, Fields]]:
        waiting: list[tuple[str, Fields]] = []
        for item in objects:
            waiting.append(item)
            if self.unit is None:
                self._weigh(item[1])
                if self._spans and (self._is_clear() or len(waiting) >= MOST_WAITING_RECORDS):
                    self.unit = self._verdict()
            if self.unit or not self._spans:
                yield from waiting
                waiting.clear()
        self.unit = self.unit or self._verdict()
        yield from waiting

    def word_spans(self, spans: Sequence[CharacterSpan], count: int, where: str) -> list[CharacterSpan]:
        """Spans that count tokens, checked and with exclusive ends."""
        if self.unit == "tokens":
            raise InputError(
                f"{where}: the spans seem to count tokens, not characters, and nothing shows whether a span includes "
                "the token at its end. Give each span its words under 'text', or use character offsets."
            )
        exclusive = [span._replace(end=span.end + (self.unit == "inclusive tokens")) for span in spans]
        for written, span in zip(spans, exclusive, strict=True):
            if not 0 <= span.start < span.end <= count:
                raise InputError(
                    f"{where}: the span {written.start} to {written.end} does not fit the {count} tokens. "
                    f"The file's other spans count {self.unit}."
                )
        return exclusive

    def _weigh(self, fields: Fields) -> None:
        text = text_of(fields)
        if text is None or "tokenizedtext" in fields or not ("tokens" in fields or "words" in fields):
            return
        try:
            tokens = tokens_of(fields, "")
            spans = parse_spans(spans_of(fields, "") or [], "") if tokens else []
        except InputError:  # reading the record will name the fault
            return
        if not tokens or not spans:
            return
        ranges = token_ranges(text, tokens)
        edges = {edge for word in ranges for edge in word} if ranges else None
        for span in set(spans):
            self._spans += 1
            self._fit_tokens &= 0 <= span.start < len(tokens) and span.start <= span.end <= len(tokens)
            self._cutting += span.start == span.end or not all(_is_edge(text, edge, edges) for edge in span[:2])
            if span.end == len(tokens):
                self._signs.add("exclusive tokens")
            if span.start == span.end:
                self._signs.add("inclusive tokens")
            if span.quoted and self._fit_tokens and not self._quoted:
                self._quoted = _units_that_give_quote(span, text, tokens)

    def _is_clear(self) -> bool:
        return (
            not self._fit_tokens or bool(self._quoted) or (self._spans >= _ENOUGH_SPANS and self._verdict() != "tokens")
        )

    def _verdict(self) -> Unit:
        if self._quoted:
            return next(iter(self._quoted))
        if not self._fit_tokens or self._cutting * 2 < self._spans or not self._cutting:
            return "characters"
        return next(iter(self._signs)) if len(self._signs) == 1 else "tokens"


def gliner_spans(spans: Sequence[CharacterSpan], count: int, fields: Fields, where: str) -> list[CharacterSpan]:
    """GLiNER's spans, which count tokens and include their end, checked and with exclusive ends."""
    if spans and "tokenizedtext" not in fields and "ner" not in fields:
        raise InputError(
            f"{where}: the record has tokens and spans but no text, so it is unclear what the spans count. "
            "Add 'text' for character offsets, or put inclusive token indices under 'ner'."
        )
    for span in spans:
        if not 0 <= span.start <= span.end < count:
            raise InputError(
                f"{where}: the span {span.start} to {span.end} does not fit the {count} tokens. "
                "GLiNER's indices start at 0 and include the end."
            )
    return [span._replace(end=span.end + 1) for span in spans]


def token_ranges(text: str, tokens: Iterable[str]) -> list[Range] | None:
    """Where each token stands in the text, or None if they do not follow one another there."""
    ranges, end = [], 0
    for token in tokens:
        if (start := text.find(token, end)) < 0 or text[end:start].strip():
            return None
        end = start + len(token)
        ranges.append((start, end))
    return ranges


def _is_edge(text: str, index: int, token_edges: set[int] | None) -> bool:
    if token_edges is not None:
        return index in token_edges
    return index in (0, len(text)) or not text[index - 1 : index + 1].isalnum()


def _units_that_give_quote(span: CharacterSpan, text: str, tokens: Sequence[str]) -> set[Unit]:
    """The one unit in which the span holds its stored words. Empty if none or several do."""
    readings: dict[Unit, str] = {
        "characters": text[span.start : span.end],
        "exclusive tokens": "".join(tokens[span.start : span.end]),
        "inclusive tokens": "".join(tokens[span.start : span.end + 1]) if span.end < len(tokens) else "",
    }
    units = {unit for unit, words in readings.items() if "".join(words.split()) == "".join((span.quoted or "").split())}
    return units if len(units) == 1 else set()
