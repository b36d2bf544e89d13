"""The report in short, as Markdown."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fffner.errors import printable
from fffner.reporting.grid import Entry, Grid
from fffner.reporting.notices import notices
from fffner.reporting.runs import DatasetResults, System
from fffner.storage.files import write_text

_HEADER = ("Data set", "System", "F1", "Paper", "Folds", "Official folds", "Scored on")
_LONGEST_MESSAGE = 300


def write_summary(path: Path, datasets: Sequence[DatasetResults], grid: Grid | None) -> None:
    blocks = []
    if grid:
        rows = ([row, *map(_entry, entries)] for row, entries in grid.rows.items())
        blocks += [f"## {grid.preset.title}", _table([grid.preset.x_label or "", *grid.columns], rows), "## Systems"]
    systems = [(dataset.title, system) for dataset in datasets for system in dataset.systems]
    blocks.append(_table(_HEADER, (_row(title, system) for title, system in systems)))
    blocks += map(_escape, notices(datasets))
    blocks += (
        _escape(f"Assessment of {system.name} on {title}: {' '.join(found.summary)}")
        for title, system in systems
        if system.runs and (found := system.runs[0].assessment)
    )
    failures = [
        "- " + _escape(f"Fold {fold} of {system.name} on {title} failed: {message[:_LONGEST_MESSAGE]}")
        for title, system in systems
        for fold, message in system.failed.items()
    ]
    if failures:
        blocks.append("\n".join(failures))
    write_text(path, "\n\n".join(blocks) + "\n")


def _entry(entry: Entry) -> str:
    score = f"{entry.score} on {entry.other_backbone}" if entry.other_backbone else entry.score
    return f"{score} (paper {entry.paper})" if entry.paper else score


def _row(title: str, system: System) -> list[str]:
    folds = f"{len(system.runs)} of {system.folds}"
    paper = str(system.paper or "")
    return [title, system.name, system.score, paper, folds, str(system.official_folds), system.scored_on]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_escape, line))} |" for line in lines)


def _escape(text: str) -> str:
    """The text on one line, with its control characters and Markdown's signs escaped."""
    line = printable(" ".join(text.split()))
    return re.sub(r"[\\`*_\[\]<>|&~#$@]|:(?=//)", r"\\\g<0>", line)
