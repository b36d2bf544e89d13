"""Precision against recall: the scores at any threshold, from one pass of a model."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from fffner.evaluation.metrics import TypeScores, type_scores
from fffner.records import Entity, Record

_MOST_POINTS = 100


class Outcome(NamedTuple):
    """A predicted entity's type and score, and whether it is a gold entity."""

    label: str
    score: float
    correct: bool


@dataclass(frozen=True)
class Point:
    threshold: float
    precision: float
    recall: float
    f1: float


class Curve:
    """What each threshold keeps of some predictions. `gold` counts the entities that there are to find."""

    def __init__(self, outcomes: Iterable[Outcome], gold: int) -> None:
        ordered = sorted(outcomes, key=lambda outcome: outcome.score)
        self.gold = gold
        self.scores = [outcome.score for outcome in ordered]
        self._correct_below = [0, *accumulate(int(outcome.correct) for outcome in ordered)]

    def at(self, threshold: float) -> TypeScores:
        below = bisect_left(self.scores, threshold)
        return type_scores(self.gold, len(self.scores) - below, self._correct_below[-1] - self._correct_below[below])

    def points(self) -> list[Point]:
        """A point for each distinct score, lowest first. Of more than 100, an even spread that has both ends."""
        cuts = sorted(set(self.scores))
        if len(cuts) > _MOST_POINTS:
            cuts = [cuts[step * (len(cuts) - 1) // (_MOST_POINTS - 1)] for step in range(_MOST_POINTS)]
        return [Point(cut, (kept := self.at(cut)).precision, kept.recall, kept.f1) for cut in cuts]


def outcomes_of(gold: Sequence[Record], predicted: Iterable[Iterable[Entity]]) -> list[Outcome]:
    outcomes = []
    for record, entities in zip(gold, predicted, strict=True):
        wanted = _keys(record)
        for entity in entities:
            score = 1.0 if entity.score is None else entity.score
            outcomes.append(Outcome(entity.label, score, (entity.start, entity.end, entity.label) in wanted))
    return outcomes


def curves(gold: Sequence[Record], unfiltered: Iterable[Iterable[Entity]]) -> tuple[Curve, dict[str, Curve]]:
    """The curve of all types together, and each type's. `unfiltered` are the predictions at a threshold of 0."""
    counts = Counter(label for record in gold for *_, label in _keys(record))
    outcomes, by_type = outcomes_of(gold, unfiltered), defaultdict(list)
    for outcome in outcomes:
        by_type[outcome.label].append(outcome)
    per_type = {label: Curve(by_type[label], counts[label]) for label in sorted({*counts, *by_type})}
    return Curve(outcomes, counts.total()), per_type


def _keys(record: Record) -> set[tuple[int, int, str]]:
    return {(entity.start, entity.end, entity.label) for entity in record.entities}
