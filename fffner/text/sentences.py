"""Splits records into sentences that fit a backbone, and finds the entities that this puts out of reach."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, starmap
from typing import Literal, NamedTuple, TypedDict

from pydantic import BaseModel, Field

from fffner.errors import InputError
from fffner.records import Entity, Range, Record
from fffner.text.breaks import Break, cell_breaks, line_breaks, sentence_breaks, wrapping_line_feeds
from fffner.text.compounds import JoinKind, joined_words, merged_words
from fffner.text.normalising import NormalisedText
from fffner.text.words import USUAL_CUTS, Affix, CutKind, cut_words, finer_words, split_words, words_of

# The word that a model reads for a line break or a tab. Most tokenizers drop white space, and all know this mark.
LINE_BREAK = ";"
# A sentence is read whole up to this many times `Splitting.window_words`.
_WINDOWS_READ_WHOLE = 2


class Splitting(BaseModel, frozen=True, extra="forbid"):
    """How a model splits raw text into words and sentences. The model's manifest stores it.

    The defaults are what a model of format 1 does. It applies only to raw text: a record of tokens is one sentence of
    those tokens.
    """

    # The version of the rules that say where a sentence ends.
    sentence_rules: Literal[1, 2] = 1
    # Shapes of short words that end no sentence: "Xxxx." for "Bldg.". See `Break.abbreviation_shape`.
    abbreviation_shapes: tuple[str, ...] = ()
    # A model of format 2 lists the words themselves, in lower case: "bldg.". They can be names, so training lists none.
    abbreviations: tuple[str, ...] = ()
    # Shapes of a break that look like a sentence's end, but are not one in these texts. See `Break.shape`.
    false_breaks: tuple[str, ...] = ()
    # The version of the rules that give the text its plain spelling, or 0 for none. See `NormalisedText`.
    normalisation: Literal[0, 1] = 0
    # Whether normalising keeps footnote marks, since entities hold them.
    footnote_marks: bool = False
    # The kinds of hyphen and apostrophe that make one word of the two beside them.
    joins: tuple[JoinKind, ...] = ()
    # Where words are cut finer.
    cuts: tuple[CutKind, ...] = ()
    affixes: tuple[Affix, ...] = ()
    # The line breaks that the model reads as a word. "unwrapped" leaves out those that only wrap prose.
    line_breaks: Literal["none", "unwrapped", "all"] = "none"
    # Whether an entity may hold such a line break.
    entities_cross_lines: bool = True
    # With "cells", the model reads a tab as a word that no entity holds. With "rows", a row is a sentence too.
    tables: Literal["none", "cells", "rows"] = "none"
    # A sentence that is far longer than this many words is read in windows of this length.
    window_words: int | None = Field(default=None, ge=3)

    def is_false_break(self, found: Break) -> bool:
        """Whether the model has learned that a sentence continues at such a break."""
        return (
            found.shape in self.false_breaks
            or found.abbreviation_shape in self.abbreviation_shapes
            or found.word.lower() + found.stop in self.abbreviations
        )


# Used where there is no model, and as the starting point when a model learns its splitting.
UNTRAINED = Splitting(sentence_rules=2, normalisation=1, cuts=USUAL_CUTS, line_breaks="unwrapped", tables="rows")


class Span(NamedTuple):
    """A labelled range of a sentence's words."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Sentence:
    """A stretch of a record. `entities` count words.

    `words` are spelled as the model reads them, and `ranges` holds each one's characters in the record's own text.
    """

    words: tuple[str, ...]
    ranges: tuple[Range, ...]
    entities: tuple[Span, ...] = ()
    where: str = ""
    # A long sentence becomes overlapping windows. `core` is the range of words that this window predicts.
    core: tuple[float, float] = (0, float("inf"))
    # The indices of the words that stand for a line break, and whether an entity may hold one.
    line_breaks: tuple[int, ...] = ()
    entities_cross_lines: bool = True
    # The indices of the words that stand for a tab. No entity holds one.
    tabs: tuple[int, ...] = ()

    def owns(self, start: int, end: int) -> bool:
        """Whether this window predicts the span. Of the windows that overlap, only one has its middle in its core.

        No span starts or ends with a line break.
        """
        if start in self.line_breaks or end - 1 in self.line_breaks:
            return False
        return self.core[0] <= (start + end) / 2 < self.core[1] and not self.is_parted(start, end)

    def is_parted(self, start: int, end: int) -> bool:
        """Whether the span holds a tab, or a line break that no entity may cross."""
        barriers = self.tabs if self.entities_cross_lines else self.tabs + self.line_breaks
        return any(start <= word < end for word in barriers)

    def to_record(self) -> Record:
        """The sentence as a record, whose text is its words joined by spaces."""
        text = " ".join(self.words)
        starts = accumulate((len(word) + 1 for word in self.words), initial=0)
        words = tuple((start, start + len(word)) for start, word in zip(starts, self.words, strict=False))
        edges = ((words[start][0], words[end - 1][1], label) for start, end, label in self.entities)
        return Record(text, tuple(Entity(start, end, label, text[start:end]) for start, end, label in edges), words)


