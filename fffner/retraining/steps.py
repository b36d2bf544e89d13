"""The functions behind retraining's jobs that the pipeline lacks: storing a version, and scoring one."""

import shutil
from pathlib import Path
from typing import Literal

from fffner.api import load
from fffner.evaluation import measure
from fffner.model.folder import export_model
from fffner.retraining.scores import VersionScores
from fffner.storage.files import atomic_folder, write_json
from fffner.storage.tables import read_records


def store(model: Path, train: Path, held_out: Path, out: Path, export: Literal["int8", "float32"] | None) -> None:
    with atomic_folder(out) as folder:
        shutil.copytree(model, folder / "model")
        if export:
            export_model(folder / "model", export)
        shutil.copyfile(train, folder / "train.parquet")
        shutil.copyfile(held_out, folder / "held-out.parquet")


def score(model: Path, gold: Path, out: Path) -> None:
    records = list(read_records(gold))
    metrics = measure(records, [record.entities for record in load(model).predict_many(records)], resamples=1)
    per_type = {label: scores.f1 for label, scores in metrics.per_type.items()}
    scores = VersionScores(precision=metrics.precision, recall=metrics.recall, f1=metrics.f1, per_type=per_type)
    write_json(out, scores.model_dump())
