"""`edit`, rules and thresholds, as a user types them."""

import json
import shlex
import shutil

import pytest
from tiny import ROOT, toy_corpus

from fffner.formats import write
from fffner.model.verification import verify_model
from fffner.storage.hashes import hash_path

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def found(run, tmp_path):
    """Makes `model` and `rules.csv`, and returns what a model finds in one sentence."""
    shutil.copytree(FIXTURES / "model-format-1", tmp_path / "model")
    (tmp_path / "rules.csv").write_text("label,pattern\nVERB,lives\n")
    (tmp_path / "text.txt").write_text("Tom lives in Los Angeles")
    return lambda model, *flags: [
        e["label"] for e in json.loads(run("predict", model, "text.txt", *flags).out)["entities"]
    ]


def test_thresholds_at_prediction(run, found):
    assert found("model", "--threshold", "0.6") == found("model", "--threshold", "PER=0.6") == ["LOC"]
    assert found("model", "--threshold", "PER=0.4", "--threshold", "0.9") == ["PER"]
    assert "Did you mean 'PER'" in run("predict", "model", "text.txt", "--threshold", "per=0.4", status=1).err
    for value in ("2", "PER", "PER=high", "nan"):
        assert "from 0 to 1" in run("predict", "model", "text.txt", "--threshold", value, status=2).err


def test_edit_in_place_keeps_the_weights_and_users_files(run, found, tmp_path):
    model = tmp_path / "model"
    (model / "rules.jsonl").write_text("mine")
    weights = hash_path(model / "backbone")
    run("edit", "model", "--rename", "LOC=PLACE", "--threshold", "PER=0.6", "--rules", "rules.csv", "--no-annotations")
    assert found("model") == ["VERB", "PLACE"]
    assert (model / "rules.jsonl").read_text() == "mine" and hash_path(model / "backbone") == weights
    assert not (model / "annotations.parquet").exists() and "LOC is now PLACE" in (model / "README.md").read_text()
    run("edit", "model", "--drop", "VERB")
    assert found("model") == ["PLACE"] and not (model / "stored-rules.jsonl").exists()
    assert not list(tmp_path.glob(".*"))


def test_a_copy_and_an_edit_keep_the_export(run, found, tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    exported = shutil.copytree(FIXTURES / "methods-format-1" / "student-float32", tmp_path / "exported")
    before = hash_path(exported)
    run("edit", "exported", "--rules", "rules.csv", "-o", "copy")
    assert hash_path(exported) == before and (tmp_path / "copy/annotations.parquet").exists()
    run("edit", "exported", "--rules", "rules.csv")
    assert hash_path(exported) == hash_path(tmp_path / "copy")
    assert verify_model(exported).exported == "float32" and "VERB" in found("copy")
    run("export", "copy", "--precision", "none")
    assert "VERB" in found("copy")
    assert "--force" in run("edit", "model", "-o", "copy", status=1).err
    run("edit", "model", "-o", "copy", "--force")
    assert found("copy") == ["PER", "LOC"] and not (tmp_path / "copy/stored-rules.jsonl").exists()


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ([], "nothing to change"),
        (["--rename", "PER"], "takes OLD=NEW"),
        (["--rename", "PER=A", "--rename", "PER=B"], "renamed to both"),
        (["--drop", "ORG"], "Unknown type 'ORG'"),
        (["--rules", "absent.csv"], "Cannot read absent.csv"),
        (["--drop", "PER", "-o", "model/backbone/copy"], "lies inside"),
    ],
)
def test_a_refused_edit_changes_nothing(flags, says, run, found, tmp_path):
    before = hash_path(tmp_path)
    assert says in run("edit", "model", *flags, status=1).err
    assert hash_path(tmp_path) == before


