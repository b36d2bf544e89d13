"""Turns spans, as files write them, into entities. Offsets may count code points, UTF-16 units or tokens."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar
from unicodedata import is_normalized, normalize

import regex

from fffner.errors import InputError
from fffner.formats.options import (
    MAX_RECORD_CHARACTERS,
    MOST_LISTED,
    Context,
    FileError,
    Notes,
    raise_faults,
    show,
    too_large,
)
from fffner.formats.parsing.fields import without_surrogates
from fffner.formats.parsing.mentions import INSIDE_WORD, MAX_MENTION_CHARACTERS, find_mentions
from fffner.formats.parsing.span_items import UNPLACED, Span, parse_spans
from fffner.records import Entity, Places, Range, Record

UNREADABLE = "unreadable annotations of a record whose text was read"
_CODE_POINTS = "code points"
# Each other unit, with the stretches of text that it counts differently.
_OTHER_UNITS = {
    "UTF-16 units (an emoji counts as two)": re.compile("[\U00010000-\U0010ffff]"),
    "characters with CRLF as one": re.compile("\r\n"),
    "UTF-16 units with CRLF as one": re.compile("[\U00010000-\U0010ffff]|\r\n"),
}
# An editor or a file system may have stored "é" as two characters after the text was annotated.
_COMPOSED = "composed characters (a letter and its accent count as one)"
_DECOMPOSED = regex.compile(r"\P{M}\p{M}{1,30}+|[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?")
_NEAR = 200
_SPACING = re.compile(r"\s+|\\[nr]")
_ENOUGH_SPANS = 50
_Part = TypeVar("_Part")

# "tokens" means that it is unclear whether a span includes the token at its end.
Unit = Literal["characters", "tokens", "exclusive tokens", "inclusive tokens"]


class AnnotatedText(NamedTuple):
    """A text as a file gives it, before its spans are checked.

    Attributes:
        spans: In any shape that `parse_spans` takes.
        left_out: Set if nobody has annotated the text. It names such records in the count of those left out.
        faults: The messages for its lines that could not be parsed.
        parts: The offset and the place of each part of the text that has its own line.
    """

    place: str
    text: str
    spans: Sequence[Any]
    meta: Mapping[str, Any]
    left_out: str | None = None
    faults: Sequence[str] = ()
    parts: Sequence[tuple[int, str]] = ()


def entities_from(text: str, spans: Iterable[Span], where: str, notes: Notes) -> tuple[Entity, ...]:
    """Trim spans that count code points, and drop exact repeats. Of those with one start, the first stays first."""
    found: dict[tuple[int, int], dict[str, Entity]] = {}
    trimmed: dict[tuple[int, int], tuple[int, str]] = {}  # a long span that is repeated is cut out only once
    for span in spans:
        if (span.start, span.end) not in trimmed:
            start, end = _trimmed(text, span.start, span.end)
            trimmed[span.start, span.end] = start, text[start:end]
        start, surface = trimmed[span.start, span.end]
        if not surface:
            notes.dropped["spans that hold only white space"] += 1
            continue
        by_label = found.setdefault((start, start + len(surface)), {})
        if span.label in by_label:
            notes.dropped["exact repeats of a span"] += 1
            continue
        if by_label and span.score is None:
            raise InputError(
                f"{span.where or where}: {show(surface)} has two types, {show(next(iter(by_label)))} and "
                f"{show(span.label)}. Keep one of them."
            )
        by_label[span.label] = Entity(start, start + len(surface), span.label, surface, span.score, span.page)
    positions = sorted(found, key=lambda edges: edges[0])
    return tuple(entity for position in positions for entity in found[position].values())


def _trimmed(text: str, start: int, end: int) -> Range:
    selected = text[start:end]
    start += len(selected) - len(selected.lstrip())
    return start, start + len(selected.strip())


class OffsetReader:
    """Builds the records of one file from texts and character offsets, and works out the unit of the offsets."""

    def __init__(self, context: Context) -> None:
        self._context, self._notes = context, context.notes
        self._last_unit = _CODE_POINTS

    def records(self, texts: Iterable[AnnotatedText]) -> Iterator[Record]:
        return self.parsed_records(texts, lambda text: text)

    def parsed_records(self, parts: Iterable[_Part], parse: Callable[[_Part], AnnotatedText]) -> Iterator[Record]:
        """The records of a file's parts, such as its lines. An error in one part does not hide those in the others."""
        for part in parts:
            with self._context.one_record():
                if record := self.record(parse(part)):
                    yield record

    def record(self, item: AnnotatedText) -> Record | None:
        """None for a text that is left out. If annotations are not needed, bad spans are counted and ignored."""
        if item.left_out and self._context.options.annotated:
            self._notes.dropped[item.left_out] += 1
            return None
        try:
            spans = parse_spans(item.spans, self._context.where(item.place))
            record = self.from_text(item.text, spans, item.place, meta=item.meta, parts=item.parts)
        except FileError:
            raise
        except InputError as error:
            if self._context.options.annotated:
                raise_faults([*item.faults, str(error)])
            self._notes.dropped[UNREADABLE] += 1
            record = self.from_text(item.text, [], item.place, meta=item.meta)
        raise_faults(item.faults)
        return record

    def from_text(
        self,
        text: str,
        spans: Sequence[Span],
        place: str,
        words: tuple[Range, ...] | None = None,
        meta: Mapping[str, Any] | None = None,
        parts: Sequence[tuple[int, str]] = (),
    ) -> Record:
        name, where = self._context.name, self._context.where(place)
        if len(text) > MAX_RECORD_CHARACTERS:
            raise too_large(where)
        if (clean := without_surrogates(text)) != text:
            self._notes.warn(f"{where}: half of a surrogate pair, such as a cut emoji, was replaced by U+FFFD.")
        placed = [_with_quote(clean, span) for span in spans if span.start != UNPLACED]
        fitted = self._in_code_points(clean, placed, where) if placed else []
        fitted.sort(key=lambda span: span.end)
        fitted += _found(clean, [span for span in spans if span.start == UNPLACED], where)
        lines = {(span.start, span.end): span.where.removeprefix(f"{name}, ") for span in fitted if span.where}
        own = {_trimmed(clean, *edges): line for edges, line in lines.items()}
        places = Places([start for start, _ in parts], [line for _, line in parts], own) if own or parts else None
        entities = entities_from(clean, fitted, where, self._notes)
        return Record(clean, entities, words, name, place, meta or {}, places=places)

    def _in_code_points(self, text: str, spans: Sequence[Span], where: str) -> list[Span]:
        """Read the spans in the unit that fits the text and cuts the fewest words. A tie goes to the last one used."""
        readings = dict(_readings(text, spans))
        # Checking a span takes as long as the span is, so each distinct span is checked only once.
        distinct = {_key(span): span for read in readings.values() for span in read}
        fits = {key: _fits(text, span) for key, span in distinct.items()}
        fitting = {unit: read for unit, read in readings.items() if all(fits[_key(span)] for span in read)}
        if not fitting:
            closest = max(readings.values(), key=lambda read: sum(fits[_key(span)] for span in read))
            misfits: dict[str | None, tuple[Span, Span]] = {}  # the first on each line
            for written, read in zip(spans, closest, strict=True):
                if not fits[_key(read)] and len(misfits) <= MOST_LISTED:
                    misfits.setdefault(written.where, (written, read))
            raise_faults(_misfit(text, written, read, where) for written, read in misfits.values())
        unit = next(iter(fitting))
        if len(fitting) > 1 and not all(span.quoted for span in spans):
            cut_edges = {key: _cuts(text, span) for key, span in distinct.items() if fits[key]}
            cuts = {unit: sum(cut_edges[_key(span)] for span in read) for unit, read in fitting.items()}
            unit = min(cuts, key=lambda unit: (cuts[unit], unit != self._last_unit))
            if self._last_unit == unit == _CODE_POINTS and list(cuts.values()).count(cuts[unit]) > 1:
                self._notes.warn(f"{where}: the offsets fit more than one unit, and were read as code points.")
        if len(readings) > 1:
            self._last_unit = unit
        if unit != _CODE_POINTS:
            self._notes.warn(f"{self._context.name}: offsets were read as {unit} where that fits the text best.")
        return fitting[unit]


