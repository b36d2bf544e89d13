"""The counts and warnings of `fffner check`: problems in annotations that would harm training."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fffner.records import Range, Record
from fffner.text.words import split_words, words_of
from fffner.validation.phrases import Node, Phrase, automaton
from fffner.validation.repeats import find_repeats
from fffner.validation.vocabulary import coverage_warnings

_FEWEST_ENTITIES = 5
_WARNINGS_OF_A_KIND = 5
_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class TypeCount:
    entities: int
    records: int


@dataclass(frozen=True)
class Findings:
    """`counts` has the commonest type first. Each warning names the first place where its problem occurs."""

    records: int
    counts: dict[str, TypeCount]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def check(records: Sequence[Record], *, tokenizer: Any | None = None) -> Findings:
    """Count the types and look for problems. With a `tokenizers.Tokenizer`, also check that it covers the text."""
    entities = Counter(entity.label for record in records for entity in record.entities)
    records_by_type: dict[str, list[Record]] = {label: [] for label in entities}
    for record in records:
        for label in {entity.label for entity in record.entities}:
            records_by_type[label].append(record)
    counts = {label: TypeCount(count, len(records_by_type[label])) for label, count in entities.most_common()}
    first = {label: found[0].where for label, found in records_by_type.items()}

    warnings = []
    if not entities:
        where = records[0].where if records else "the input"
        warnings.append(f"There is no entity from {where} to the end, so there is nothing to learn. Label some first.")
    if tokenizer is not None:
        warnings += coverage_warnings(records, tokenizer)
    two_types, unlabelled = _inconsistencies(records)
    for kind in (
        _rare_types(entities, first),
        _letter_case(first),
        two_types,
        unlabelled,
        _overlaps(records),
        _duplicates(records),
        _cut_words(records),
    ):
        warnings += _capped(kind)
    return Findings(len(records), counts, warnings)


def _capped(warnings: Iterable[str]) -> list[str]:
    found = list(warnings)
    shown = found[:_WARNINGS_OF_A_KIND]
    if hidden := len(found) - len(shown):
        shown[-1] += f" ({hidden:,} more of this kind.)"
    return shown


def _quote(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def _rare_types(entities: Counter[str], first: dict[str, str]) -> Iterator[str]:
    for label, count in sorted(entities.items(), key=lambda item: item[1]):
        if count < _FEWEST_ENTITIES:
            yield (
                f"The type {_quote(label)} is rare, with {count} {'entity' if count == 1 else 'entities'} "
                f"(first in {first[label]}). Label at least {_FEWEST_ENTITIES}, or merge it into another type."
            )


def _letter_case(first: dict[str, str]) -> Iterator[str]:
    spellings: dict[str, str] = {}
    for label, where in first.items():
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            yield (
                f"The types {_quote(other)} ({first[other]}) and {_quote(label)} ({where}) differ only in letter case, "
                "and would be learned as two. Use one spelling."
            )


def _overlaps(records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        furthest = None
        for entity in record.entities:
            if furthest is not None and entity.start < furthest.end:
                yield (
                    f"{_quote(furthest.text)} ({_quote(furthest.label)}) and {_quote(entity.text)} "
                    f"({_quote(entity.label)}) overlap in {record.where}. By default, predictions do not overlap."
                )
            if furthest is None or entity.end > furthest.end:
                furthest = entity


def _duplicates(records: Sequence[Record]) -> Iterator[str]:
    for index, first in find_repeats(record.text for record in records).items():
        record, original = records[index], records[first]
        advice = ". Remove one." if original.entities == record.entities else ", with other entities. Keep one."
        yield f"The text in {record.where} repeats that in {original.where}{advice}"


def _cut_words(records: Sequence[Record]) -> Iterator[str]:
    for record in (record for record in records if record.entities):
        words = split_words(record.text) if record.words is None else record.words
        for entity in record.entities:
            if word := _word_around(words, entity.start) or _word_around(words, entity.end):
                start, end = word
                shown = record.text[start : min(end, start + _LONGEST_QUOTE + 1)]
                yield (
                    f"The entity {_quote(entity.text)} cuts the word {_quote(shown)} in "
                    f"{record.where}. Predictions start and end at the edges of words, so check its offsets."
                )


def _word_around(words: Sequence[Range], offset: int) -> Range | None:
    """The word that starts before the character offset and ends after it."""
    index = bisect_left(words, (offset,)) - 1
    return words[index] if index >= 0 and offset < words[index][1] else None


def _inconsistencies(records: Sequence[Record]) -> tuple[list[str], list[str]]:
    """Warnings for phrases with two types, and for phrases that also occur outside every entity. Case counts."""
    types: dict[str, dict[str, str]] = {}
    labelled: dict[Phrase, tuple[str, str, str]] = {}
    between_entities: list[tuple[Phrase, Record]] = []
    for record in records:
        ranges = words_of(record)
        words = [record.text[start:end] for start, end in ranges]
        labelled_to = 0
        for entity in record.entities:
            # `words_of` has split the words at the entities' edges, so each lies wholly inside or outside.
            first, last = bisect_left(ranges, (entity.start,)), bisect_left(ranges, (entity.end,))
            types.setdefault(entity.text, {}).setdefault(entity.label, record.where)
            if first < last:
                between_entities.append((tuple(words[labelled_to:first]), record))
                labelled_to = max(labelled_to, last)
                if len(entity.text) > 1:  # a single character recurs by chance
                    labelled.setdefault(tuple(words[first:last]), (entity.text, entity.label, record.where))
        between_entities.append((tuple(words[labelled_to:]), record))

    root = automaton(labelled)
    first_unlabelled: dict[Node, str] = {}
    for phrase, record in between_entities:
        node = root
        for word in phrase:
            node = node.step(word) or root
            if node.match:
                first_unlabelled.setdefault(node.match, record.where)

    two_types = [
        f"{_quote(text)} is labelled "
        + " and ".join(f"{_quote(label)} in {where}" for label, where in list(places.items())[:3])
        + ". Unless the context decides, use one type."
        for text, places in types.items()
        if len(places) > 1
    ]
    unlabelled = [
        f"{_quote(text)} is labelled {_quote(label)} in {where} and unlabelled in {elsewhere}. "
        "An entity left unlabelled teaches the model to miss it."
        for node, elsewhere in first_unlabelled.items()
        for text, label, where in [labelled[node.phrase]]
    ]
    return two_types, unlabelled