class _SplitText(NamedTuple):
    """A whole record's words. `breaks` has the index of each sentence's first word, and then the word count."""

    words: list[str]
    ranges: list[Range]
    breaks: list[int]
    line_breaks: Sequence[int] = ()
    tabs: Sequence[int] = ()

    def sentence(self, start: int, end: int, where: str, splitting: Splitting) -> Sentence:
        def inside(words: Sequence[int]) -> tuple[int, ...]:
            return tuple(word - start for word in words[bisect_left(words, start) : bisect_left(words, end)])

        lines = inside(self.line_breaks)
        return Sentence(
            tuple(self.words[start:end]),
            tuple(self.ranges[start:end]),
            where=where,
            line_breaks=lines,
            entities_cross_lines=splitting.entities_cross_lines or not lines,
            tabs=inside(self.tabs),
        )


def training_sentences(
    record: Record, size: Callable[[str], int], limit: int, splitting: Splitting = UNTRAINED
) -> Iterator[Sentence]:
    """Sentences of at most `limit` pieces, with no entity split between two. `size` counts a word's pieces."""
    text = _split(record, splitting)
    spans = _entity_spans(record, text.ranges)
    if empty := [entity for entity, span in zip(record.entities, spans, strict=True) if span.start == span.end]:
        raise InputError(f"{record.where}: the {empty[0].label} entity {empty[0].text!r} holds no word.")
    spans = sorted(set(spans))
    inside = _inner_words(spans)
    pieces_before = [0, *accumulate(map(size, text.words))]
    for start, last in pairwise(text.breaks):
        while start < last:
            end = min(last, bisect_right(pieces_before, pieces_before[start] + limit) - 1)
            while end in inside and end > start:
                end -= 1
            if end <= start:
                raise InputError(
                    f"{record.where}: the entity that starts with {text.words[start]!r} is longer than the {limit} "
                    "pieces that the model reads at once. Shorten or split it."
                )
            contained = spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]
            entities = tuple(Span(span.start - start, span.end - start, span.label) for span in contained)
            yield replace(text.sentence(start, end, record.where, splitting), entities=entities)
            start = end