def _with_quote(text: str, span: Span) -> Span:
    """Take the string beside a span as its stored text, if it has the span's length and stands near it in the text."""
    if span.quoted or not span.named:
        return span
    near = text[max(span.start - _NEAR, 0) : span.start + _NEAR + len(span.named)] if span.start >= 0 else ""
    for words, label in ((span.named, span.label), (span.label, span.named)):  # a list has them in either order
        if abs(len(words) - (span.end - span.start)) <= 1 and words in near:
            return span._replace(label=label, quoted=words)
    return span


def _found(text: str, mentions: Sequence[Span], where: str) -> list[Span]:
    """A span for each place that holds a mention's words."""
    if not mentions:
        return []
    distinct = {(without_surrogates(span.quoted or ""), span.label): span for span in mentions}
    if any(len(words) > MAX_MENTION_CHARACTERS for words, _ in distinct):
        raise InputError(
            f"{where}: a mention without offsets is over the limit of {MAX_MENTION_CHARACTERS:,} characters."
        )
    found = find_mentions(text, dict.fromkeys(words for words, _ in distinct))
    raise_faults(
        f"{span.where or where}: the mention {show(words)} is not in the text as whole words. Check its spelling."
        for (words, _), span in distinct.items()
        if not found[words]
    )
    spans = (
        span._replace(start=start, end=end) for (words, _), span in distinct.items() for start, end in found[words]
    )
    return sorted(spans, key=lambda span: -span.end)