def test_edit_leaves_a_stored_version_and_a_users_rules_alone(run, found, tmp_path):
    shutil.copytree(tmp_path / "model", tmp_path / "models/v1/model")
    (tmp_path / "models/current").symlink_to("v1/model")
    (tmp_path / "models/versions.json").write_text("{}")
    assert "fffner retrain" in run("edit", "models/current", "--drop", "PER", status=1).err
    run("edit", "models/current", "--drop", "PER", "-o", "copy")
    assert (found("copy"), found("models/current")) == (["LOC"], ["PER", "LOC"])
    (tmp_path / "copy/stored-rules.jsonl").write_text("mine")
    assert "is not fffner's" in run("edit", "copy", "--rules", "rules.csv", status=1).err
    assert (tmp_path / "copy/stored-rules.jsonl").read_text() == "mine"


def test_a_model_of_rules_alone(run, found, tmp_path):
    assert "--rules" in run("train", "-o", "zero", status=2).err
    run("train", "--rules", "rules.csv", "-o", "zero")
    assert {path.name for path in (tmp_path / "zero").iterdir()} == {"README.md", "manifest.json", "stored-rules.jsonl"}
    assert found("zero") == ["VERB"]
    assert "no network to export" in run("export", "zero", status=1).err
    with (tmp_path / "zero/stored-rules.jsonl").open("a") as file:
        file.write('{"label": "PER", "pattern": "Tom"}\n')
    assert "fffner edit MODEL --rules" in run("predict", "zero", "text.txt", status=1).err
    run("edit", "zero", "--rules", "zero/stored-rules.jsonl")
    result = json.loads(
        run("evaluate", "zero", "toy.conll", "--json", "--html", "p.html", "--pick-thresholds", "f1").out
    )
    assert result["per_type"]["PER"]["precision"] == 100 and result["calibration"]["entities"] == 0
    assert "have no VERB" in result["warnings"][1]


def test_picked_thresholds_can_be_stored_and_give_their_scores(run, found, tmp_path):
    write([*toy_corpus(2), *toy_corpus(40, seed=5)[3::5]], "jsonl", tmp_path / "gold.jsonl")
    evaluate = ["evaluate", "model", "gold.jsonl", "--pick-thresholds", "f1"]
    before = json.loads(run(*evaluate, "--threshold", "0.8", "--json").out)
    assert before["picked"]["f1"] > before["f1"] and before["curves"]["per_type"]["PER"]
    said = run(*evaluate, "--threshold", "0.8", "--html", "page.html")
    assert 2 <= before["trained_on"] < 10 and f"trained on {before['trained_on']} of these 10 records" in said.err
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 4 and all("optimistic" in text for text in (page, said.out))
    run(*shlex.split(said.out.partition("To store them: fffner")[2]), "--no-annotations")
    after = json.loads(run(*evaluate, "--json").out)
    assert (after["f1"], after["thresholds"]) == (before["picked"]["f1"], before["picked"]["thresholds"])
    assert after["trained_on"] is None


def test_a_table_is_read_as_the_flags_say_and_keeps_its_columns(run, found, brief, tmp_path):
    row = 'id,note,label\nÆ1,Tom lives in Los Angeles,"[[0, 3, ""PER""], [13, 24, ""LOC""]]"\n'
    (tmp_path / "table.dat").write_bytes(row.encode("cp850"))
    reading = ["--from", "csv", "--encoding", "cp850", "--text-column", "note"]
    assert json.loads(run("predict", "model", "table.dat", *reading).out)["meta"] == {"id": "Æ1"}
    assert json.loads(run("evaluate", "model", "table.dat", *reading, "--json").out)["f1"] == 100
    train = ["train", "table.dat", *reading, *brief, "--method", "tagger", "-o", "new", "--rules", "rules.csv"]
    assert "It finds VERB, WHO" in run(*train, "--rename", "PER=WHO", "--drop", "LOC").err
    run("distill", "new", "table.dat", *reading, *brief, "-o", "student")
    run("predict", "student", "text.txt", "--label-config", "config.xml", "-o", "tasks.json")
    assert all(label in (tmp_path / "config.xml").read_text() for label in ("VERB", "WHO"))
