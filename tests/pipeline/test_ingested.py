from dataclasses import replace

import pytest

from fffner.datasets.splits import DatasetInfo, Splits, fold_name, write_tables
from fffner.errors import InputError
from fffner.pipeline.data_stages import validate
from fffner.pipeline.validation import validate_dataset
from fffner.records import Entity, Record
from fffner.storage.files import read_json

TOM = Entity(2, 5, "PER", "Tom")


def sentence(number, *entities, words=None):
    return Record(f"🚚 Tom has box {number}", entities or (TOM,), words)


def store(folder, splits):
    for name, records in splits.tables().items():
        records[:] = [replace(r, source=f"{name}.jsonl", place=f"line {n}") for n, r in enumerate(records, 1)]
    write_tables(folder, splits)
    folds = [fold_name(fold) for fold in splits.folds]
    DatasetInfo(
        name="boxes",
        title="Boxes",
        credit="",
        labels=["PER"],
        label_names={"PER": "person"},
        counts={},
        official_folds=folds,
        model_labelled=False,
        notes=[],
    ).write(folder / "dataset.json")
    return folder


def assert_reports(messages, expected):
    for start, place in expected:
        assert any(message.startswith(start) and f"first at {place}" in message for message in messages), start


def test_clean_data_passes_and_gets_data_docs(tmp_path):
    train = [sentence(number, words=((0, 1), (2, 5))) for number in range(5)]
    data = store(tmp_path / "data", Splits(train, test=[sentence(9)]))
    validate(data, tmp_path / "out.json", tmp_path / "docs")
    assert read_json(tmp_path / "out.json") == {"format_version": 1, "success": True, "name": "boxes", "warnings": []}
    assert "entities" in (tmp_path / "docs" / "index.html").read_text("utf-8")


def test_faults_name_their_file_and_line(tmp_path):
    train = [
        sentence(1),
        sentence(2, Entity(2, 99, "PER", "Tom has box 2")),
        sentence(3, Entity(2, 5, "PER", "Tim")),
        sentence(4, Entity(2, 5, " ", "Tom")),
        sentence(5, Entity(-1, 5, "PER", "Tom")),
        sentence(6, Entity(5, 5, "PER", "")),
        sentence(7, words=((0, 1), (6, 9))),
    ]
    test = [sentence(8, words=((0, 5), (2, 5))), sentence(9, words=((2, 5), (7, 7))), sentence(10, words=((2, 99),))]
    data = store(tmp_path / "data", Splits(train, test=test, folds={(5, 0): [Record("Nobody")]}))
    (tmp_path / "out.json").write_text("{}")
    with pytest.raises(InputError) as error:
        validate(data, tmp_path / "out.json", tmp_path / "docs")
    expected = [
        ("Entities that end after", "train.jsonl, line 2"),
        ("Entities whose text differs", "train.jsonl, line 3"),
        ("Entities with an empty label", "train.jsonl, line 4"),
        ("Entities that start before", "train.jsonl, line 5"),
        ("Entities that do not end after", "train.jsonl, line 6"),
        ("Entities that lie on none", "train.jsonl, line 7"),
        ("Words that start before", "test.jsonl, line 1"),
        ("Words that do not end after", "test.jsonl, line 2"),
        ("Words that end after", "test.jsonl, line 3"),
        ("Training splits and folds with no entity", "folds/5-0.jsonl"),
    ]
    assert_reports(str(error.value).splitlines(), expected)
    assert (tmp_path / "docs" / "index.html").is_file()
    assert not (tmp_path / "out.json").exists()


def test_an_empty_training_split_fails(tmp_path):
    with pytest.raises(InputError, match="Training splits and folds with no sentence"):
        validate_dataset(store(tmp_path / "data", Splits()), tmp_path / "docs")


def test_leakage_duplicates_and_rare_types_are_warnings(tmp_path):
    splits = Splits(
        train=[sentence(1), sentence(2), sentence(1), sentence(3, TOM, Entity(2, 9, "PER", "Tom has"))],
        dev=[sentence(4), sentence(3), Record(" "), Record(" ")],
        test=[sentence(2), sentence(5, Entity(10, 13, "THING", "box"))],
        folds={(5, 0): [sentence(1), sentence(2)], (5, 1): [sentence(1), sentence(1)]},
    )
    warnings = validate_dataset(store(tmp_path / "data", splits), tmp_path / "docs")
    expected = [
        ("Training sentences that are also in the test split: 1 of 4", "train.jsonl, line 2"),
        ("Training sentences that repeat an earlier one: 1 of 4", "train.jsonl, line 3"),
        ("Dev sentences that are also in the train split", "dev.jsonl, line 2"),
        ("Sentences of official folds that are also in the test split", "folds/5-0.jsonl, line 2"),
        ("Sentences of official folds that repeat an earlier one: 1 of 4", "folds/5-1.jsonl, line 2"),
        ("Entities that overlap", "train.jsonl, line 4"),
        ("Types with fewer than 5", "train.jsonl, line 1 (PER)"),
        ("Test types that never occur in training: 1 of 2", "test.jsonl, line 2 (THING)"),
    ]
    assert_reports(warnings, expected)
    assert len(warnings) == len(expected)
