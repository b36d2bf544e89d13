"""The function behind retraining's one job that the pipeline lacks: storing a version."""

import shutil
from pathlib import Path
from typing import Literal

from fffner.model.changes import Changes
from fffner.model.editing import edit_in_place
from fffner.model.folder import export_model
from fffner.storage.files import atomic_folder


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
