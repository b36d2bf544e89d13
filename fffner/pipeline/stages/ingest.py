"""The ingest stage: a benchmark set or the user's files, to Parquet."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fffner.config.base import unknown
from fffner.datasets.benchmarks import BENCHMARKS, read_benchmark
from fffner.datasets.folds import UNLABELLED_FILE, hold_out, unlabelled_choice
from fffner.datasets.local import DESCRIPTION, Description, read_description, read_local
from fffner.datasets.splits import DATASET_FILE, DatasetInfo, Splits, fold_name, labels_of, readable_name, write_tables
from fffner.errors import ConfigError
from fffner.formats.reading import read_texts
from fffner.storage.files import atomic_folder
from fffner.storage.tables import write_records

logger = logging.getLogger(__name__)


def ingest(
    name: str,
    out: Path,
    *,
    path: Path | None = None,
    benchmark_folder: Path | None = None,
    tag_names: Sequence[str] | None = None,
    holds_out: bool = True,
    seed: int = 0,
    unlabelled: Path | Literal["train"] | None = None,
) -> None:
    """Write the folder `out`: the three splits, the official folds and `dataset.json`.

    `name` is a benchmark set, or names the custom set at `path`. `tag_names` gives a custom set's integer tags their
    meaning. With `holds_out`, `seed` chooses sentences for a custom set's test or dev split, where one is missing.
    `unlabelled` is text for the methods to learn from too; a random choice of its records is written.
    """
    if name in BENCHMARKS:
        if tag_names is not None:
            raise ConfigError(f"data.tag_names is for custom data sets, and '{name}' is a benchmark set.")
        description = Description(title=BENCHMARKS[name].title, credit=BENCHMARKS[name].credit)
        splits = read_benchmark(name, path, benchmark_folder)
    elif path is None:
        raise ConfigError(f"{unknown('data set', name, BENCHMARKS)} A set of your own needs its path in data.custom.")
    else:
        description = read_description(path)
        splits = read_local(path, tag_names)
        _check_label_names(description, splits, path)
    if holds_out or name in BENCHMARKS:
        hold_out(splits, seed, by_document=name not in BENCHMARKS)
    elif not splits.test:
        splits.notes.append("No test split was given, and data.hold_out is false: the scores are cross-validated.")

    labels = labels_of(splits.train)
    counts = {"train": len(splits.train), "dev": len(splits.dev), "test": len(splits.test)}
    info = DatasetInfo(
        name=name,
        title=description.title or name,
        credit=description.credit,
        labels=labels,
        label_names={label: description.label_names.get(label) or readable_name(label) for label in labels},
        counts=counts,
        official_folds=[fold_name(fold) for fold in sorted(splits.folds)],
        model_labelled=description.model_labelled,
        notes=splits.notes,
    )
    with atomic_folder(out) as folder:
        write_tables(folder, splits)
        info.write(folder / DATASET_FILE)
        if unlabelled:
            texts = splits.train if unlabelled == "train" else read_texts(unlabelled)
            write_records(folder / UNLABELLED_FILE, unlabelled_choice(texts, [*splits.dev, *splits.test], seed))
    for note in splits.notes:
        logger.info("%s: %s", name, note)
    logger.info("%s: %d train, %d dev and %d test sentences, %d types.", name, *counts.values(), len(labels))


def _check_label_names(description: Description, splits: Splits, path: Path) -> None:
    labels = labels_of([*splits.train, *splits.dev, *splits.test])
    for label in description.label_names:
        if label not in labels:
            raise ConfigError(f"{path / DESCRIPTION}: in 'label_names': {unknown('type', label, labels)}")
