"""The evaluate stage: from scored spans to predictions and metrics, without scoring again."""

import logging
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from fffner.config.thresholds import Threshold, Thresholds
from fffner.decoding import resolve_by_type
from fffner.errors import InputError
from fffner.evaluation.metrics import measure
from fffner.evaluation.results import SCORES_FILE, ScoringInfo
from fffner.storage.files import atomic_folder, write_json
from fffner.storage.tables import read_records, write_records

logger = logging.getLogger(__name__)


def evaluate(scores: Path, out: Path, *, threshold: Threshold = None, resamples: int = 1000, seed: int = 0) -> None:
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

    metrics = measure(
        gold, predicted, candidates=candidates if scoring.proposes else None, resamples=resamples, seed=seed
    )
    if absent := [label for label in given.by_type if label not in metrics.per_type]:
        logger.warning("evaluate.threshold names %s, which is not in the data behind %s.", ", ".join(absent), scores)
    predictions = (replace(record, entities=entities) for record, entities in zip(gold, predicted, strict=True))
    with atomic_folder(out) as folder:
        write_json(folder / "metrics.json", metrics.to_dict())
        write_records(folder / "predictions.parquet", predictions)