def prediction_sentences(
    record: Record, size: Callable[[str], int], limit: int, splitting: Splitting = UNTRAINED
) -> Iterator[Sentence]:
    """Sentences of at most `limit` pieces. A longer one becomes windows that overlap by a third.

    So does raw text that runs on for far more words than the model's training sentences had. The record's entities play
    no part, so gold labels cannot shape the words.
    """
    text = _split(replace(record, entities=()), splitting)
    pieces_before = [0, *accumulate(map(size, text.words))]
    window = splitting.window_words if record.words is None else None
    for start, last in pairwise(text.breaks):
        most_words = window if window and last - start > _WINDOWS_READ_WHOLE * window else None
        low: float = start
        while True:
            end = min(last, max(start + 1, bisect_right(pieces_before, pieces_before[start] + limit) - 1))
            following = max(start + 1, bisect_left(pieces_before, pieces_before[end] - limit // 3))
            if most_words and end > start + most_words:
                end = start + most_words
                following = end - most_words // 3
            high = (following + end) / 2 if end < last else last
            yield replace(text.sentence(start, end, record.where, splitting), core=(low - start, high - start))
            if end == last:
                break
            start, low = following, high


def _split(record: Record, splitting: Splitting) -> _SplitText:
    """Split a record. Words are also cut at the edges of its entities, and no sentence ends inside an entity."""
    if record.words is not None:
        ranges = words_of(record)
        return _SplitText([record.text[start:end] for start, end in ranges], ranges, [0, len(ranges)] if ranges else [])
    if not splitting.normalisation:
        return _split_raw(record, splitting, None)
    plain = NormalisedText(record.text, footnote_marks=splitting.footnote_marks)
    split = _split_raw(plain.record(record), splitting, plain)
    return split if plain.keeps_offsets else split._replace(ranges=list(starmap(plain.to_original, split.ranges)))


def _split_raw(record: Record, splitting: Splitting, plain: NormalisedText | None) -> _SplitText:
    """If there is a `plain` text, the record and the result have its offsets."""
    text = record.text
    ranges = split_words(text)
    candidates = sentence_breaks(text, ranges, splitting.sentence_rules)
    # The character offsets at which a sentence starts.
    offsets = {found.offset for found in candidates if not splitting.is_false_break(found)}
    edges = {edge for entity in record.entities for edge in (entity.start, entity.end)}
    ranges = joined_words(text, finer_words(text, ranges, splitting.cuts, splitting.affixes), splitting.joins, edges)
    if edges:
        ranges = cut_words(ranges, edges)
    if plain:
        ranges = merged_words(ranges, plain.inner_offsets)
    # The first tab before a word, by the word's index.
    tabs: dict[int, int] = {}
    for offset in cell_breaks(text) if splitting.tables != "none" else ():
        if 0 < (word := bisect_left(ranges, (offset,))) < len(ranges):
            if text[offset] == "\t":
                tabs.setdefault(word, offset)
            elif splitting.tables == "rows":
                offsets.add(ranges[word][0])
    offsets -= {ranges[word][0] for word in _inner_words(sorted(_entity_spans(record, ranges)))}
    lines: dict[int, int] = {}
    if splitting.line_breaks != "none" and "\n" in text:
        wraps = set() if splitting.line_breaks == "all" else wrapping_line_feeds(plain or text)
        lines = {at.word: at.offset for at in line_breaks(text, ranges, wraps) if not at.wraps and at.word not in tabs}
    seen = [sorted(at for word, at in marks.items() if ranges[word][0] not in offsets) for marks in (lines, tabs)]
    if marks := {*seen[0], *seen[1]}:
        ranges = sorted([*ranges, *((offset, offset + 1) for offset in marks)])
    words = [LINE_BREAK if start in marks else text[start:end] for start, end in ranges]
    breaks, *indices = ([bisect_left(ranges, (at,)) for at in found] for found in (sorted(offsets), *seen))
    return _SplitText(words, ranges, [0, *breaks, len(ranges)] if ranges else [], *indices)


def _entity_spans(record: Record, ranges: Sequence[Range]) -> list[Span]:
    return [Span(bisect_left(ranges, (e.start,)), bisect_left(ranges, (e.end,)), e.label) for e in record.entities]


def _inner_words(spans: Sequence[Span]) -> set[int]:
    """The words that lie in one of the sorted spans, after its first word. No sentence may start at one."""
    inner: set[int] = set()
    covered_to = 0
    for span in spans:
        inner.update(range(max(span.start + 1, covered_to), span.end))
        covered_to = max(covered_to, span.end)
    return inner


Obstacle = Literal["word", "sentence", "line", "window"]
OBSTACLES: dict[Obstacle, str] = {
    "word": "with an edge inside a word",
    "sentence": "across what is taken for a sentence's end",
    "line": "across a line break or a tab",
    "window": "too long for the overlap of two windows",
}


class OutOfReach(TypedDict):
    """The annotated entities that cannot be predicted because of how the text is split.

    Attributes:
        entities: Their number.
        share: Their share of all annotated entities, in per cent.
        causes: Their number for each cause: "word", "sentence", "line" and "window".
    """

    entities: int
    share: float
    causes: dict[Obstacle, int]


@dataclass(frozen=True)
class Reach:
    """The number of annotated `entities`, and how many of them each obstacle makes impossible to predict."""

    entities: int = 0
    obstacles: Mapping[Obstacle, int] = field(default_factory=dict)

    @property
    def out_of_reach(self) -> int:
        return sum(self.obstacles.values())

    @property
    def share(self) -> float:
        """In per cent."""
        return 100 * self.out_of_reach / max(1, self.entities)

    @property
    def summary(self) -> str:
        """A sentence for the user."""
        if not self.out_of_reach:
            return "Splitting puts no entity out of reach."
        causes = ", ".join(
            f"{self.obstacles[name]:,} {OBSTACLES[name]}" for name in OBSTACLES if name in self.obstacles
        )
        count = f"{self.out_of_reach:,} of {self.entities:,} entities ({self.share:.1f}%)"
        return f"Splitting puts {count} out of reach, so they cannot be predicted: {causes}."

    def to_dict(self) -> OutOfReach:
        causes = {name: self.obstacles.get(name, 0) for name in OBSTACLES}
        return {"entities": self.out_of_reach, "share": self.share, "causes": causes}


def out_of_reach(record: Record, sentences: Iterable[Sentence]) -> Iterator[tuple[Entity, Obstacle]]:
    """Each of the record's entities that none of its `prediction_sentences` can give, with the reason."""
    if not record.entities:
        return
    windows = list(sentences)
    firsts, lasts = [window.ranges[0][0] for window in windows], [window.ranges[-1][1] for window in windows]
    starts, ends = ({word[side] for window in windows for word in window.ranges} for side in (0, 1))
    # Only the windows of one sentence overlap.
    sentence_starts = [first for first, last in zip(firsts[1:], lasts, strict=False) if first >= last]
    for entity in record.entities:
        holders = windows[bisect_left(lasts, entity.end) : bisect_right(firsts, entity.start)]
        spans = [(w, bisect_left(w.ranges, (entity.start,)), bisect_left(w.ranges, (entity.end,))) for w in holders]
        if entity.start not in starts or entity.end not in ends:
            yield entity, "word"
        elif bisect_right(sentence_starts, entity.start) < bisect_left(sentence_starts, entity.end):
            yield entity, "sentence"
        elif not any(window.owns(start, end) for window, start, end in spans):
            yield entity, "line" if any(window.is_parted(start, end) for window, start, end in spans) else "window"
