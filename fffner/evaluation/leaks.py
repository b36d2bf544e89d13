"""Measures redaction: how much of the gold entities stays, and how much of the other text goes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fffner.records import Range, Record
from fffner.text.identity import document_id
from fffner.text.redaction import Redactor


@dataclass(frozen=True)
class RedactionShares:
    """Percentages of characters, not counting white space. An entity's type does not matter.

    Attributes:
        left: Of the gold entities' characters, those that stay.
        removed: Of all other characters, those that go.
        thresholds: The lowest score that is removed, for each type.
    """

    left: float
    removed: float
    thresholds: dict[str, float]

    @property
    def summary(self) -> str:
        return (
            f"Redaction would leave {self.left:.1f}% of the gold entities' characters, "
            f"and remove {self.removed:.1f}% of the other characters."
        )


def redaction_shares(
    gold: Sequence[Record], removed: Iterable[Iterable[Range]], thresholds: Mapping[str, float]
) -> RedactionShares:
    """`removed` has the character ranges that go from each record."""
    in_entities = left = others = others_removed = 0
    for record, ranges in zip(gold, removed, strict=True):
        wanted = _characters(record.text, ((entity.start, entity.end) for entity in record.entities))
        gone = _characters(record.text, ranges)
        in_entities += len(wanted)
        left += len(wanted - gone)
        others += sum(map(len, record.text.split())) - len(wanted)
        others_removed += len(gone - wanted)
    return RedactionShares(100 * left / max(in_entities, 1), 100 * others_removed / max(others, 1), dict(thresholds))


def removed_ranges(found: Sequence[Record]) -> Iterator[list[Range]]:
    """What redaction removes from each record. Names are shared by the records of one file that have the same id."""
    documents: defaultdict[object, list[int]] = defaultdict(list)
    for number, record in enumerate(found):
        documents[number if (name := document_id(record)) is None else (record.source, name)].append(number)
    ranges: dict[int, list[Range]] = {}
    for numbers in documents.values():
        redactor = Redactor([found[number] for number in numbers])
        ranges |= {number: [removal[:2] for removal in redactor.removals(found[number])] for number in numbers}
    return (ranges[number] for number in range(len(found)))


def _characters(text: str, ranges: Iterable[Range]) -> set[int]:
    return {offset for start, end in ranges for offset in range(start, end) if not text[offset].isspace()}
