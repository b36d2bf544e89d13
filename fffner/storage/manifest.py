"""The shape of a model folder's `manifest.json`. Reports read it too, without loading the model."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from fffner.storage.model_files import GRAPHS
from fffner.storage.model_files import MANIFEST as MANIFEST

FORMAT_VERSION = 2
# The `method` of a model that has rules and no network.
RULES_ALONE = "rules"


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
    """The default of each field that format 1 lacks is what a model of that format does."""

    format_version: int = FORMAT_VERSION
    method: str
    backbone: str
    # The backbone's commit on the hub. A local folder has none.
    backbone_revision: str | None = None
    # The types that the weights were trained for.
    labels: list[str]
    label_names: dict[str, str]
    # Their keys depend on the method, whose settings class checks them.
    settings: dict[str, Any]
    extra_inputs: list[str]
    training: Training
    versions: dict[str, str]
    # The precision of the folder's ONNX graphs, if it has any.
    exported: Literal["int8", "float32"] | None = None
    # Whether the graphs stand in for the networks' weights, as in a folder from `fffner export -o`.
    graphs_only: bool = False
    # SHA-256 of each file that prediction reads.
    files: dict[str, str] = {}
    # The present name of each of `labels` that has been renamed since training. None stands for a dropped type.
    relabelled: dict[str, str | None] = {}
    # The same for every earlier name, from before training too, so that annotations which use one can follow.
    former_names: dict[str, str | None] = {}
    # By present name. A type without one has its method's.
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    # The number of rules of each type.
    rules: dict[str, int] = {}
    # How it splits text into words and sentences. `Splitting` checks the keys.
    splitting: dict[str, Any] = {}

    @property
    def graph_files(self) -> dict[str, str]:
        """Those of `files` that an export has added."""
        return {name: digest for name, digest in self.files.items() if name.startswith(f"{GRAPHS}/")}

    @property
    def learned_labels(self) -> list[str]:
        """The types that the network finds, under their present names."""
        return sorted({name for label in self.labels if (name := self.relabelled.get(label, label)) is not None})

    @property
    def found_labels(self) -> list[str]:
        """The types that the network or the rules find."""
        return sorted({*self.learned_labels, *self.rules})
