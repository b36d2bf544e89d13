"""Which files of a folder belong to which split or official fold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fffner.datasets.splits import FoldKey

_SPLIT_OF = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation", "testa"], "dev"),
    **dict.fromkeys(["test", "testing", "testb"], "test"),
}
_FOLD = re.compile(r"few_shot_(\d+)_(\d+)")
_NO_DATA = re.compile(r"\..*|__pycache__|__macosx|dataset\.yaml|(readme|licen[cs]e)(\..*)?|.*\.dvc", re.IGNORECASE)
# Files that come in pairs: the suffix of the one that is skipped, and of the one whose reader opens both.
_PAIRED_WITH = {".ner": ".words", ".txt": ".ann"}


@dataclass(slots=True)
class FolderLayout:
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
