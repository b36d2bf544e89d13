"""The shape of a model folder's `manifest.json`. Reports read it too, without loading the model."""

from typing import Any, Literal

from pydantic import BaseModel

from fffner.storage.model_files import MANIFEST as MANIFEST

FORMAT_VERSION = 1


class HeldOutScores(BaseModel):
    precision: float
    recall: float
    f1: float
    records: int


class Training(BaseModel):
    """The facts of a training run. `losses` holds each epoch's mean."""

    data_fingerprint: str
    records: int
    entities: int
    seed: int
    steps: int
    seconds: float
    hardware: str
    losses: list[float]
    f1_on_training_text: float
    held_out: HeldOutScores | None = None


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str
    backbone: str
    # The backbone's commit on the hub. A local folder has none.
    backbone_revision: str | None = None
    labels: list[str]
    label_names: dict[str, str]
    # Their keys depend on the method, whose settings class checks them.
    settings: dict[str, Any]
    extra_inputs: list[str]
    training: Training
    versions: dict[str, str]
    # The precision of the folder's ONNX graphs, if it has any.
    exported: Literal["int8", "float32"] | None = None
    # SHA-256 of each file that prediction reads.
    files: dict[str, str] = {}
