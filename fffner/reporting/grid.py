"""Compares systems: paired t-tests, and a preset's cells laid out beside the paper's figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

import numpy as np

from fffner.datasets.paper import PRESETS, TABLE_1_AVERAGES, Cell, Preset, Published, published
from fffner.errors import ConfigError
from fffner.reporting.runs import Identity, System

LEVEL = 0.05  # of significance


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
    theirs = _f1_by_fold(second)
    leads = [f1 - theirs[fold] for fold, f1 in _f1_by_fold(first).items() if fold in theirs]
    return PairedTest(first, second, len(leads), fmean(leads), _p_value(leads)) if leads else None


def compare_all(systems: Sequence[System]) -> list[PairedTest]:
    """Every pair that can be tested, the better system first, with Holm's adjustment over all of them."""
    ranked = sorted((system for system in systems if len(system.runs) > 1), key=lambda system: -system.mean())
    tests = [test for pair in combinations(ranked, 2) if (test := compare(*pair)) and test.p is not None]
    adjusted = 0.0
    for rank, (p, index) in enumerate(sorted((test.p or 0.0, index) for index, test in enumerate(tests))):
        adjusted = min(1.0, max(adjusted, p * (len(tests) - rank)))
        tests[index] = replace(tests[index], adjusted=adjusted)
    return tests


def _f1_by_fold(system: System) -> dict[tuple[int, str], float]:
    return {(run.files.fold, run.scoring.part): run.metrics.f1 for run in system.runs}


def _p_value(leads: Sequence[float]) -> float | None:
    """A paired t-test is a one-sample test of the differences."""
    if len(leads) < 2:
        return None
    if np.allclose(leads, leads[0], rtol=0):  # With no variance, the t statistic is undefined.
        return 1.0 if np.isclose(leads[0], 0) else 0.0
    from scipy.stats import ttest_1samp

    return float(ttest_1samp(leads, 0).pvalue)


@dataclass(frozen=True)
class Entry:
    """One cell of the table, beside the paper's figure.

    `p` tests it against the best cell of its row or column. The best `wins` if it beats each other one significantly.
    `other_backbone` is the backbone that ran, where that is not the paper's.
    """

    score: str
    paper: Published | None
    system: System | None = None
    other_backbone: str | None = None
    p: float | None = None
    wins: bool = False


@dataclass(frozen=True)
class Grid:
    preset: Preset
    columns: list[str]
    rows: dict[str, list[Entry]]


def lay_out(name: str, systems: Sequence[System]) -> Grid:
    """Arrange the systems in the rows and columns of the preset `name`."""
    if name not in PRESETS:
        raise ConfigError(f"There is no preset {name!r}. The presets are {', '.join(PRESETS)}.")
    preset = PRESETS[name]
    known = {system.identity: system for system in systems}
    rows: dict[str, list[Entry]] = {}
    for cell in preset.cells:
        line = getattr(cell, preset.compare_within)
        peers = (known.get(Identity.of(peer)) for peer in preset.cells if getattr(peer, preset.compare_within) == line)
        finished = [peer for peer in peers if peer and peer.runs]
        rows.setdefault(cell.row, []).append(_entry(cell, known.get(Identity.of(cell)), finished))
    columns = list(dict.fromkeys(cell.column for cell in preset.cells))
    if name == "table1":
        methods = [cell.method for cell in preset.cells[: len(columns)]]
        rows["Average"] = [_average(*pair) for pair in zip(methods, zip(*rows.values(), strict=True), strict=True)]
    return Grid(preset, columns, rows)


def _entry(cell: Cell, system: System | None, peers: Sequence[System]) -> Entry:
    paper = published(*Identity.of(cell))
    if system is None or not system.runs:
        return Entry(system.score if system else "not run", paper)
    other_backbone = None if system.backbone == cell.backbone else system.backbone
    best = max(peers, key=System.mean)
    if system is not best:
        test = compare(best, system)
        return Entry(system.score, paper, system, other_backbone, p=test.p if test else None)
    tests = [compare(best, peer) for peer in peers if peer is not best]
    wins = bool(tests) and all(test and test.p is not None and test.p < LEVEL and test.difference > 0 for test in tests)
    return Entry(system.score, paper, system, other_backbone, wins=wins)


def _average(method: str, entries: Sequence[Entry]) -> Entry:
    """The mean over datasets, which is comparable with the paper's only if it covers all of them."""
    means = [entry.system.mean() for entry in entries if entry.system]
    return Entry(f"{fmean(means):.2f}" if len(means) == len(entries) else "not run", TABLE_1_AVERAGES[method])
