"""A data set's sentences, in memory and as the folder that ingest writes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fffner.records import Record
from fffner.storage.tables import read_records, write_records

FoldKey = tuple[int, int]  # Shots, and the fold's number.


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