def count_faults(text: str, spans: Sequence[Span]) -> int:
    """How badly spans fit a text, in the best unit: 0 if all fit it, and none cuts a word."""
    readings = (set(read) for _, read in _readings(text, spans))
    return min(sum(_cuts(text, span) if _fits(text, span) else 3 for span in read) for read in readings)


def _key(span: Span) -> tuple[int, int, str | None]:
    return span.start, span.end, span.quoted


def _readings(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, list[Span]]]:
    """The spans in code points, for each unit that gives another result."""
    seen = [list(spans)]
    yield _CODE_POINTS, seen[0]
    units: dict[str, Any] = _OTHER_UNITS if is_normalized("NFC", text) else {**_OTHER_UNITS, _COMPOSED: _DECOMPOSED}
    for unit, pattern in units.items():
        positions: list[int] = []
        shifts = [0]
        for match in pattern.finditer(text):
            positions.append(match.start() - shifts[-1])
            counted = len(normalize("NFC", match[0])) if unit == _COMPOSED else 1 if match[0] == "\r\n" else 2
            shifts.append(shifts[-1] + len(match[0]) - counted)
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


def _fits(text: str, span: Span) -> bool:
    if not 0 <= span.start <= span.end <= len(text):
        return False
    selected = text[span.start : span.end]
    if not span.quoted or span.quoted == selected:
        return True
    quoted, selected = (_composed(_SPACING.sub("", words)) for words in (span.quoted, selected))
    return without_surrogates(quoted) == selected


def _composed(text: str) -> str:
    """Letter by letter, since `normalize` is slow on a very long run of marks."""
    return _DECOMPOSED.sub(lambda match: normalize("NFC", match[0]), text)


def _cuts(text: str, span: Span) -> int:
    """How many of a span's edges fall inside a word. A span of white space alone counts as two."""
    if not text[span.start : span.end].strip():
        return 2
    return sum(bool(edge and INSIDE_WORD.match(text, edge - 1)) for edge in (span.start, span.end))


