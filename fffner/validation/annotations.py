"""The counts and findings of `fffner check`: problems in annotations that would harm training."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from fffner.records import Record
from fffner.validation.consistency import two_types, unlabelled
from fffner.validation.findings import READING, Finding, Findings, Location, TypeCount, quote
from fffner.validation.repeats import find_repeats
from fffner.validation.unreachable import unreachable
from fffner.validation.vocabulary import coverage_warnings

_FEWEST_ENTITIES = 5


def check(records: Sequence[Record], *, tokenizer: Any | None = None, notes: Iterable[str] = ()) -> Findings:
    """Count the types and look for problems. With a `tokenizers.Tokenizer`, also check that it covers the text.

    `notes` are what the reader said about the input. They become the first findings.
    """
    entities = [Location.of(number, record, e) for number, record in enumerate(records, 1) for e in record.entities]
    totals = Counter(entity.label for record in records for entity in record.entities)
    holders = Counter(label for record in records for label in {entity.label for entity in record.entities})
    counts = {label: TypeCount(total, holders[label]) for label, total in totals.most_common()}
    first: dict[str, Location] = {}
    for entity in entities:
        first.setdefault(str(entity.label), entity)
    coverage = () if tokenizer is None else coverage_warnings(records, tokenizer)
    reach, lost = unreachable(records)
    findings = chain(
        (Finding(READING, note) for note in notes),
        () if entities else [_no_entities(records)],
        (Finding("vocabulary", warning) for warning in coverage),
        _rare_types(totals, first),
        _letter_case(first),
        two_types(entities),
        unlabelled(records),
        _overlaps(records),
        _duplicates(records),
        lost,
    )
    return Findings(len(records), counts, list(dict.fromkeys(findings)), reach)


def _no_entities(records: Sequence[Record]) -> Finding:
    where = records[0].where if records else "the input"
    message = f"There is no entity from {where} to the end, so there is nothing to learn. Label some first."
    return Finding("no_entities", message)


def _rare_types(totals: Counter[str], first: Mapping[str, Location]) -> Iterator[Finding]:
    for label, count in sorted(totals.items(), key=lambda item: item[1]):
        if count < _FEWEST_ENTITIES:
            message = (
                f"The type {quote(label)} is rare, with {count} {'entity' if count == 1 else 'entities'} "
                f"(first in {first[label].where}). Label at least {_FEWEST_ENTITIES}, or merge it into another type."
            )
            yield Finding("rare_type", message, first[label])


def _letter_case(first: Mapping[str, Location]) -> Iterator[Finding]:
    spellings: dict[str, Location] = {}
    for label, entity in first.items():
        if (other := spellings.setdefault(label.casefold(), entity)) is not entity:
            message = (
                f"The types {quote(other.label)} ({other.where}) and {quote(label)} ({entity.where}) differ only in "
                "letter case, and would be learned as two. Use one spelling."
            )
            yield Finding("letter_case", message, entity, other)


def _overlaps(records: Sequence[Record]) -> Iterator[Finding]:
    """Each entity that starts inside an earlier one, with the earlier one that reaches furthest."""
    for number, record in enumerate(records, 1):
        furthest = None
        for entity in record.entities:
            if furthest is not None and entity.start < furthest.end:
                message = (
                    f"{quote(furthest.text)} ({quote(furthest.label)}) and {quote(entity.text)} "
                    f"({quote(entity.label)}) overlap in {record.where}. By default, predictions do not overlap."
                )
                here, other = (Location.of(number, record, span) for span in (entity, furthest))
                yield Finding("overlap", message, here, other)
            if furthest is None or entity.end > furthest.end:
                furthest = entity


def _duplicates(records: Sequence[Record]) -> Iterator[Finding]:
    for index, first in find_repeats(record.text for record in records).items():
        record, original = records[index], records[first]
        advice = ". Remove one." if original.entities == record.entities else ", with other entities. Keep one."
        message = f"The text in {record.where} repeats that in {original.where}{advice}"
        yield Finding("duplicate", message, Location.of(index + 1, record), Location.of(first + 1, original))
