"""The HTML page of the report stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from fffner.errors import InputError
from fffner.evaluation.metrics import TypeScores
from fffner.reporting.analysis import Confusions, Mistakes, collect_mistakes, pool_confusions, pool_types
from fffner.reporting.assessment import ShownAssessment, show_assessment
from fffner.reporting.charts import folds_chart, loss_chart, preset_chart
from fffner.reporting.grid import LEVEL, Grid, compare_all
from fffner.reporting.rendering import write_page
from fffner.reporting.runs import DatasetResults, FinishedRun, System
from fffner.reporting.summary import notices
from fffner.storage.tables import read_records

_EXAMPLES_OF_A_KIND = 5
_ANALYSED_SYSTEMS = 80
_CHARTED_SYSTEMS = 30


@dataclass(frozen=True)
class _Analysis:
    """`mistakes` and `assessed` are the first fold's, and None if its records cannot be read."""

    types: dict[str, TypeScores]
    confusions: Confusions
    losses: Markup | None
    mistakes: dict[str, Mistakes] | None
    assessed: ShownAssessment | None


def write_report_page(path: Path, datasets: Sequence[DatasetResults], grid: Grid | None) -> None:
    systems = [system for dataset in datasets for system in dataset.systems]
    finished = [system for system in systems if system.runs]
    write_page(
        path,
        "report.html",
        title=grid.preset.title if grid else "Few-shot NER results",
        datasets=datasets,
        systems=systems,
        notices=notices(datasets),
        grid=grid,
        grid_chart=preset_chart(grid) if grid and grid.preset.x_label else None,
        charts={dataset.name: _overview(dataset) for dataset in datasets},
        comparisons={dataset.name: compare_all(dataset.systems) for dataset in datasets},
        analyses={system.key: _analyse(system) for system in finished[:_ANALYSED_SYSTEMS]},
        level=LEVEL,
        cap=_EXAMPLES_OF_A_KIND,
    )


def _overview(dataset: DatasetResults) -> Markup | None:
    finished = [system for system in dataset.systems if system.runs]
    return folds_chart(finished) if 0 < len(finished) <= _CHARTED_SYSTEMS else None


def _analyse(system: System) -> _Analysis:
    folds = [run.metrics for run in system.runs]
    first = system.runs[0]
    mistakes, assessed = _mistakes(first), None
    if first.assessment and mistakes is not None:
        assessed = show_assessment(first.assessment, list(read_records(first.files.scores / "gold.parquet")))
    return _Analysis(pool_types(folds), pool_confusions(folds), loss_chart(system), mistakes, assessed)


def _mistakes(run: FinishedRun) -> dict[str, Mistakes] | None:
    gold = read_records(run.files.scores / "gold.parquet")
    predicted = (record.entities for record in read_records(run.files.evaluation / "predictions.parquet"))
    try:
        return collect_mistakes(gold, predicted, _EXAMPLES_OF_A_KIND)
    except (InputError, ValueError):  # a ValueError says that the two files differ in length
        return None
