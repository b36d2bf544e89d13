"""The work of the stages that present results: evaluate and report."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from fffner.config.labels import Threshold, Thresholds
from fffner.decoding import resolve_by_type
from fffner.errors import InputError
from fffner.evaluation.metrics import measure
from fffner.evaluation.results import SCORES_FILE, ScoringInfo
from fffner.reporting.grid import lay_out
from fffner.reporting.pages import write_report_page
from fffner.reporting.runs import RunFiles, load
from fffner.reporting.summary import write_metrics, write_plots, write_summary
from fffner.storage.files import atomic_folder, write_json
from fffner.storage.tables import read_records, write_records

logger = logging.getLogger(__name__)


def evaluate(scores: Path, out: Path, *, threshold: Threshold = None, resamples: int = 1000) -> None:
    """Resolve the spans in the folder `scores`, and write `metrics.json` and `predictions.parquet` to `out`.

    A type that `threshold` does not cover takes the model's default. One that it names may belong to another data set.
    """
    scoring = ScoringInfo.read(scores / SCORES_FILE)
    given = Thresholds.of(threshold)
    general = scoring.threshold if given.general is None else given.general

    gold = list(read_records(scores / "gold.parquet"))
    predicted, candidates = [], []
    for number, (record, scored) in enumerate(zip_longest(gold, read_records(scores / "spans.parquet")), 1):
        if record is None or scored is None or record.text != scored.text:
            raise InputError(f"gold.parquet and spans.parquet in {scores} differ at record {number}. Score again.")
        thresholds = {span.label: given.by_type.get(span.label, general) for span in scored.entities}
        predicted.append(tuple(resolve_by_type(scored.entities, thresholds)))
        # Candidate recall needs only the candidates at gold ranges, and all of them might not fit in memory.
        wanted = {(entity.start, entity.end) for entity in record.entities}
        candidates.append([span for span in scored.entities if (span.start, span.end) in wanted])

    metrics = measure(gold, predicted, candidates=candidates if scoring.proposes else None, resamples=resamples)
    if absent := [label for label in given.by_type if label not in metrics.per_type]:
        logger.warning("evaluate.threshold names %s, which is not in the data behind %s.", ", ".join(absent), scores)
    predictions = (replace(record, entities=entities) for record, entities in zip(gold, predicted, strict=True))
    with atomic_folder(out) as folder:
        write_json(folder / "metrics.json", metrics.to_dict())
        write_records(folder / "predictions.parquet", predictions)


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
