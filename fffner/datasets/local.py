"""Reads a dataset from local files: its description, and which file belongs to which split."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from fffner.config.base import Settings, read_yaml
from fffner.datasets.splits import FoldKey, Splits
from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions, read
from fffner.formats.corrections import corrected, is_task
from fffner.records import Record

DESCRIPTION = "dataset.yaml"

_SPLIT_OF = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation", "testa"], "dev"),
    **dict.fromkeys(["test", "testing", "testb"], "test"),
}
_FOLD = re.compile(r"few_shot_(\d+)_(\d+)")
_NO_DATA = re.compile(r"\..*|__pycache__|__macosx|dataset\.yaml|(readme|licen[cs]e)(\..*)?|.*\.dvc", re.IGNORECASE)
# Files that come in pairs: the suffix of the one that is skipped, and of the one whose reader opens both.
_PAIRED_WITH = {".ner": ".words", ".txt": ".ann"}


class Description(Settings):
    """The optional `dataset.yaml` in a dataset's folder."""

    title: str = ""
    credit: str = ""
    model_labelled: bool = False
    label_names: dict[str, Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = {}  # noqa: RUF012


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    return Description.parse(read_yaml(path), str(path)) if path.is_file() else Description()


@dataclass(slots=True)
class FolderLayout:
    """The files of each split and each official fold. `others` belong to neither."""

    splits: dict[str, list[Path]] = field(default_factory=dict)
    folds: dict[FoldKey, list[Path]] = field(default_factory=dict)
    others: list[Path] = field(default_factory=list)


def find_layout(paths: Iterable[Path]) -> FolderLayout:
    """Sort a folder's files and sub-folders by their names.

    `train.jsonl` and `train/` name a split exactly. For a split that has no such file, names such as
    `en-train.conll`, `eng.train` and `train-00001.parquet` count.
    """
    present = {path for path in paths if not _NO_DATA.fullmatch(path.name)}
    entries = sorted(path for path in present if not _is_second_of_pair(path, present))
    named_exactly = {_SPLIT_OF[_stem(path)] for path in entries if _stem(path) in _SPLIT_OF}
    layout = FolderLayout()
    for path in entries:
        mentioned = {_SPLIT_OF[part] for part in re.split(r"[._\- ]", path.name.lower()) if part in _SPLIT_OF}
        if fold := _FOLD.fullmatch(_stem(path)):
            layout.folds.setdefault((int(fold[1]), int(fold[2])), []).append(path)
        elif _stem(path) in _SPLIT_OF:
            layout.splits.setdefault(_SPLIT_OF[_stem(path)], []).append(path)
        elif len(mentioned) == 1 and not mentioned & named_exactly:
            layout.splits.setdefault(mentioned.pop(), []).append(path)
        else:
            layout.others.append(path)
    return layout


def _stem(path: Path) -> str:
    return path.name.lower().partition(".")[0]


def _is_second_of_pair(path: Path, present: set[Path]) -> bool:
    return path.suffix in _PAIRED_WITH and path.with_suffix(_PAIRED_WITH[path.suffix]) in present


def read_local(path: Path, tag_names: Sequence[str] | None = None) -> Splits:
    """Read a folder of splits. One file, or a folder of exports, becomes the training split."""
    if not path.exists():
        raise InputError(f"The data set {path} does not exist.")
    layout = FolderLayout(others=[path])
    if path.is_dir():
        try:
            layout = find_layout(path.iterdir())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if "train" in layout.splits:
        return _read_own(layout, tag_names)
    if layout.folds or any(entry.stem.lower() in layout.splits for found in layout.splits.values() for entry in found):
        raise InputError(f"{path} has splits or folds but no training split. Expected a file or folder named train.")
    if not layout.others:
        raise InputError(f"{path} holds no training data. Expected annotation files, or a file or folder named train.")
    return _read_own(FolderLayout({"train": [path]}), tag_names)


def read_layout(layout: FolderLayout) -> Splits:
    """Read a benchmark's files. The paper's protocol draws sentences, so document ids are dropped."""
    splits = _read_files(layout, ReadOptions())
    for records in splits.tables().values():
        records[:] = [replace(record, meta={}) if record.meta else record for record in records]
    return splits


def _read_own(layout: FolderLayout, tag_names: Sequence[str] | None) -> Splits:
    """Read a user's files. A corrected annotation task replaces its record, whichever file holds the task."""
    options, notes = ReadOptions(tag_names=None if tag_names is None else tuple(tag_names)), Notes()
    beside = {path: tasks for path in layout.others if (tasks := _tasks_in(path, options))}
    splits = _read_files(replace(layout, others=[path for path in layout.others if path not in beside]), options)
    tables = list(splits.tables().values())
    outcomes = iter(list(corrected(list(chain(*tables, *beside.values())), notes)))
    for records in tables:
        records[:] = filter(None, list(islice(outcomes, len(records))))
    if beside:
        notes.warn(f"Only the corrections of the splits' records were read from {_names(list(beside))}.")
    splits.notes[:0] = notes.messages()
    return splits


def _tasks_in(path: Path, options: ReadOptions) -> list[Record]:
    """The annotation tasks in a file beside the splits. The file can be of any kind, so errors are ignored."""
    try:
        return list(filter(is_task, read(path, options)))
    except InputError:
        return []


def _read_files(layout: FolderLayout, options: ReadOptions) -> Splits:
    notes = Notes()

    def read_all(paths: Sequence[Path]) -> list[Record]:
        return [record for path in paths for record in read(path, options, notes)]

    train, dev, test = (read_all(layout.splits.get(name, [])) for name in ("train", "dev", "test"))
    folds = {fold: read_all(paths) for fold, paths in sorted(layout.folds.items())}
    splits = Splits(train, dev, test, folds, notes.messages())
    for name, paths in layout.splits.items():
        if len(paths) > 1:
            splits.notes.append(f"The {name} split joins {_names(paths)}.")
    if layout.others:
        splits.notes.append(f"Not read, as no part of a split or fold: {_names(layout.others)}.")
    return splits


def _names(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    return ", ".join(path.name for path in paths[:5]) + more
