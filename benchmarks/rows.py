"""The rows of docs/results.md: what each one runs, and where its runs are stored."""

import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fffner.datasets.paper import BERT

STORED = Path(__file__).parent / "results" / "accuracy"
FORMAT_VERSION = 1
_SOURCE = ("fffner", "flows", "tasks", "params.yaml", "constraints.txt")

ABLATIONS = ("fff-not-mask", "fff-no-brackets", "fff-together")


@dataclass(frozen=True)
class Row:
    """`changes` are to params.yaml."""

    setting: str
    dataset: str
    folds: int
    method: str = "fff"
    backbone: str = "default"
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.setting}/{self.dataset}"

    def file(self, fold: int, folder: Path = STORED) -> Path:
        return folder / self.setting / f"{self.dataset}-{fold}.json"


@dataclass(frozen=True)
class DocumentRow(Row):
    """A row that documents.py runs. It trains on `shots` documents, and scores every `step`-th of the test split."""

    shots: int = 10
    variant: str = ""
    step: int = 1


def clean_commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()

    if changed := git("status", "--porcelain", "--", *_SOURCE):
        sys.exit(f"A result names the commit that gave it. Commit these changes first:\n{changed}")
    return git("rev-parse", "HEAD")


def _with_text(dataset: str) -> dict[str, Any]:
    return {"data": {"unlabelled": {dataset: "train"}}}


_NEWS_AND_TWEETS = ("conll2003", "wnut17")
_FOLDS = {"conll2003": 10, "wnut17": 10, "mit_restaurant": 3, "mit_movie": 3, "wikigold": 3, "snips": 1, "atis": 1}
ROWS = (
    *(Row("default", dataset, folds) for dataset, folds in _FOLDS.items()),
    *(Row("probe", dataset, folds, method="probe") for dataset, folds in _FOLDS.items()),
    # A backbone that is named gets no second encoder.
    *(Row("bert", dataset, _FOLDS[dataset], backbone=BERT) for dataset in _NEWS_AND_TWEETS),
    *(Row("probe-bert", dataset, _FOLDS[dataset], "probe", BERT) for dataset in _NEWS_AND_TWEETS),
    *(
        Row(setting, dataset, min(3, folds), method, changes=_with_text(dataset))
        for setting, method in (("unlabelled", "fff"), ("probe-unlabelled", "probe"))
        for dataset, folds in _FOLDS.items()
    ),
    # Naming the default backbone gives this run a different folder from the fast recipe's.
    Row("paper", "mit_restaurant", 1, backbone=BERT, changes={"methods": {"fff": {"recipe": "paper"}}}),
    *(
        Row(method, "mit_restaurant", 1, method, BERT, changes={"methods": {method: {"recipe": "paper"}}})
        for method in ABLATIONS
    ),
)
NOT_RUN = ("ontonotes", "i2b2", "multiwoz")

# The number of folds, and the step of the test sample.
DOCUMENT_SETS = {"ncbi_disease": (5, 1), "skillspan": (3, 4), "tasteset": (5, 1)}
# With 10 documents: each sentence read alone; only first mentions annotated; and those with propose.label_repeats off.
_DOCUMENT_SETTINGS = [(5, ""), (10, ""), (20, ""), (10, "sentences"), (10, "hurried"), (10, "hurried-kept")]
DOCUMENT_ROWS = tuple(
    DocumentRow(f"documents-{shots}-{kind}".rstrip("-"), dataset, folds, "probe", shots=shots, variant=kind, step=step)
    for dataset, (folds, step) in DOCUMENT_SETS.items()
    for shots, kind in _DOCUMENT_SETTINGS
)
