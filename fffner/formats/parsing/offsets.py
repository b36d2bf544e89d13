"""Builds records from texts whose spans are offsets, in whichever unit the file counts."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import regex

from fffner.errors import InputError
from fffner.formats.options import MAX_RECORD_CHARACTERS, Notes, ReadOptions, show, too_large
from fffner.formats.parsing.decode import without_surrogates
from fffner.formats.parsing.entities import CharacterSpan, entities_from
from fffner.formats.parsing.fields import parse_spans
from fffner.records import Entity, Range, Record
from fffner.text.words import UNSPACED

_CODE_POINTS = "code points"
# Each other unit, with the stretches of text that it counts differently.
_OTHER_UNITS = {
    "UTF-16 units (an emoji counts as two)": re.compile("[\U00010000-\U0010ffff]"),
    "characters with CRLF as one": re.compile("\r\n"),
    "UTF-16 units with CRLF as one": re.compile("[\U00010000-\U0010ffff]|\r\n"),
}
_INSIDE_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]{{2}}", regex.V1)
_SPACING = re.compile(r"\s+|\\[nr]")

UNREADABLE = "unreadable annotations of a record whose text was read"


class Offsets:
    """Places the spans of one file. Where two units fit a record equally, the one last used in the file wins."""

    def __init__(self, source: str, notes: Notes) -> None:
        self._source, self._notes = source, notes
        self._unit = _CODE_POINTS

    def entities(self, text: str, spans: Sequence[CharacterSpan], where: str) -> tuple[Entity, ...]:
        if not spans:
            return ()
        readings = dict(_readings(text, spans))
        # Each different span is looked at once, since that takes as long as the span is.
        different = {_key(span): span for read in readings.values() for span in read}
        fits = {key: _fits(text, span) for key, span in different.items()}
        fitting = {unit: read for unit, read in readings.items() if all(fits[_key(span)] for span in read)}
        if not fitting:
            closest = max(readings.values(), key=lambda read: sum(fits[_key(span)] for span in read))
            index = next(index for index, span in enumerate(closest) if not fits[_key(span)])
            raise _misfit(text, spans[index], closest[index], where)
        unit = next(iter(fitting))
        if len(fitting) > 1 and not all(span.quoted for span in spans):
            cut_edges = {key: _cuts(text, span) for key, span in different.items() if fits[key]}
            cuts = {unit: sum(cut_edges[_key(span)] for span in read) for unit, read in fitting.items()}
            unit = min(cuts, key=lambda unit: (cuts[unit], unit != self._unit))
            if self._unit == unit == _CODE_POINTS and list(cuts.values()).count(cuts[unit]) > 1:
                self._notes.warn(f"{where}: the offsets fit more than one unit, and were read as code points.")
        if len(readings) > 1:
            self._unit = unit
        if unit != _CODE_POINTS:
            self._notes.warn(f"{self._source}: offsets were read as {unit} where that fits the text best.")
        return entities_from(text, fitting[unit], where, self._notes)


def count_faults(text: str, spans: Sequence[CharacterSpan]) -> int:
    """How badly spans suit a text, in the unit that suits it best: 0 if all fit it, and none cuts a word."""
    readings = (set(read) for _, read in _readings(text, spans))
    return min(sum(_cuts(text, span) if _fits(text, span) else 3 for span in read) for read in readings)


def _key(span: CharacterSpan) -> tuple[int, int, str | None]:
    return span.start, span.end, span.quoted


def _readings(text: str, spans: Sequence[CharacterSpan]) -> Iterator[tuple[str, list[CharacterSpan]]]:
    """The spans in code points, for each unit that gives another result."""
    seen = [list(spans)]
    yield _CODE_POINTS, seen[0]
    for unit, pattern in _OTHER_UNITS.items():
        positions: list[int] = []
        shifts = [0]
        for match in pattern.finditer(text):
            positions.append(match.start() - shifts[-1])
            shifts.append(shifts[-1] + (1 if match[0] == "\r\n" else -1))
        if not positions:
            continue
        read = [
            span._replace(start=_shifted(span.start, positions, shifts), end=_shifted(span.end, positions, shifts))
            for span in spans
        ]
        if read not in seen:
            seen.append(read)
            yield unit, read


def _shifted(offset: int, positions: list[int], shifts: list[int]) -> int:
    """An offset in code points, or -1 if it falls between the halves of a surrogate pair."""
    index = bisect_left(positions, offset)
    if index and shifts[index] < shifts[index - 1] and offset == positions[index - 1] + 1:
        return -1
    return offset + shifts[index]


def _fits(text: str, span: CharacterSpan) -> bool:
    if not 0 <= span.start <= span.end <= len(text):
        return False
    selected = text[span.start : span.end]
    if not span.quoted or span.quoted == selected:
        return True
    return _SPACING.sub("", without_surrogates(span.quoted)) == _SPACING.sub("", selected)


def _cuts(text: str, span: CharacterSpan) -> int:
    """How many of a span's edges fall inside a word. A span of white space alone counts as two."""
    if not text[span.start : span.end].strip():
        return 2
    return sum(bool(edge and _INSIDE_WORD.match(text, edge - 1)) for edge in (span.start, span.end))


def _misfit(text: str, written: CharacterSpan, read: CharacterSpan, where: str) -> InputError:
    start = f"{written.where or where}: the span {written.start} to {written.end}"
    if written.start > written.end:
        return InputError(f"{start} ends before it starts.")
    if not 0 <= read.start <= read.end <= len(text):
        return InputError(
            f"{start} lies outside the text, which has {len(text)} characters. Was the text edited after annotation?"
        )
    return InputError(
        f"{start} should hold {show(written.quoted)}, but the text there is {show(text[read.start : read.end])}. "
        "Was the text edited after annotation?"
    )


class Document(NamedTuple):
    """A text as a format gives it.

    Attributes:
        spans: In any shape that `parse_spans` takes.
        left_out: If nobody has annotated the text, what such records are called in the count of those left out.
    """

    text: str
    spans: Sequence[Any]
    meta: Mapping[str, Any]
    left_out: str | None = None


class DocumentReader:
    """Places the spans of one file's texts."""

    def __init__(self, source: str, options: ReadOptions, notes: Notes) -> None:
        self._source, self._options, self._notes = source, options, notes
        self._offsets = Offsets(source, notes)

    def records(self, documents: Iterable[tuple[str, Document]]) -> Iterator[Record]:
        return (record for place, document in documents if (record := self.record(document, place)))

    def record(self, document: Document, place: str) -> Record | None:
        """None if it is left out. Where the text alone will do, none is, and faulty spans are only counted."""
        if document.left_out and self._options.annotated:
            self._notes.dropped[document.left_out] += 1
            return None
        try:
            spans = parse_spans(document.spans, f"{self._source}, {place}")
            return self.from_text(document.text, spans, place, meta=document.meta)
        except InputError:
            if self._options.annotated:
                raise
            self._notes.dropped[UNREADABLE] += 1
            return self.from_text(document.text, [], place, meta=document.meta)

    def from_text(
        self,
        text: str,
        spans: Sequence[CharacterSpan],
        place: str,
        words: tuple[Range, ...] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Record:
        where = f"{self._source}, {place}"
        if len(text) > MAX_RECORD_CHARACTERS:
            raise too_large(where)
        if (clean := without_surrogates(text)) != text:
            self._notes.warn(f"{where}: half of a surrogate pair, such as a cut emoji, was replaced by U+FFFD.")
        return Record(clean, self._offsets.entities(clean, spans, where), words, self._source, place, meta or {})
