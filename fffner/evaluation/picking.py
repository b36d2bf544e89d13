"""Picks a threshold for each type, for the best F1 or for a wanted precision."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from fffner.errors import ConfigError
from fffner.evaluation.curves import Curve
from fffner.evaluation.metrics import TypeScores, type_scores

# With fewer gold entities than this, a type's threshold is largely chance.
_FEW_ENTITIES = 20

# For one type, the scores at each threshold worth trying. The present one is first, and so wins a tie.
_Choices = dict[float, TypeScores]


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
