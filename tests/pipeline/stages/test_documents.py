"""The JSON files that stages hand to each other."""

import json

import pytest

from fffner.datasets.folds import FoldInfo
from fffner.datasets.splits import DatasetInfo, ValidationResult
from fffner.errors import InputError
from fffner.evaluation.results import ScoringInfo
from fffner.storage.files import write_json

# Each file with the keys of format 1, in their order.
FORMAT_1 = {
    DatasetInfo: {
        "format_version": 1,
        "name": "boxes",
        "title": "Größe",
        "credit": "",
        "labels": ["PER"],
        "label_names": {"PER": "person"},
        "counts": {"train": 3, "dev": 0, "test": 1},
        "official_folds": ["5-0"],
        "model_labelled": False,
        "notes": [],
    },
    ValidationResult: {"format_version": 1, "success": True, "name": "boxes", "warnings": ["A warning."]},
    FoldInfo: {
        "format_version": 1,
        "shots": 5,
        "fold": 0,
        "official": True,
        "sentences": 3,
        "label_names": {"PER": "person"},
        "warnings": [],
    },
    ScoringInfo: {
        "format_version": 1,
        "threshold": 0.5,
        "proposes": True,
        "split": "test",
        "sample": "whole",
        "seconds": 0.2,
        "words": 4,
        "counts": {},
        "hardware": "2 CPU cores",
    },
}


@pytest.mark.parametrize("kind", FORMAT_1)
def test_format_1_is_read_and_written_byte_for_byte(tmp_path, kind):
    write_json(tmp_path / "old.json", FORMAT_1[kind])
    kind.read(tmp_path / "old.json").write(tmp_path / "new.json")
    assert (tmp_path / "new.json").read_bytes() == (tmp_path / "old.json").read_bytes()


def test_a_fold_of_retraining_has_only_its_label_names(tmp_path):
    write_json(tmp_path / "fold.json", {"format_version": 1, "label_names": {"PER": "person"}})
    assert FoldInfo.read(tmp_path / "fold.json").label_names == {"PER": "person"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is missing. Run the split stage again."),
        (b"{", "is damaged: Expecting"),
        (b"\xff", "is damaged"),
        (b"[" * 100_000, "is damaged"),
        (b"[]", "is damaged: it has no format_version. Run the split stage again."),
        (json.dumps({**FORMAT_1[FoldInfo], "sentences": "many"}).encode(), "is damaged: sentences: "),
        (b'{"format_version": 2}', "has format 2, and this fffner reads up to 1. Upgrade fffner."),
    ],
    ids=["missing", "cut short", "not text", "too deep", "no object", "wrong type", "newer"],
)
def test_an_unusable_file_is_named_with_its_remedy(tmp_path, content, message):
    path = tmp_path / "fold.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError) as error:
        FoldInfo.read(path)
    assert str(error.value).startswith(f"{path} {message}")
