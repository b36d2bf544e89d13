"""Two-sided t-tests of F1, paired by fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fffner.reporting.runs import System

LEVEL = 0.05


@dataclass(frozen=True)
class PairedTest:
    """`difference` is the first system's mean lead over the folds that both finished. One fold gives no `p`."""

    first: System
    second: System
    folds: int
    difference: float
    p: float | None
    adjusted: float | None = None


def compare(first: System, second: System) -> PairedTest | None:
    """None if the two were never trained on the same fold and scored on the same sentences."""
    if (first.identity.dataset, first.identity.shots) != (second.identity.dataset, second.identity.shots):
        return None
    paired = _f1_by_fold(first).join(_f1_by_fold(second), on=["fold", "part"], suffix="_second", maintain_order="left")
    if paired.is_empty():
        return None
    first_f1, second_f1 = paired["f1"].to_numpy(), paired["f1_second"].to_numpy()
    return PairedTest(first, second, paired.height, float((first_f1 - second_f1).mean()), _p_value(first_f1, second_f1))


def compare_all(systems: Sequence[System]) -> list[PairedTest]:
    """Every pair that can be tested, the better system first, with Holm's adjustment over all of them."""
    ranked = sorted((system for system in systems if len(system.runs) > 1), key=lambda system: -system.mean())
    tests = [test for pair in combinations(ranked, 2) if (test := compare(*pair)) and test.p is not None]
    adjusted = 0.0
    for rank, (p, index) in enumerate(sorted((test.p or 0.0, index) for index, test in enumerate(tests))):
        adjusted = min(1.0, max(adjusted, p * (len(tests) - rank)))
        tests[index] = replace(tests[index], adjusted=adjusted)
    return tests


def _f1_by_fold(system: System) -> pl.DataFrame:
    rows = [(run.files.fold, run.scoring.part, run.metrics.f1) for run in system.runs]
    return pl.DataFrame(rows, schema={"fold": pl.Int64, "part": pl.String, "f1": pl.Float64}, orient="row")


def _p_value(first: NDArray[np.float64], second: NDArray[np.float64]) -> float | None:
    if len(first) < 2:
        return None
    differences = first - second
    if np.allclose(differences, differences[0], rtol=0):  # With no variance, the t statistic is undefined.
        return 1.0 if np.isclose(differences[0], 0) else 0.0
    from scipy.stats import ttest_rel

    return float(ttest_rel(first, second).pvalue)
