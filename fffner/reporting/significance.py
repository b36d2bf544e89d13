"""Two-sided t-tests of F1, paired by fold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean, stdev

from fffner.reporting.runs import System

LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    """`difference` is the first system's mean lead over the folds that both finished. One fold gives no `p`."""

    first: System
    second: System
    folds: int
    difference: float
    p: float | None
    adjusted: float | None = None


def compare(first: System, second: System) -> Comparison | None:
    """None if the two were never trained on the same fold and scored on the same sentences."""
    ours, theirs = _f1_by_fold(first), _f1_by_fold(second)
    differences = [f1 - theirs[fold] for fold, f1 in ours.items() if fold in theirs]
    if not differences:
        return None
    return Comparison(first, second, len(differences), fmean(differences), _p_value(differences))


def compare_all(systems: Sequence[System]) -> list[Comparison]:
    """Every pair that can be tested, the better system first, with Holm's adjustment over all of them."""
    ranked = sorted((system for system in systems if len(system.runs) > 1), key=lambda system: -system.mean())
    tests = [test for pair in combinations(ranked, 2) if (test := compare(*pair)) and test.p is not None]
    adjusted = 0.0
    for rank, (p, index) in enumerate(sorted((test.p or 0.0, index) for index, test in enumerate(tests))):
        adjusted = min(1.0, max(adjusted, p * (len(tests) - rank)))
        tests[index] = replace(tests[index], adjusted=adjusted)
    return tests


def _f1_by_fold(system: System) -> dict[tuple[object, ...], float]:
    setting = system.identity.dataset, system.identity.shots
    return {(*setting, run.files.fold, run.scoring.part): run.metrics.f1 for run in system.runs}


def _p_value(differences: Sequence[float]) -> float | None:
    if len(differences) < 2:
        return None
    from scipy.special import stdtr

    mean, error = fmean(differences), stdev(differences) / math.sqrt(len(differences))
    if error == 0:
        return 1.0 if mean == 0 else 0.0
    return float(2 * stdtr(len(differences) - 1, -abs(mean) / error))
