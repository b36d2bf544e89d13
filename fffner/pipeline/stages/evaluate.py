"""The evaluate stage: from scored spans to predictions and metrics, without scoring again."""

from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from fffner.errors import ConfigError, InputError
from fffner.evaluation.metrics import measure
from fffner.evaluation.scoring_info import SCORES_FILE, ScoringInfo
from fffner.model.decoding import resolve
from fffner.storage.files import atomic_folder, write_json
from fffner.storage.tables import read_records, write_records


def evaluate(scores: Path, out: Path, *, threshold: float | None = None, resamples: int = 1000, seed: int = 0) -> None:
    """Resolve the spans in the folder `scores`, and write `metrics.json` and `predictions.parquet` to `out`.

    A `threshold` of None takes the model's default.
    """
    scoring = ScoringInfo.read(scores / SCORES_FILE)
    threshold = scoring.threshold if threshold is None else threshold
    if not 0 <= threshold <= 1:
        raise ConfigError(f"The threshold must be from 0 to 1, not {threshold}.")

    gold = list(read_records(scores / "gold.parquet"))
    predicted, candidates = [], []
    for number, (record, scored) in enumerate(zip_longest(gold, read_records(scores / "spans.parquet")), 1):
        if record is None or scored is None or record.text != scored.text:
            raise InputError(f"gold.parquet and spans.parquet in {scores} differ at record {number}. Score again.")
        predicted.append(tuple(resolve(scored.entities, threshold)))
        # Candidate recall needs only the candidates at gold ranges, and all of them might not fit in memory.
        wanted = {(entity.start, entity.end) for entity in record.entities}
        candidates.append([span for span in scored.entities if (span.start, span.end) in wanted])

    metrics = measure(
        gold, predicted, candidates=candidates if scoring.proposes else None, resamples=resamples, seed=seed
    )
    predictions = (replace(record, entities=entities) for record, entities in zip(gold, predicted, strict=True))
    with atomic_folder(out) as folder:
        write_json(folder / "metrics.json", metrics.to_dict())
        write_records(folder / "predictions.parquet", predictions)
