"""The score stage: every candidate span of a split with its score, so that a threshold can change for free."""

import time
from pathlib import Path

from fffner.backbones.device import Device
from fffner.datasets.folds import rotating_sample
from fffner.errors import ConfigError
from fffner.evaluation.scoring_info import SCORES_FILE, ScoredSample, ScoredSplit, ScoringInfo
from fffner.model.folder import load_model
from fffner.progress import counted
from fffner.storage.files import atomic_folder
from fffner.storage.tables import read_records, write_records
from fffner.text.words import words_of


def score(model: Path, data: Path, out: Path, *, fold: int, split: ScoredSplit, sample: ScoredSample) -> None:
    """Write `gold.parquet`, `spans.parquet` and `scores.json` into `out`. `fold` picks the rotating sample."""
    gold = list(read_records(data / f"{split}.parquet"))
    if not gold:
        raise ConfigError(f"The data set '{data.name}' has no {split} split. Change score.split, or add one.")
    if sample == "rotating":
        gold = [gold[index] for index in rotating_sample(len(gold), fold)]
    device = Device.choose()
    loaded = load_model(model, device)
    method = loaded.method
    with atomic_folder(out) as folder:
        write_records(folder / "gold.parquet", gold)
        started = time.monotonic()
        write_records(folder / "spans.parquet", counted("Scoring", loaded.candidates(gold), len(gold)))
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
