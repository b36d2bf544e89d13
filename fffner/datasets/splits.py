"""A data set's sentences, in memory and as the folder that ingest writes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fffner.errors import InputError
from fffner.records import Record
from fffner.storage.files import read_json
from fffner.storage.tables import read_records, write_records

FORMAT_VERSION = 1
MANIFEST = "dataset.json"
Fold = tuple[int, int]  # Shots, and the fold's number.


@dataclass(slots=True)
class Splits:
    """`folds` holds the official folds. `notes` says what reading and splitting did to the input."""

    train: list[Record] = field(default_factory=list)
    dev: list[Record] = field(default_factory=list)
    test: list[Record] = field(default_factory=list)
    folds: dict[Fold, list[Record]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def tables(self) -> dict[str, list[Record]]:
        """Each split and fold by the name of its table: "train", "folds/5-0"."""
        folds = {f"folds/{fold_name(fold)}": self.folds[fold] for fold in sorted(self.folds)}
        return {"train": self.train, "dev": self.dev, "test": self.test, **folds}


def fold_name(fold: Fold) -> str:
    return f"{fold[0]}-{fold[1]}"


def labels_of(records: Iterable[Record]) -> list[str]:
    return sorted({entity.label for record in records for entity in record.entities})


def write_tables(folder: Path, splits: Splits) -> None:
    for name, records in splits.tables().items():
        write_records(folder / f"{name}.parquet", records)


def read_table(folder: Path, name: str) -> list[Record]:
    return list(read_records(folder / f"{name}.parquet"))


def read_manifest(folder: Path) -> dict[str, Any]:
    """The `dataset.json` of an ingested data set."""
    path = folder / MANIFEST
    try:
        manifest = read_json(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Run the ingest stage first.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Run the ingest stage again.") from error
    if not isinstance(manifest, dict) or manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} is not of format version {FORMAT_VERSION}. Run the ingest stage again.")
    return manifest
