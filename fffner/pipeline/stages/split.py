"""The split stage: the sentences that one run trains on."""

import logging
import shutil
from pathlib import Path
from typing import Literal

from fffner.datasets.folds import FOLD_FILE, UNLABELLED_FILE, FoldInfo, draw_fold
from fffner.datasets.splits import DATASET_FILE, DatasetInfo, fold_name, labels_of, read_table, readable_name
from fffner.errors import ConfigError, InputError
from fffner.pipeline.data_suites import duplicates, leakage, scarce_types
from fffner.storage.files import atomic_folder
from fffner.storage.tables import write_records

logger = logging.getLogger(__name__)


def split(data: Path, out: Path, *, shots: int | Literal["full"], fold: int, seed: int = 0) -> None:
    """Write `train.parquet` and `fold.json` into the folder `out`, from the ingested data set `data`.

    The sentences are the official fold where one exists, else a fold drawn with `seed`, or the full training split.
    The data set's unlabelled text, if it has any, comes along.
    """
    if shots != "full" and (not isinstance(shots, int) or shots < 1):
        raise ConfigError(f"shots must be a whole number from 1, or 'full'; found {shots!r}.")
    if fold < 0:
        raise ConfigError(f"Folds are numbered from 0; found {fold}.")
    dataset = DatasetInfo.read(data / DATASET_FILE)

    official = False
    warnings: list[str] = []
    if shots == "full":
        records = read_table(data, "train")
    elif official := fold_name((shots, fold)) in dataset.official_folds:
        records = read_table(data, f"folds/{fold_name((shots, fold))}")
    else:
        train = read_table(data, "train")
        records = draw_fold(train, shots=shots, fold=fold, seed=seed)
        warnings += scarce_types(train, shots)
    labels = labels_of(records)
    if not labels:
        raise InputError(f"{dataset.name}: the training sentences hold no entity, so there is nothing to learn.")
    warnings += duplicates(records)
    warnings += leakage(records, read_table(data, "test"))

    info = FoldInfo(
        shots=shots,
        fold=fold,
        official=official,
        sentences=len(records),
        label_names={label: dataset.label_names.get(label) or readable_name(label) for label in labels},
        warnings=warnings,
    )
    with atomic_folder(out) as folder:
        write_records(folder / "train.parquet", records)
        info.write(folder / FOLD_FILE)
        if (data / UNLABELLED_FILE).exists():
            shutil.copyfile(data / UNLABELLED_FILE, folder / UNLABELLED_FILE)
    for warning in warnings:
        logger.warning("%s: %s", dataset.name, warning)
