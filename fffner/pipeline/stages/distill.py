"""The distill stage: a student of one run's model, with the data set's training text as its unlabelled text."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fffner.datasets.folds import bare_text
from fffner.encoders.device import Device
from fffner.model.folder import load_model, save_model
from fffner.records import Record
from fffner.storage.files import remove
from fffner.storage.tables import read_records
from fffner.training import distillation


def distill(
    teacher: Path,
    data: Path,
    fold: Path,
    out: Path,
    checkpoints: Path,
    *,
    backbone: str | Path | None,
    settings: Mapping[str, Any],
    sentences: int | None,
    seed: int,
) -> None:
    """The student also learns from the annotations in `fold`, which the teacher was trained on."""
    student = distillation.distill(
        load_model(teacher, Device.choose()),
        list(read_records(fold / "train.parquet")),
        unlabelled_text(data),
        backbone=None if backbone is None else str(backbone),
        settings=settings,
        sentences=sentences,
        seed=seed,
        checkpoints=checkpoints,
    )
    save_model(student, out)
    remove(checkpoints)


def unlabelled_text(data: Path) -> Iterator[Record]:
    """The training split without its labels, and without its sentences that recur in the dev or test split."""
    held_out = (record for split in ("dev", "test") for record in read_records(data / f"{split}.parquet"))
    return bare_text(read_records(data / "train.parquet"), held_out)
