"""What went wrong in one record."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from fffner.records import Entity, Range

Kind = Literal["wrong type", "wrong boundary", "missed", "spurious"]


@dataclass(frozen=True)
class Mistake:
    """A gold entity that was not found, a prediction that is not gold, or one of each that overlap."""

    kind: Kind
    gold: Entity | None
    predicted: Entity | None

    @property
    def extent(self) -> Range:
        """The characters that the two entities cover together."""
        entities = [entity for entity in (self.gold, self.predicted) if entity is not None]
        return min(entity.start for entity in entities), max(entity.end for entity in entities)


def find_mistakes(gold: Sequence[Entity], predicted: Sequence[Entity]) -> list[Mistake]:
    """A record's mistakes, by position. Each unmatched entity is in exactly one."""
    missing = _unmatched(gold, predicted)
    extra: dict[Range, list[Entity]] = {}
    for entity in _unmatched(predicted, gold):
        extra.setdefault((entity.start, entity.end), []).append(entity)

    mistakes, unpaired = [], []
    for entity in missing:
        if same_range := extra.get((entity.start, entity.end)):
            mistakes.append(Mistake("wrong type", entity, same_range.pop()))
        else:
            unpaired.append(entity)

    left = sorted((entity for same_range in extra.values() for entity in same_range), key=lambda entity: entity.end)
    for entity in unpaired:
        first = bisect_right(left, entity.start, key=lambda other: other.end)
        if first < len(left) and left[first].start < entity.end:
            mistakes.append(Mistake("wrong boundary", entity, left.pop(first)))
        else:
            mistakes.append(Mistake("missed", entity, None))
    mistakes += [Mistake("spurious", None, entity) for entity in left]
    return sorted(mistakes, key=lambda mistake: mistake.extent)


def _unmatched(entities: Iterable[Entity], others: Iterable[Entity]) -> list[Entity]:
    matched = {(other.start, other.end, other.label) for other in others}
    distinct = {(entity.start, entity.end, entity.label): entity for entity in entities}
    return [distinct[key] for key in sorted(distinct.keys() - matched)]
