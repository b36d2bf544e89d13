"""The JSON files that describe an ingested data set, and the outcome of validating it."""

from typing import ClassVar

from fffner.storage.documents import Document

DATASET_FILE = "dataset.json"


class DatasetInfo(Document):
    """`dataset.json`. `counts` has each split's sentences, and `notes` what reading and splitting did to the input."""

    remedy: ClassVar[str] = "Run the ingest stage first."

    name: str
    title: str
    credit: str
    labels: list[str]
    label_names: dict[str, str]
    counts: dict[str, int]
    official_folds: list[str]
    model_labelled: bool
    notes: list[str]


class ValidationResult(Document):
    """What the validate stage writes for a data set that passed. One that failed gets no file."""

    remedy: ClassVar[str] = "Run the validate stage again."

    success: bool = True
    name: str
    warnings: list[str]
