"""The rows of docs/results.md: what each one runs, and where its runs are stored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fffner.paper.presets import BERT

STORED = Path(__file__).parent / "results" / "accuracy"
FORMAT_VERSION = 1

ABLATIONS = ("fff-not-mask", "fff-no-brackets", "fff-together")

_ROBERTA = "FacebookAI/roberta-base"
_SELF_TRAINING = {
    "distill": {
        "sentences": 2000,
        "sample": {"epochs": 2},
        "train": {"learning_rate": 1e-4, "freeze_layers": 6, "freeze_embeddings": True},
    }
}


@dataclass(frozen=True)
class Row:
    """`changes` are to params.yaml. With a `student` backbone, the row scores the student of the default model."""

    setting: str
    dataset: str
    folds: int
    method: str = "fff"
    backbone: str = "default"
    student: str = ""
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.setting}/{self.dataset}"

    def file(self, fold: int, folder: Path = STORED) -> Path:
        return folder / self.setting / f"{self.dataset}-{fold}.json"


_FOLDS = {"conll2003": 10, "wnut17": 10, "mit_restaurant": 3, "mit_movie": 3, "wikigold": 3, "snips": 1, "atis": 1}
ROWS = (
    *(Row("default", dataset, folds) for dataset, folds in _FOLDS.items()),
    *(Row("probe", dataset, folds, method="probe") for dataset, folds in _FOLDS.items()),
    # A backbone that is named gets no second encoder.
    *(
        Row("probe-bert", dataset, _FOLDS[dataset], method="probe", backbone=BERT)
        for dataset in ("conll2003", "wnut17")
    ),
    Row("unlabelled", "conll2003", 3, student=_ROBERTA, changes=_SELF_TRAINING),
    Row("unlabelled", "wnut17", 3, student=_ROBERTA, changes=_SELF_TRAINING),
    # Naming the default backbone gives this run a different folder from the fast recipe's.
    Row("paper", "mit_restaurant", 1, backbone=BERT, changes={"methods": {"fff": {"recipe": "paper"}}}),
    *(
        Row(method, "mit_restaurant", 1, method, BERT, changes={"methods": {method: {"recipe": "paper"}}})
        for method in ABLATIONS
    ),
)
NOT_RUN = ("ontonotes", "i2b2", "multiwoz")
