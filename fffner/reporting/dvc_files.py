"""The files that `dvc metrics` and `dvc plots` read."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path

from fffner.formats.cells import guard_cell
from fffner.reporting.runs import System
from fffner.storage.files import atomic_file, write_json

_NO_ENTITY = "(none)"
_Row = Sequence[str | float]


def write_metrics(path: Path, systems: Sequence[System]) -> None:
    """The mean scores of each system that finished a fold."""
    metrics = {
        system.key: {
            "f1": round(system.mean(), 2),
            "f1_deviation": None if system.deviation is None else round(system.deviation, 2),
            "precision": round(system.mean("precision"), 2),
            "recall": round(system.mean("recall"), 2),
            "folds": len(system.runs),
        }
        for system in systems
        if system.runs
    }
    write_json(path, metrics)


def write_plots(folder: Path, systems: Sequence[System]) -> None:
    runs = [(system.key, run) for system in systems for run in system.runs]
    losses = (
        (f"{key}/fold-{run.files.fold}", epoch, round(loss, 6))
        for key, run in runs
        for epoch, loss in enumerate(run.manifest.training.losses, 1)
        if math.isfinite(loss)
    )
    scores = ((key, run.files.fold, round(run.metrics.f1, 2)) for key, run in runs)
    _write_csv(folder / "loss.csv", ("run", "epoch", "loss"), losses)
    _write_csv(folder / "f1.csv", ("system", "fold", "f1"), scores)
    _write_csv(folder / "confusions.csv", ("actual", "predicted"), _confusion_rows(systems))


def _confusion_rows(systems: Sequence[System]) -> Iterator[_Row]:
    """A row for each pair of gold and predicted type, from the first system that finished: DVC draws one matrix."""
    for run in next((system.runs for system in systems if system.runs), ()):
        for confusion in run.metrics.confusions:
            yield from repeat((confusion.actual or _NO_ENTITY, confusion.predicted or _NO_ENTITY), confusion.count)


def _write_csv(path: Path, header: _Row, rows: Iterable[_Row]) -> None:
    with atomic_file(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([guard_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
