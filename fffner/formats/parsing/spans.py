"""Turns spans, as files write them, into entities. Offsets may count code points, UTF-16 units or tokens."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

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
from fffner.formats.parsing.fields import END_KEYS, LABEL_KEYS, START_KEYS, fields_of, first_of, without_surrogates
from fffner.records import Entity, Places, Range, Record
from fffner.text.words import UNSPACED

UNREADABLE = "unreadable annotations of a record whose text was read"
_CODE_POINTS = "code points"
# Each other unit, with the stretches of text that it counts differently.
_OTHER_UNITS = {
    "UTF-16 units (an emoji counts as two)": re.compile("[\U00010000-\U0010ffff]"),
    "characters with CRLF as one": re.compile("\r\n"),
    "UTF-16 units with CRLF as one": re.compile("[\U00010000-\U0010ffff]|\r\n"),
}
_INSIDE_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]{{2}}", regex.V1)
_SPACING = re.compile(r"\s+|\\[nr]")
_CONTROL = re.compile(r"[\x00-\x1f]")
_ENOUGH_SPANS = 50
_Part = TypeVar("_Part")

# "tokens" means that it is unclear whether a span includes the token at its end.
Unit = Literal["characters", "tokens", "exclusive tokens", "inclusive tokens"]


class Span(NamedTuple):
    """A span as a file gives it. `quoted` is the text stored with it, and `where` is set if it has its own line."""

    start: int
    end: int
    label: str
    quoted: str | None = None
    score: float | None = None
    where: str | None = None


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


def is_span(item: Any) -> bool:
    """Whether this has the shape of a span, even if its values are bad."""
    if isinstance(item, dict):
        return not fields_of(item).keys().isdisjoint(START_KEYS)
    return isinstance(item, list | tuple) and len(item) >= 3 and all(isinstance(edge, int | float) for edge in item[:2])


def parse_spans(items: Iterable[Any], where: str) -> list[Span]:
    """Spans from `[start, end, label]` lists or from objects. An object with several labels gives one for each."""
    spans: list[Span] = []
    for item in items:
        if isinstance(item, Span):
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
            spans.append(Span(start, end, checked_label(label, where), quoted, score))
    return spans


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


def entities_from(text: str, spans: Iterable[Span], where: str, notes: Notes) -> tuple[Entity, ...]:
    """Trim and sort spans that count code points, and drop exact repeats."""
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
        by_label[span.label] = Entity(start, start + len(surface), span.label, surface, span.score)
    return tuple(entity for position in sorted(found) for entity in found[position].values())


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
        fitted = self._in_code_points(clean, spans, where) if spans else []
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


def _fits(text: str, span: Span) -> bool:
    if not 0 <= span.start <= span.end <= len(text):
        return False
    selected = text[span.start : span.end]
    if not span.quoted or span.quoted == selected:
        return True
    return _SPACING.sub("", without_surrogates(span.quoted)) == _SPACING.sub("", selected)


def _cuts(text: str, span: Span) -> int:
    """How many of a span's edges fall inside a word. A span of white space alone counts as two."""
    if not text[span.start : span.end].strip():
        return 2
    return sum(bool(edge and _INSIDE_WORD.match(text, edge - 1)) for edge in (span.start, span.end))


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
