"""The distill stage: a student of one run's model, with the data set's training text as its unlabelled text."""

from collections.abc import Iterator
from pathlib import Path

from fffner.backbones.device import Device
from fffner.model.folder import load_model, save_model
from fffner.pipeline.params import DistillParams
from fffner.records import Record
from fffner.storage.files import remove
from fffner.storage.tables import read_records
from fffner.training import distillation


def distill(
    teacher: Path, data: Path, out: Path, checkpoints: Path, *, backbone: str | None, params: DistillParams, seed: int
) -> None:
    method, _, gold = load_model(teacher, Device.choose())
    student = distillation.distill(
        method,
        gold,
        unlabelled_text(data),
        backbone=backbone,
        settings=params.settings,
        sentences=params.sentences,
        seed=seed,
        checkpoints=checkpoints,
    )
    save_model(student, out)
    remove(checkpoints)


def unlabelled_text(data: Path) -> Iterator[Record]:
    """The training split without its labels, and without its sentences that recur in the dev or test split."""
    held_out = {record.text for split in ("dev", "test") for record in read_records(data / f"{split}.parquet")}
    return (Record(own.text, (), own.words) for own in read_records(data / "train.parquet") if own.text not in held_out)
