import json
from pathlib import Path

import pytest

from fffner.datasets.splits import DatasetInfo, read_table
from fffner.errors import ConfigError, InputError
from fffner.formats import read
from fffner.pipeline.data_stages import ingest
from fffner.storage.hashes import hash_path

SAMPLE = Path(__file__).parents[3] / "data" / "sample"


def write(path, numbers, label="PER"):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (
        json.dumps({"text": f"Tom has box {number}", "entities": [{"start": 0, "end": 3, "label": label}]})
        for number in numbers
    )
    path.write_text("\n".join(lines) + "\n")
    return path


def info_of(folder):
    return DatasetInfo.read(folder / "dataset.json")


def texts(folder, table):
    return [record.text for record in read_table(folder, table)]


@pytest.fixture
def source(tmp_path):
    return tmp_path / "boxes"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_the_sample_uses_only_its_split_files(out):
    ingest("sample", out, path=SAMPLE)
    info = info_of(out)
    assert info.counts == {"train": 150, "dev": 30, "test": 70}
    assert info.labels == ["COMPANY", "DATE", "GOODS", "LOCATION", "PERSON"]
    assert info.model_labelled is True
    assert info.notes == ["Not read, as no part of a split or fold: export.jsonl, notes.txt."]
    assert read_table(out, "test")[1].where == f"{SAMPLE / 'test.jsonl'}, line 2"


def test_the_sample_export_holds_training_sentences():
    export, train = (list(read(SAMPLE / name)) for name in ("export.jsonl", "train.jsonl"))
    assert export == train[:40]


@pytest.mark.parametrize(
    "names",
    [
        ("train.jsonl", "valid.jsonl", "test.jsonl"),
        ("Training/a.jsonl", "validation/a.jsonl", "test/a.jsonl"),
        ("en-train.jsonl", "en-dev.jsonl", "en-test.jsonl"),
    ],
)
def test_splits_are_found_by_name(source, out, names):
    for name, numbers in zip(names, [range(3), range(3, 5), [5]], strict=True):
        write(source / name, numbers)
    ingest("boxes", out, path=source)
    assert info_of(out).counts == {"train": 3, "dev": 2, "test": 1}


def test_a_file_beside_the_splits_is_reported(source, out):
    for number, name in enumerate(["train", "train_old", "test"]):
        write(source / f"{name}.jsonl", [number])
    ingest("boxes", out, path=source)
    assert texts(out, "train") == ["Tom has box 0"]
    assert any("train_old.jsonl" in note for note in info_of(out).notes)


def test_one_file_is_split_by_text_and_by_seed(source, tmp_path):
    path = write(source / "all.jsonl", [*range(50), *range(50)])
    for name, seed in [("one", 0), ("again", 0), ("other", 1)]:
        ingest("boxes", tmp_path / name, path=path, seed=seed)
    assert info_of(tmp_path / "one").counts == {"train": 80, "dev": 0, "test": 20}
    assert not set(texts(tmp_path / "one", "train")) & set(texts(tmp_path / "one", "test"))
    assert hash_path(tmp_path / "one") == hash_path(tmp_path / "again") != hash_path(tmp_path / "other")


def test_a_folder_of_exports_keeps_every_type_in_training(source, out):
    for number in range(8):
        write(source / f"batch{number}.jsonl", [number], label=f"RARE{number}")
    write(source / "common.jsonl", range(10, 14))
    (source / "dataset.yaml").write_text("# Größe\ntitle: Boxes\nlabel_names: {PER: owner}\n", "cp1252")
    ingest("boxes", out, path=source)
    info = info_of(out)
    assert (len(info.labels), info.counts["test"]) == (9, 2)
    assert (info.title, info.label_names["PER"]) == ("Boxes", "owner")


def test_dev_takes_no_sentence_of_an_official_fold(source, out):
    write(source / "train.jsonl", range(300))
    write(source / "few_shot_5_0.jsonl", range(250))
    write(source / "test.jsonl", [300])
    ingest("boxes", out, path=source)
    dev = set(texts(out, "dev"))
    assert len(dev) == 30
    assert not dev & {*texts(out, "train"), *texts(out, "folds/5-0")}


def test_integer_tags_take_their_names(source, out):
    source.mkdir()
    for name in ("train", "test"):
        (source / f"{name}.jsonl").write_text(json.dumps({"tokens": ["Tom", name], "ner_tags": [1, 0]}) + "\n")
    ingest("boxes", out, path=source, tag_names=["O", "B-PER"])
    assert info_of(out).labels == ["PER"]


def test_an_unknown_name_suggests_the_nearest(out):
    with pytest.raises(ConfigError, match="Did you mean 'conll2003'"):
        ingest("conll03", out)


@pytest.mark.parametrize(
    ("files", "message"),
    [([], "does not exist"), (["test.jsonl"], "no training split"), (["all.jsonl"], "too few different sentences")],
)
def test_unusable_input_leaves_no_output(source, out, files, message):
    for name in files:
        write(source / name, [0, 0])
    with pytest.raises(InputError, match=message):
        ingest("boxes", out, path=source)
    assert not out.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [("titel: x", "Did you mean 'title'"), ("label_names: {PERS: x}", "Did you mean 'PER'"), ("title: [", "not YAML")],
)
def test_a_bad_description_names_its_file(source, out, content, message):
    write(source / "train.jsonl", range(9))
    (source / "dataset.yaml").write_text(content)
    with pytest.raises((ConfigError, InputError), match=rf"dataset\.yaml.*{message}"):
        ingest("boxes", out, path=source)
