"""Spans that count tokens: GLiNER's, and those of records that have both a text and tokens."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from fffner.errors import InputError
from fffner.formats import shapes
from fffner.formats.entities import CharacterSpan
from fffner.formats.fields import Fields, parse_spans
from fffner.records import Range

_ENOUGH_SPANS = 50
MOST_WAITING_RECORDS = 10_000
# "tokens" stands for tokens whose ends are unclear.
Unit = Literal["characters", "tokens", "exclusive tokens", "inclusive tokens"]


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
        text = shapes.text_of(fields)
        if text is None or "tokenizedtext" in fields or not ("tokens" in fields or "words" in fields):
            return
        try:
            tokens = shapes.tokens_of(fields, "")
            spans = parse_spans(shapes.spans_of(fields, "") or [], "") if tokens else []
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
