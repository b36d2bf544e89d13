"""Finds the mentions that annotators have left unlabelled, and labels them where only first mentions were marked."""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import regex

from fffner.records import Entity, Range, Record
from fffner.text.identity import document_id
from fffner.text.phrases import automaton_of
from fffner.text.words import words_of

logger = logging.getLogger(__name__)

# A longer entity is not looked for elsewhere. The search takes time in proportion to this.
_LONGEST_PHRASE = 100
# In a shorter word, a capital makes another word: "As" and "as".
_SHORTEST_CASELESS = 3
_IN_SENTENCE = regex.compile(r"(?<=[\w,] )")
# A record of up to this many tokens is a sentence, and no document of its own.
_LONGEST_SENTENCE = 150
# The habit needs this many names whose repeats were skipped, and this share of all repeated names.
_FEWEST_SKIPPED, _SKIPPED_SHARE = 3, 0.2
# It also needs this many of them for each name that speaks against it.
_ODDS = 5


class Mention(NamedTuple):
    """A span of the record with this index."""

    record: int
    entity: Entity


def unlabelled_mentions(
    records: Sequence[Record], spelling: Callable[[str], str] = str
) -> Iterator[tuple[Mention, Mention]]:
    """Each place outside every entity that holds the words of an entity, and the first entity with those words.

    Two words are the same if `spelling` makes them equal. The place gets the entity's label.
    """
    labelled: dict[str, Mention] = {}
    between_entities: list[tuple[int, list[Range]]] = []

    def spelled(index: int, words: Sequence[Range]) -> list[str]:
        return [spelling(records[index].text[start:end]).replace("\n", " ") for start, end in words]

    for index, record in enumerate(records):
        words = words_of(record)
        labelled_to = 0
        for entity in record.entities:
            # `words_of` has split the words at the entities' edges, so each lies wholly inside or outside.
            first, last = bisect_left(words, (entity.start,)), bisect_left(words, (entity.end,))
            if first < last:
                between_entities.append((index, words[labelled_to:first]))
                labelled_to = max(labelled_to, last)
                if last - first <= _LONGEST_PHRASE:
                    labelled.setdefault(_phrase(spelled(index, words[first:last])), Mention(index, entity))
        between_entities.append((index, words[labelled_to:]))

    phrases = automaton_of((phrase, (phrase.count("\n") - 1, mention)) for phrase, mention in labelled.items())
    for index, words in between_entities if labelled else ():
        for first, after, name in _matches(phrases, spelled(index, words)):
            start, end = words[first][0], words[after - 1][1]
            yield Mention(index, Entity(start, end, name.entity.label, records[index].text[start:end])), name


def _phrase(words: Sequence[str]) -> str:
    """The words with a line feed on both sides of each, so that only whole words match."""
    return "\n".join(["", *words, ""])


def _matches(phrases: Any, words: Sequence[str]) -> Iterator[tuple[int, int, Mention]]:
    """The words of each phrase that lies inside no other. Of two that overlap, the first is kept."""
    line_feeds = list(accumulate((len(word) + 1 for word in words), initial=0))
    longest: dict[int, tuple[int, Mention]] = {}
    for position, (length, name) in phrases.iter(_phrase(words)):
        longest[bisect_left(line_feeds, position) - length] = length, name
    kept_to = seen_to = 0
    for first, (length, name) in sorted(longest.items()):
        if first >= kept_to and first + length > seen_to:
            kept_to = first + length
            yield first, kept_to, name
        seen_to = max(seen_to, first + length)


class Completion(NamedTuple):
    """`records` hold the annotations and the `added` mentions. Nothing is added where the habit does not show."""

    records: Sequence[Record]
    added: Sequence[Mention] = ()
    documents: int = 0

    def warn(self) -> None:
        if self.added:
            logger.warning("%s", self.summary)

    @property
    def summary(self) -> str:
        """What to tell the user if mentions were added."""
        index, example = self.added[0]
        return (
            f"Only the first mention of a name seems to be labelled in {self.documents:,} "
            f"{'document' if self.documents == 1 else 'documents'}, which would teach a model to miss names. So "
            f"{len(self.added):,} later mentions count as labelled too, such as {example.text[:60]!r} in "
            f"{self.records[index].where}. Label every mention, or keep the labels as they are with "
            "propose.label_repeats=false."
        )


class _Repeats(NamedTuple):
    """A document's repeated names, counted by how they are annotated, and the mentions that the skipped ones lack."""

    # Labelled twice or more.
    marked: int
    # Labelled at their first mention, and unlabelled at a later one.
    skipped: int
    # Unlabelled before their first label. The context decides what these are, or the annotator overlooks some.
    doubtful: int
    missing: list[Mention]


def complete_first_mentions(records: Sequence[Record]) -> Completion:
    """Label a name's later mentions in the documents whose annotator has marked only the first.

    A document is a record of raw text, or all the records with one document id. Careful annotations stay as they are.
    """
    documents = [_repeats(records, members) for members in _documents(records)]
    hurried = [document for document in documents if document.skipped > 2 * document.marked]
    skipped = sum(document.skipped for document in hurried)
    repeated = sum(document.marked + document.skipped for document in documents)
    # Careful annotators leave repeats out too if the context decides. Then both of these counts are high.
    against = min(sum(document.marked for document in documents), sum(document.doubtful for document in documents))
    if skipped < max(_FEWEST_SKIPPED, _SKIPPED_SHARE * repeated, _ODDS * against + 1):
        return Completion(records)
    added = sorted(mention for document in hurried for mention in document.missing)
    entities = [list(record.entities) for record in records]
    for index, entity in added:
        entities[index].append(entity)
    completed = [replace(record, entities=tuple(sorted(own))) for record, own in zip(records, entities, strict=True)]
    return Completion(completed, added, len(hurried))


def _documents(records: Sequence[Record]) -> Iterator[list[int]]:
    by_id: defaultdict[str, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        if (name := document_id(record)) is not None:
            by_id[name].append(index)
        elif record.words is None or len(record.words) > _LONGEST_SENTENCE:
            yield [index]
    yield from by_id.values()


def _repeats(records: Sequence[Record], members: Sequence[int]) -> _Repeats:
    own = [records[index] for index in members]
    # Two labels on one range are one mention.
    counts = Counter(text for record in own for _, text in {(e.start, e.text) for e in record.entities})
    marked = {text for text, count in counts.items() if count > 1}
    later: list[tuple[str, Mention]] = []
    doubtful = set()
    for mention, name in unlabelled_mentions(own, _caseless):
        if not _is_common_word(mention.entity.text, name.entity, own[name.record].text):
            if mention < name:
                doubtful.add(name.entity.text)
            else:
                later.append((name.entity.text, mention._replace(record=members[mention.record])))
    skipped = {name for name, _ in later} - marked - doubtful
    missing = [mention for name, mention in later if name not in doubtful]
    return _Repeats(len(marked), len(skipped), len(doubtful - marked), missing)


def _caseless(word: str) -> str:
    return word.lower() if len(word) >= _SHORTEST_CASELESS and word.istitle() else word


def _is_common_word(mention: str, name: Entity, text: str) -> bool:
    """Whether the mention lacks a capital that the name has in the middle of a sentence: "apple" after "Apple"."""
    return mention.islower() and name.text.istitle() and _IN_SENTENCE.match(text, name.start) is not None
