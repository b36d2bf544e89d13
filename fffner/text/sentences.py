"""Records become sentences that fit a backbone: the unit that every method trains on and predicts."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from fffner.errors import InputError
from fffner.records import Entity, Range, Record
from fffner.text.splitting import Splitting
from fffner.text.words import words_of

_STOPS = frozenset(".!?…")
_WIDE_STOPS = frozenset("。！？।؟")
_CLOSERS = frozenset("\"')]”’»」』）")
_LONG_ABBREVIATIONS = frozenset(["approx", "assn", "blvd", "bros", "capt", "corp", "dept", "prof", "sept", "univ"])


class Span(NamedTuple):
    """A labelled range of a sentence's words."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Sentence:
    """A stretch of a record. `ranges` holds each word's characters in the record's text; `entities` count words."""

    words: tuple[str, ...]
    ranges: tuple[Range, ...]
    entities: tuple[Span, ...] = ()
    where: str = ""
    # A long sentence becomes overlapping windows. `core` is the range of words that this window answers for.
    core: tuple[float, float] = (0, float("inf"))

    def owns(self, start: int, end: int) -> bool:
        """Whether this window predicts the span. Of the windows that overlap, only one has its middle in its core."""
        return self.core[0] <= (start + end) / 2 < self.core[1]

    def to_record(self) -> Record:
        """The sentence as a record, whose text is its words joined by spaces."""
        text = " ".join(self.words)
        starts = accumulate((len(word) + 1 for word in self.words), initial=0)
        words = tuple((start, start + len(word)) for start, word in zip(starts, self.words, strict=False))
        edges = ((words[start][0], words[end - 1][1], label) for start, end, label in self.entities)
        return Record(text, tuple(Entity(start, end, label, text[start:end]) for start, end, label in edges), words)


def training_sentences(record: Record, size: Callable[[str], int], limit: int) -> Iterator[Sentence]:
    """Sentences of at most `limit` pieces, with no entity split between two. `size` counts a word's pieces."""
    ranges = words_of(record)
    words = [record.text[start:end] for start, end in ranges]
    starts = [start for start, _ in ranges]
    spans = [Span(bisect_left(starts, e.start), bisect_left(starts, e.end), e.label) for e in record.entities]
    if empty := [entity for entity, span in zip(record.entities, spans, strict=True) if span.start == span.end]:
        raise InputError(f"{record.where}: the {empty[0].label} entity {empty[0].text!r} holds no word.")
    spans = sorted(set(spans))
    inside = _inner_words(spans)
    pieces_before = [0, *accumulate(map(size, words))]
    breaks = [word for word in _breaks(record, words, ranges) if word not in inside]
    for start, last in pairwise(breaks):
        while start < last:
            end = min(last, bisect_right(pieces_before, pieces_before[start] + limit) - 1)
            while end in inside and end > start:
                end -= 1
            if end <= start:
                raise InputError(
                    f"{record.where}: the entity that starts with {words[start]!r} is longer than the {limit} "
                    "pieces that the model reads at once. Shorten or split it."
                )
            contained = spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]
            entities = tuple(Span(span.start - start, span.end - start, span.label) for span in contained)
            yield Sentence(tuple(words[start:end]), tuple(ranges[start:end]), entities, record.where)
            start = end


def prediction_sentences(
    record: Record, size: Callable[[str], int], limit: int, splitting: Splitting | None = None
) -> Iterator[Sentence]:
    """Sentences of at most `limit` pieces. A longer one becomes windows that overlap by a third.

    The record's entities play no part, so gold labels cannot shape the words.
    """
    ranges = words_of(replace(record, entities=()))
    words = [record.text[start:end] for start, end in ranges]
    pieces_before = [0, *accumulate(map(size, words))]
    for start, last in pairwise(_breaks(record, words, ranges)):
        low: float = start
        while True:
            end = min(last, max(start + 1, bisect_right(pieces_before, pieces_before[start] + limit) - 1))
            following = max(start + 1, bisect_left(pieces_before, pieces_before[end] - limit // 3))
            high = (following + end) / 2 if end < last else last
            core = (low - start, high - start)
            yield Sentence(tuple(words[start:end]), tuple(ranges[start:end]), (), record.where, core)
            if end == last:
                break
            start, low = following, high


def _inner_words(spans: Sequence[Span]) -> set[int]:
    """The words that lie in one of the sorted spans, after its first word. No sentence may start at one."""
    inner: set[int] = set()
    covered_to = 0
    for span in spans:
        inner.update(range(max(span.start + 1, covered_to), span.end))
        covered_to = max(covered_to, span.end)
    return inner


def _breaks(record: Record, words: Sequence[str], ranges: Sequence[Range]) -> list[int]:
    """The index of each sentence's first word, and then the word count. A record of tokens is one sentence."""
    if not words:
        return []
    breaks = [0]
    stop: int | None = None
    for index in range(1, len(words) if record.words is None else 0):
        gap = record.text[ranges[index - 1][1] : ranges[index][0]]
        if words[index - 1] in _STOPS or words[index - 1] in _WIDE_STOPS:
            stop = index - 1
        elif words[index - 1] not in _CLOSERS:
            stop = None
        if gap.count("\n") > 1 or (stop is not None and _ends_sentence(words, stop, index, gap)):
            breaks.append(index)
            stop = None
    return [*breaks, len(words)]


def _ends_sentence(words: Sequence[str], stop: int, following: int, gap: str) -> bool:
    """Whether the stop ends a sentence. In doubt it does not, as a false break can split an entity: "St. Louis"."""
    word = words[following]
    if words[stop] in _WIDE_STOPS:
        return word not in _CLOSERS and word not in _WIDE_STOPS
    if not gap or word[0].islower() or word in _STOPS:
        return False
    before = words[stop - 1] if stop else ""
    abbreviation = len(before) == 1 or (len(before) <= 3 and before.istitle()) or before.lower() in _LONG_ABBREVIATIONS
    return words[stop] != "." or not abbreviation
