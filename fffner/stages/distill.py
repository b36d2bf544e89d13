"""The distill stage: a student of one run's model, with the data set's training text as its unlabelled text."""

from pathlib import Path

from fffner import distillation
from fffner.config.params import DistillParams
from fffner.files import remove
from fffner.model_folder import load_model, save_model
from fffner.modeling.device import Device
from fffner.tables import read_records


def distill(
    teacher: Path, data: Path, out: Path, checkpoints: Path, *, backbone: str | None, params: DistillParams, seed: int
) -> None:
    """The training split's labels are not read. Its sentences that recur in the dev or test split are left out."""
    method, _, gold = load_model(teacher, Device.choose())
    held_out = {record.text for split in ("dev", "test") for record in read_records(data / f"{split}.parquet")}
    unlabelled = (record for record in read_records(data / "train.parquet") if record.text not in held_out)
    student = distillation.distill(
        method,
        gold,
        unlabelled,
        backbone=backbone,
        settings={"sample": params.sample, "train": params.train},
        sentences=params.sentences,
        seed=seed,
        checkpoints=checkpoints,
    )
    save_model(student, out)
    remove(checkpoints)
