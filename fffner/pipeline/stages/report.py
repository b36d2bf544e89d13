"""The report stage: from a list of runs to a page, a summary, and DVC's metrics and plots."""

from collections.abc import Sequence
from pathlib import Path

from fffner.reporting.grid import lay_out
from fffner.reporting.page import write_report_page
from fffner.reporting.runs import RunFiles, load
from fffner.reporting.summary import write_metrics, write_plots, write_summary


def report(runs: Sequence[RunFiles], out: Path, *, preset: str | None = None) -> None:
    """Write `report.html`, `summary.md`, `metrics.json` and `plots/*.csv` into `out`, leaving its other files alone.

    A run that failed or has no evaluation is shown as such. With `preset`, the paper's table or figure comes first.
    """
    datasets = load(runs)
    systems = [system for dataset in datasets for system in dataset.systems]
    grid = None if preset is None else lay_out(preset, systems)
    write_metrics(out / "metrics.json", systems)
    write_plots(out / "plots", systems)
    write_summary(out / "summary.md", datasets, grid)
    write_report_page(out / "report.html", datasets, grid)
