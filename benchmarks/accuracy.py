"""Runs rows of docs/results.md, and stores each run's scores, settings and commit.

The folds, samples and scores are those of `fffner benchmark`. This program runs in one process, so that the frozen
encoders read a test sentence once for all rows. A run that is stored is not repeated.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatch
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from rows import FORMAT_VERSION, ROWS, STORED, Row
from variants import FITTINGS, first_mentions

from fffner.datasets.folds import FOLD_FILE, UNLABELLED_FILE, FoldInfo, rotating_sample
from fffner.encoders.word_vectors import remembering_vectors
from fffner.evaluation.metrics import measure
from fffner.model.model import Model
from fffner.pipeline.data_stages import ingest, split
from fffner.records import Record
from fffner.storage.files import write_json
from fffner.storage.tables import read_records
from fffner.training.fitting import Fitting, make_context

_SOURCE = ("fffner", "benchmarks/*.py", "constraints.txt")
_TRAINING = ("seed", "steps", "hardware", "f1_on_training_text")
_SCORES = ("f1", "f1_interval", "precision", "recall", "gold", "predicted", "correct", "records")


def score_bins(gold: Sequence[Record], predicted: Sequence[Record]) -> list[tuple[int, float, int]]:
    """For each tenth of the range of scores: the entities predicted, the sum of their scores, and the correct ones."""
    bins: list[list[tuple[float, bool]]] = [[] for _ in range(10)]
    for record, found in zip(gold, predicted, strict=True):
        right = {(entity.start, entity.end, entity.label) for entity in record.entities}
        for e in found.entities:
            bins[min(9, int(10 * e.score))].append((e.score, (e.start, e.end, e.label) in right))
    return [(len(own), round(sum(s for s, _ in own), 2), sum(is_right for _, is_right in own)) for own in bins]


@contextmanager
def without_cache() -> Iterator[None]:
    """For the rows that compare times of training: the encoders read every sentence anew."""
    with patch.dict(os.environ, FFFNER_CACHE="none"), remembering_vectors({}):
        yield


def train(row: Row, fold: int, data: Path) -> tuple[Model, FoldInfo]:
    folder = data.with_name("fold")
    split(data, folder, shots="full" if row.sentences else row.shots, fold=fold)
    info, records = FoldInfo.read(folder / FOLD_FILE), list(read_records(folder / "train.parquet"))
    if row.sentences:
        records = random.Random(fold).sample(records, len(records))[: row.sentences]
    if row.variant == "hurried":
        records = list(map(first_mentions, records))
    context = make_context(
        row.method, row.backbone, row.settings, info.label_names, records=records, benchmark=row.dataset
    )
    unlabelled = read_records(data / UNLABELLED_FILE) if row.variant == "unlabelled" else None
    fitting = FITTINGS.get(row.variant, Fitting)(context, records, keeps="nothing")
    return fitting.run(None, unlabelled), info.model_copy(update={"sentences": len(records)})


def run(row: Row, fold: int, data: Path, table: str) -> tuple[Model, dict[str, Any]]:
    """Figures and settings alone: the benchmark's text stays out of the project. Seconds are the processor's."""
    test = list(read_records(data / f"{table}.parquet"))
    test = test[:: row.step] if row.step else [test[index] for index in rotating_sample(len(test), fold)]
    started = time.process_time()
    with without_cache() if row.sentences else nullcontext():
        model, info = train(row, fold, data)
    trained = time.process_time()
    predicted = list(model.predict_many(test))
    metrics, manifest = measure(test, [record.entities for record in predicted]), model.manifest.model_dump(mode="json")
    return model, {
        "fold": {"number": fold, "official": info.official, "sentences": info.sentences},
        "model": {key: manifest[key] for key in ("method", "backbone", "settings", "extra_inputs")},
        "training": {key: manifest["training"][key] for key in _TRAINING} | {"seconds": round(trained - started, 1)},
        "scoring": {"threshold": model.default_threshold, "seconds": round(time.process_time() - trained, 1)},
        "scores": {key: getattr(metrics, key) for key in _SCORES} | {"bins": score_bins(test, predicted)},
    }


def clean_commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()

    if changed := git("status", "--porcelain", "--", *_SOURCE):
        sys.exit(f"A result names the commit that gave it. Commit these changes first:\n{changed}")
    return git("rev-parse", "HEAD")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", default=["*"], metavar="ROW", help="such as default/wnut17, or 'probe/*'")
    parser.add_argument("--folds", nargs="+", type=int, help="default: all of a row's")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--benchmark-folder", type=Path, help="local copies of the benchmark sets")
    parser.add_argument("--output", type=Path, default=STORED)
    options = parser.parse_args()
    if options.split != "test" and options.output == STORED:
        parser.error("the stored runs are on the test split, so name another --output")
    if unknown := [pattern for pattern in options.rows if not any(fnmatch(row.name, pattern) for row in ROWS)]:
        parser.error(f"no row of rows.py is named {unknown[0]}")
    commit = clean_commit()
    missing = [
        (row, fold)
        for row in sorted(ROWS, key=lambda row: row.dataset)
        if any(fnmatch(row.name, pattern) for pattern in options.rows)
        for fold in range(row.folds)
        if fold in (options.folds or [fold]) and not row.file(fold, options.output).exists()
    ]
    for dataset, runs in groupby(missing, lambda pair: pair[0].dataset):
        with TemporaryDirectory() as folder, remembering_vectors():
            data = Path(folder, "data")
            ingest(dataset, data, benchmark_folder=options.benchmark_folder, unlabelled="train")
            for row, fold in runs:
                _model, result = run(row, fold, data, options.split)  # The model keeps the encoders loaded.
                write_json(
                    row.file(fold, options.output), {"format_version": FORMAT_VERSION, "commit": commit} | result
                )
                print(f"{row.name}, fold {fold}: F1 {result['scores']['f1']:.1f}", flush=True)


if __name__ == "__main__":
    main()
