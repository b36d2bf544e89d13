"""The score stage: every candidate span of a split with its score, so that a threshold can change for free."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fffner.annotation.assessing import estimate_quality
from fffner.datasets.folds import rotating_sample
from fffner.encoders.device import Device
from fffner.errors import ConfigError
from fffner.evaluation.results import ASSESSMENT_FILE, SCORES_FILE, ScoredSample, ScoredSplit, ScoringInfo
from fffner.model.folder import load_model
from fffner.pipeline.stages.fitting import fold_fitting
from fffner.progress import counted
from fffner.records import Record
from fffner.storage.files import atomic_folder
from fffner.storage.tables import read_records, write_records
from fffner.text.words import words_of
from fffner.training.cross_validation import cross_validate
from fffner.training.fitting import Fitting


def score(
    model: Path,
    data: Path,
    out: Path,
    *,
    fold: int,
    split: ScoredSplit,
    sample: ScoredSample,
    training: Path | None = None,
    **options: Any,
) -> None:
    """Write `gold.parquet`, `spans.parquet` and `scores.json` into `out`. `fold` picks the rotating sample.

    Without a test split, the records of the fold `training` are cross-validated, and
    `assessment.json` is written too. `options` are those of `fold_fitting`.
    """
    gold = list(read_records(data / f"{split}.parquet"))
    if not gold and split != "test":
        raise ConfigError(f"The data set '{data.name}' has no {split} split. Change score.split, or add one.")
    if sample == "rotating":
        gold = [gold[index] for index in rotating_sample(len(gold), fold)]
    device = Device.choose()
    loaded = load_model(model, device)
    method = loaded.method
    with atomic_folder(out) as folder:
        started = time.monotonic()
        scored: Iterable[Record]
        if gold:
            scored = counted("Scoring", loaded.candidates(gold), len(gold))
        else:
            if training is None:
                raise ConfigError(
                    "A student cannot be cross-validated. Add a test split, or set data.hold_out to true."
                )
            fitting = fold_fitting(training, **options)
            gold, sample = list(fitting.records), "whole"
            scored = _cross_validated(fitting, folder)
        write_records(folder / "gold.parquet", gold)
        write_records(folder / "spans.parquet", scored)
        info = ScoringInfo(
            threshold=loaded.default_threshold,
            proposes=method is not None and method.judges_spans,
            split=split,
            sample=sample,
            seconds=round(time.monotonic() - started, 1),
            words=sum(len(words_of(record)) for record in gold),
            counts={} if method is None else dict(method.counts),
            hardware=device.describe(),
        )
        info.write(folder / SCORES_FILE)


def _cross_validated(fitting: Fitting, out: Path) -> list[Record]:
    """Each record's candidates from a model that did not see it. Writes their assessment."""
    validation = cross_validate(fitting.context, fitting.records)
    estimate_quality(fitting.context.method, fitting.records, validation).write(out / ASSESSMENT_FILE)
    return validation.rounds[-1].scored
