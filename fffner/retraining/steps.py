"""The functions behind retraining's jobs that the pipeline lacks: storing a version, and scoring one."""

import shutil
from pathlib import Path
from typing import Literal

from fffner.backbones.device import Device
from fffner.config.relabelling import Relabelling
from fffner.datasets.splits import labels_of
from fffner.model.changes import Changes
from fffner.model.editing import edit_in_place
from fffner.model.evaluating import held_out_metrics
from fffner.model.folder import export_model, load_model
from fffner.retraining.scores import VersionScores
from fffner.storage.files import atomic_folder, write_json
from fffner.storage.tables import read_records


def store(
    model: Path, train: Path, held_out: Path, out: Path, changes: Changes, export: Literal["int8", "float32"] | None
) -> None:
    with atomic_folder(out) as folder:
        shutil.copytree(model, folder / "model")
        if changes.affect_predictions or changes.before_training:
            edit_in_place(folder / "model", changes)
        if export:
            export_model(folder / "model", export)
        shutil.copyfile(train, folder / "train.parquet")
        shutil.copyfile(held_out, folder / "held-out.parquet")


def score(model: Path, gold: Path, out: Path, relabelling: Relabelling) -> None:
    """`relabelling` took the inbox's types to those of `gold`. An older model may have been made with another."""
    loaded = load_model(model, Device.choose())
    its_own = Relabelling(loaded.manifest.former_names)
    changed = sorted({*its_own.changes, *relabelling.changes})
    names = {name: relabelling.name(label) for label in changed if (name := its_own.name(label)) is not None}
    records = list(read_records(gold))
    metrics = held_out_metrics(loaded, records, Relabelling(names).keeping(labels_of(records)))
    per_type = {label: scores.f1 for label, scores in metrics.per_type.items()}
    scores = VersionScores(precision=metrics.precision, recall=metrics.recall, f1=metrics.f1, per_type=per_type)
    write_json(out, scores.model_dump())
