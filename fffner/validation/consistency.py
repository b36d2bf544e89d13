"""Phrases that are annotated in one way here and in another there. Letter case counts."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fffner.records import Range, Record
from fffner.text.words import words_of
from fffner.validation.findings import TWO_TYPES, UNLABELLED, Finding, Location, quote
from fffner.validation.phrases import Node, Phrase, automaton


def two_types(entities: Iterable[Location]) -> Iterator[Finding]:
    """Each entity whose type is not the commonest for its text."""
    by_text: defaultdict[str | None, list[Location]] = defaultdict(list)
    for entity in entities:
        by_text[entity.text].append(entity)
    for alike in by_text.values():
        commonest = Counter(entity.label for entity in alike).most_common(1)[0][0]
        usual = next(entity for entity in alike if entity.label == commonest)
        for entity in alike:
            if entity.label != commonest:
                message = (
                    f"{quote(entity.text)} is labelled {quote(usual.label)} in {usual.where} and "
                    f"{quote(entity.label)} in {entity.where}. Unless the context decides, use one type."
                )
                yield Finding(TWO_TYPES, message, entity, usual)


def unlabelled(records: Sequence[Record]) -> Iterator[Finding]:
    """Each place outside every entity that holds the words of an entity elsewhere."""
    labelled: dict[Phrase, Location] = {}
    between_entities: list[tuple[int, Record, list[Range]]] = []
    for number, record in enumerate(records, 1):
        words = words_of(record)
        labelled_to = 0
        for entity in record.entities:
            # `words_of` has split the words at the entities' edges, so each lies wholly inside or outside.
            first, last = bisect_left(words, (entity.start,)), bisect_left(words, (entity.end,))
            if first < last:
                between_entities.append((number, record, words[labelled_to:first]))
                labelled_to = max(labelled_to, last)
                if len(entity.text) > 1:  # a single character recurs by chance
                    labelled.setdefault(_phrase(record, words[first:last]), Location.of(number, record, entity))
        between_entities.append((number, record, words[labelled_to:]))

    root = automaton(labelled)
    for number, record, words in between_entities:
        for first, phrase in _matches(root, _phrase(record, words)):
            start, end, other = words[first][0], words[first + len(phrase) - 1][1], labelled[phrase]
            here = replace(Location.of(number, record), start=start, end=end, text=record.text[start:end])
            message = (
                f"{quote(other.text)} is labelled {quote(other.label)} in {other.where} and unlabelled in "
                f"{record.where}. An entity left unlabelled teaches the model to miss it."
            )
            yield Finding(UNLABELLED, message, here, other)


def _phrase(record: Record, words: Iterable[Range]) -> Phrase:
    return tuple(record.text[start:end] for start, end in words)


def _matches(root: Node, words: Phrase) -> Iterator[tuple[int, Phrase]]:
    """Phrases with the index of their first word. Of those that overlap, the one that starts first, at its longest."""
    outermost: list[tuple[int, Phrase]] = []
    node = root
    for end, word in enumerate(words, 1):
        node = node.step(word) or root
        if node.match:
            first = end - len(node.match.phrase)
            while outermost and outermost[-1][0] >= first:
                outermost.pop()
            outermost.append((first, node.match.phrase))
    free_from = 0
    for first, phrase in outermost:
        if first >= free_from:
            yield first, phrase
            free_from = first + len(phrase)
