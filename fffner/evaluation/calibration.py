"""Whether scores can be read as probabilities: of the entities that score 0.8, are 8 in 10 correct?"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from fffner.evaluation.curves import Outcome

_BINS = 10
_FEWEST_ENTITIES = 30
# An error up to this counts as well calibrated.
_SMALL_ERROR = 0.05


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
