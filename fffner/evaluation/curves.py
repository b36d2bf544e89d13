"""What a model's scores say: precision against recall, calibration, and the thresholds that meet a goal."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple, Self

from fffner.errors import ConfigError
from fffner.evaluation.metrics import TypeScores, type_scores
from fffner.records import Entity, Record

_MOST_POINTS = 100

_BINS = 10
_FEWEST_ENTITIES = 30
# An error up to this counts as well calibrated.
_SMALL_ERROR = 0.05

# With fewer gold entities than this, a type's threshold is largely chance.
_FEW_ENTITIES = 20

# For one type, the scores at each threshold worth trying. The present one is first, and so wins a tie.
_Choices = dict[float, TypeScores]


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


@dataclass(frozen=True)
class Bin:
    """The entities that score from `low` to `high`: their mean score, and the share of them that is correct."""

    low: float
    high: float
    entities: int
    mean_score: float
    correct: float


@dataclass(frozen=True)
class Calibration:
    """Scores and shares run from 0 to 1, and are None without entities.

    `error` is the expected calibration error: the mean gap, over entities, between a bin's score and its share correct.
    """

    entities: int
    mean_score: float | None
    correct: float | None
    error: float | None
    bins: list[Bin]
    verdict: str


def measure_calibration(outcomes: Sequence[Outcome]) -> Calibration:
    if not outcomes:
        return Calibration(0, None, None, None, [], "No entity has a learned score, so there is none to judge.")
    groups: dict[int, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        groups[min(int(outcome.score * _BINS), _BINS - 1)].append(outcome)
    bins = [_bin(number / _BINS, (number + 1) / _BINS, groups[number]) for number in sorted(groups)]
    whole = _bin(0, 1, outcomes)
    error = sum(part.entities * abs(part.mean_score - part.correct) for part in bins) / len(outcomes)
    # The error that perfect scores would show by chance: a normal variable's mean distance from its mean, in each bin.
    variances = (sum(outcome.score * (1 - outcome.score) for outcome in group) for group in groups.values())
    chance = sum(math.sqrt(2 * variance / math.pi) for variance in variances) / len(outcomes)
    return Calibration(len(outcomes), whole.mean_score, whole.correct, error, bins, _verdict(whole, error, chance))


def _bin(low: float, high: float, outcomes: Sequence[Outcome]) -> Bin:
    mean_score, correct = fmean(o.score for o in outcomes), fmean(o.correct for o in outcomes)
    return Bin(low, high, len(outcomes), mean_score, correct)


def _verdict(whole: Bin, error: float, chance: float) -> str:
    facts = f"The mean score is {whole.mean_score:.2f}, and {whole.correct:.0%} of the entities are correct."
    if whole.entities < _FEWEST_ENTITIES or _SMALL_ERROR < error < 2 * chance:
        return f"With {whole.entities:,} scored, there are too few entities to tell if scores are calibrated. {facts}"
    if error <= _SMALL_ERROR:
        return f"Scores are well calibrated: one is about the chance that its entity is correct, within {error:.2f}."
    bias = whole.mean_score - whole.correct
    if abs(bias) < error / 2:
        fault = "too high in some ranges and too low in others"
    else:
        fault = "too high" if bias > 0 else "too low"
    return f"Scores are {fault}: read as probabilities, they are off by {error:.2f} on average. {facts}"


@dataclass(frozen=True)
class Goal:
    """The precision that each type should reach, from 0 to 100. None asks for the best F1."""

    precision: float | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """From "f1", "precision=90" or "precision=0.9"."""
        name, _, number = str(text).lower().replace(" ", "").partition("=")
        if name == "f1" and not number:
            return cls()
        with suppress(ValueError):
            wanted = float(number.removesuffix("%"))
            if name == "precision" and 0 < wanted <= 100:
                return cls(wanted if wanted > 1 or number.endswith("%") else round(100 * wanted, 6))
        raise ConfigError(f"Thresholds are picked for 'f1', or for a precision such as 'precision=90', not '{text}'.")

    def __str__(self) -> str:
        return "the best F1" if self.precision is None else f"a precision of {self.precision:g}"


@dataclass(frozen=True)
class Picked:
    """The thresholds, and the scores that they give on the records that picked them."""

    goal: str
    thresholds: dict[str, float]
    precision: float
    recall: float
    f1: float
    per_type: dict[str, TypeScores]
    # The types that reach the wanted precision at no threshold.
    unreached: list[str]
    notes: list[str]


def pick_thresholds(curves: Mapping[str, Curve], present: Mapping[str, float], goal: Goal) -> Picked:
    """`present` has the threshold of each type that may change. One with no gold entity keeps it."""
    fixed = {label: curve.at(present.get(label, 0)) for label, curve in curves.items()}
    choices = {
        label: _choices(curves[label], present[label]) for label in present if label in fixed and fixed[label].gold
    }
    if goal.precision is None:
        chosen = _for_best_f1(choices, [scores for label, scores in fixed.items() if label not in choices])
    else:
        chosen = {label: _for_precision(options, goal.precision) for label, options in choices.items()}
    per_type = fixed | {label: choices[label][threshold] for label, threshold in chosen.items()}
    unreached = [label for label in chosen if per_type[label].precision < (goal.precision or 0)]

    notes = ["These scores are optimistic, as the same records picked the thresholds. Confirm them on other records."]
    if unreached:
        notes.append(f"No threshold gives {goal} for {', '.join(unreached)}; the most precise one is shown.")
    if few := [label for label in chosen if per_type[label].gold < _FEW_ENTITIES]:
        notes.append(f"With under {_FEW_ENTITIES} gold entities, the threshold is largely chance for {', '.join(few)}.")
    if absent := [label for label in present if label not in chosen]:
        notes.append(f"With no gold entity, the threshold stays as it is for {', '.join(absent)}.")
    total = _total(per_type.values())
    return Picked(str(goal), {**present, **chosen}, total.precision, total.recall, total.f1, per_type, unreached, notes)


def _choices(curve: Curve, present: float) -> _Choices:
    cuts = [_between(low, high) for low, high in pairwise(sorted({0.0, *curve.scores, 1.0}))]
    return {threshold: curve.at(threshold) for threshold in (present, *reversed(cuts), 0.0)}


def _between(low: float, high: float) -> float:
    """A short number that drops a score of `low` and keeps one of `high`. The middle leaves room on both sides."""
    middles = (round((low + high) / 2, digits) for digits in (2, 3, 4))
    return next((middle for middle in middles if low < middle <= high), high)


def _for_precision(choices: _Choices, wanted: float) -> float:
    """The threshold with the most recall of those that are precise enough, or else the most precise one."""

    def merit(threshold: float) -> tuple[float, ...]:
        scores = choices[threshold]
        return min(scores.precision, wanted), scores.recall, scores.precision

    return max(choices, key=merit)


def _for_best_f1(choices: Mapping[str, _Choices], others: list[TypeScores]) -> dict[str, float]:
    """The thresholds with the best overall F1, of those that lower no type's F1.

    This is Dinkelbach's method. An F1 of f is beaten only if 2 * correct - f * predicted can be raised, which each
    type can do by itself. That is repeated with the new F1, until it stops rising.
    """
    chosen = {label: next(iter(options)) for label, options in choices.items()}
    allowed = {
        label: {threshold: scores for threshold, scores in options.items() if scores.f1 >= options[chosen[label]].f1}
        for label, options in choices.items()
    }

    def overall_f1(thresholds: Mapping[str, float]) -> float:
        return _total([*others, *(choices[label][threshold] for label, threshold in thresholds.items())]).f1

    while True:
        f1 = overall_f1(chosen)
        better = {label: _most_gain(options, f1) for label, options in allowed.items()}
        if overall_f1(better) <= f1:
            return chosen
        chosen = better


def _most_gain(choices: _Choices, f1: float) -> float:
    return max(choices, key=lambda threshold: 200 * choices[threshold].correct - f1 * choices[threshold].predicted)


def _total(types: Iterable[TypeScores]) -> TypeScores:
    counts = [(0, 0, 0), *((scores.gold, scores.predicted, scores.correct) for scores in types)]
    return type_scores(*map(sum, zip(*counts, strict=True)))
