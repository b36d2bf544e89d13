"""A dataset's splits and types, in memory and as the folder that ingest writes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import regex

from fffner.records import Record
from fffner.storage.documents import Document
from fffner.storage.tables import read_records, write_records

DATASET_FILE = "dataset.json"

FoldKey = tuple[int, int]  # Shots, and the fold's number.

_WORD = regex.compile(r"\p{Lu}+(?=\p{Lu}\p{Ll})|\p{Lu}*[\p{Ll}\p{Lo}\p{Lm}\p{M}]+|[\p{Lu}\p{M}]+|\p{N}+")
_ABBREVIATIONS = {
    "per": "person",
    "pers": "person",
    "loc": "location",
    "org": "organization",
    "misc": "miscellaneous",
    "gpe": "country city state",
    "fac": "facility",
    "norp": "nationality religion politics",
    "fromloc": "from location",
    "toloc": "to location",
    "stoploc": "stop location",
    "idnum": "id number",
    "medicalrecord": "medical record",
}
# These are abbreviations only as a whole label, and ordinary words in a longer one: "price_per_unit".
_ALONE = {"per"}


@dataclass(slots=True)
class Splits:
    """`folds` holds the official folds. `notes` says what reading and splitting did to the input."""

    train: list[Record] = field(default_factory=list)
    dev: list[Record] = field(default_factory=list)
    test: list[Record] = field(default_factory=list)
    folds: dict[FoldKey, list[Record]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def tables(self) -> dict[str, list[Record]]:
        """Each split and fold by the name of its table: "train", "folds/5-0"."""
        folds = {f"folds/{fold_name(fold)}": self.folds[fold] for fold in sorted(self.folds)}
        return {"train": self.train, "dev": self.dev, "test": self.test, **folds}


def fold_name(fold: FoldKey) -> str:
    return f"{fold[0]}-{fold[1]}"


def labels_of(records: Iterable[Record]) -> list[str]:
    return sorted({entity.label for record in records for entity in record.entities})


def write_tables(folder: Path, splits: Splits) -> None:
    for name, records in splits.tables().items():
        write_records(folder / f"{name}.parquet", records)


def read_table(folder: Path, name: str) -> list[Record]:
    return list(read_records(folder / f"{name}.parquet"))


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
    """What the validate stage writes for a dataset that passed. One that failed gets no file."""

    remedy: ClassVar[str] = "Run the validate stage again."

    success: bool = True
    name: str
    warnings: list[str]


def readable_name(label: str) -> str:
    """A type's name in lower-case words: "PER" is "person", and "Restaurant_Name" is "restaurant name"."""
    words = [word.lower() for word in _WORD.findall(label)]
    spelled = (word if word in _ALONE and len(words) > 1 else _ABBREVIATIONS.get(word, word) for word in words)
    return " ".join(spelled) or label.lower()