def _misfit(text: str, written: Span, read: Span, where: str) -> str:
    start = f"{written.where or where}: the span {written.start} to {written.end}"
    if written.start > written.end:
        return f"{start} ends before it starts."
    if not 0 <= read.start <= read.end <= len(text):
        return f"{start} lies outside the text, which has {len(text)} characters. Was the text edited after annotation?"
    return (
        f"{start} should hold {show(written.quoted)}, but the text there is {show(text[read.start : read.end])}. "
        "Was the text edited after annotation?"
    )


class UnitEvidence:
    """Collects evidence of whether a file's spans count characters or tokens, where records have text and tokens.

    Attributes:
        spans: The number of spans seen so far.
    """

    def __init__(self) -> None:
        self.spans = self._cutting = 0
        self._fit_tokens = True
        self._ends: set[Unit] = set()
        self._quoted_unit: Unit | None = None

    def add(self, text: str, tokens: Sequence[str], spans: Iterable[Span]) -> None:
        edges = {edge for token in token_ranges(text, tokens) or () for edge in token}

        def is_edge(index: int) -> bool:
            return index in edges if edges else index in (0, len(text)) or not text[index - 1 : index + 1].isalnum()

        for span in set(spans):
            self.spans += 1
            self._fit_tokens &= 0 <= span.start < len(tokens) and span.start <= span.end <= len(tokens)
            self._cutting += span.start == span.end or not (is_edge(span.start) and is_edge(span.end))
            if span.end == len(tokens):
                self._ends.add("exclusive tokens")
            if span.start == span.end:
                self._ends.add("inclusive tokens")
            if span.quoted and self._fit_tokens and not self._quoted_unit:
                self._quoted_unit = _unit_of_quote(span, text, tokens)

    def is_enough(self) -> bool:
        is_proven = self._quoted_unit is not None or not self._fit_tokens
        return is_proven or (self.spans >= _ENOUGH_SPANS and self.best_unit() != "tokens")

    def best_unit(self) -> Unit:
        if self._quoted_unit:
            return self._quoted_unit
        if not self._fit_tokens or self._cutting * 2 < self.spans or not self._cutting:
            return "characters"
        return next(iter(self._ends)) if len(self._ends) == 1 else "tokens"


def _unit_of_quote(span: Span, text: str, tokens: Sequence[str]) -> Unit | None:
    """The only unit in which the span covers its stored text, or None if no unit or several units do."""
    readings: dict[Unit, str] = {
        "characters": text[span.start : span.end],
        "exclusive tokens": "".join(tokens[span.start : span.end]),
        "inclusive tokens": "".join(tokens[span.start : span.end + 1]) if span.end < len(tokens) else "",
    }
    units = [unit for unit, words in readings.items() if "".join(words.split()) == "".join((span.quoted or "").split())]
    return units[0] if len(units) == 1 else None


def token_spans(spans: Sequence[Span], unit: Unit, count: int, where: str, hint: str) -> list[Span]:
    """Check spans that count tokens, and make their ends exclusive. `hint` ends the error for one that does not fit."""
    if unit == "tokens":
        raise FileError(
            f"{where}: the spans seem to count tokens, not characters, and nothing shows whether a span includes "
            "the token at its end. Give each span its words under 'text', or use character offsets."
        )
    shift = unit == "inclusive tokens"
    for span in spans:
        if not 0 <= span.start < span.end + shift <= count:
            raise InputError(f"{where}: the span {span.start} to {span.end} does not fit the {count} tokens. {hint}")
    return [span._replace(end=span.end + shift) for span in spans]


def token_ranges(text: str, tokens: Iterable[str]) -> list[Range] | None:
    """Where each token stands in the text, or None if they do not follow one another there."""
    ranges, end = [], 0
    for token in tokens:
        if (start := text.find(token, end)) < 0 or text[end:start].strip():
            return None
        end = start + len(token)
        ranges.append((start, end))
    return ranges
