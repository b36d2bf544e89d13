"""Lays a preset's cells out as in the paper, with our results beside its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from fffner.errors import ConfigError
from fffner.paper.figures import TABLE_1_AVERAGES, Published, published
from fffner.paper.presets import PRESETS, Cell, Preset
from fffner.reporting.runs import Identity, System
from fffner.reporting.significance import LEVEL, compare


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
        return Entry(system.status if system else "not run", paper)
    other_backbone = None if system.backbone == cell.backbone else system.backbone
    best = max(peers, key=System.mean)
    if system is not best:
        test = compare(best, system)
        return Entry(system.score, paper, system, other_backbone, p=test.p if test else None)
    tests = [compare(best, peer) for peer in peers if peer is not best]
    wins = bool(tests) and all(test and test.p is not None and test.p < LEVEL and test.difference > 0 for test in tests)
    return Entry(system.score, paper, system, other_backbone, wins=wins)


def _average(method: str, entries: Sequence[Entry]) -> Entry:
    """The mean over data sets, which is comparable with the paper's only if it covers all of them."""
    means = [entry.system.mean() for entry in entries if entry.system]
    return Entry(f"{fmean(means):.2f}" if len(means) == len(entries) else "not run", TABLE_1_AVERAGES[method])
