"""Measures the probe on the three datasets of documents, and stores the runs as accuracy.py does.

The folds and scores are those of `fffner benchmark`. This program runs in one process, so that it can encode the test
split once for all folds. A stopped run resumes, and a finished one is not repeated.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rows import DOCUMENT_ROWS, FORMAT_VERSION, STORED, DocumentRow, clean_commit

from fffner.datasets.benchmarks import read_benchmark
from fffner.datasets.folds import draw_documents
from fffner.encoders.word_vectors import remembering_vectors
from fffner.evaluation.metrics import measure
from fffner.model.model import Model
from fffner.records import Record
from fffner.storage.files import write_json
from fffner.text.sentences import Sentence, training_sentences
from fffner.training.fitting import Fitting, make_context
from fffner.training.train import readable_names


class BySentence(Fitting):
    """Trains a model that reads each sentence alone, as those of format 2 do."""

    @cached_property
    def sentences(self) -> list[Sentence]:
        size, limit = self.context.pieces.size, self.context.piece_limit
        return [s for record in self.records for s in training_sentences(record, size, limit, self.splitting)]

    def run(self, *_: Any) -> Model:
        model = super().run()
        assert model.scorer
        scorer = self.method.load(replace(model.scorer.parts, by_document=False))
        return Model(scorer, model.manifest.model_copy(update={"by_document": False}))


def first_mentions(record: Record) -> Record:
    """The record as a hurried annotator leaves it."""
    firsts = {entity.text.lower(): entity for entity in reversed(record.entities)}
    return replace(record, entities=tuple(sorted(firsts.values())))


def run(row: DocumentRow, fold: int, train: Sequence[Record], test: Sequence[Record]) -> tuple[Model, dict[str, Any]]:
    records = draw_documents(train, shots=row.shots, fold=fold, seed=0)
    if row.variant.startswith("hurried"):
        records = list(map(first_mentions, records))
    settings = {"propose": {"label_repeats": row.variant != "hurried-kept"}}
    context = make_context("probe", None, settings, readable_names(records, {}), records=records)
    model = (BySentence if row.variant == "sentences" else Fitting)(context, records, keeps="nothing").run()
    metrics = measure(test, [record.entities for record in model.predict_many(test)])
    manifest = model.manifest.model_dump(mode="json")
    scores = ("f1", "f1_interval", "precision", "recall", "gold", "predicted", "correct", "records")
    return model, {
        "fold": {"number": fold, "official": False, "sentences": len(records)},
        "model": {key: manifest[key] for key in ("method", "backbone", "settings", "extra_inputs", "by_document")},
        "training": {key: manifest["training"][key] for key in ("seed", "steps", "hardware")},
        "scoring": {"threshold": model.default_threshold},
        "scores": {key: getattr(metrics, key) for key in scores},
    }


def main() -> None:
    rows = {row.name: row for row in DOCUMENT_ROWS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows), metavar="ROW", help=", ".join(rows))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--benchmark-folder", type=Path, help="local copies of the benchmark sets")
    parser.add_argument("--output", type=Path, default=STORED)
    options = parser.parse_args()
    if options.split != "test" and options.output == STORED:
        parser.error("the stored runs are on the test split, so name another --output")
    commit = clean_commit()
    for row in (rows[name] for name in options.rows):
        splits = read_benchmark(row.dataset, None, options.benchmark_folder)
        test = splits.tables()[options.split][:: row.step]
        axes = {"datasets": [row.dataset], "methods": [row.method], "backbones": [row.backbone], "shots": [row.shots]}
        for fold in (fold for fold in range(row.folds) if not row.file(fold, options.output).exists()):
            started = time.monotonic()
            with remembering_vectors():
                _model, result = run(row, fold, splits.train, test)  # The model keeps the encoders loaded.
            params = {"run": axes | {"folds": [fold]}, "score": {"split": options.split, "step": row.step}}
            head = {"format_version": FORMAT_VERSION, "commit": commit, "params": params}
            row.file(fold, options.output).parent.mkdir(parents=True, exist_ok=True)
            write_json(row.file(fold, options.output), head | result)
            print(f"{row.name}, fold {fold}: F1 {result['scores']['f1']:.1f} in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
