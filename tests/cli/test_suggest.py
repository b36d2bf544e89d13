import json
import subprocess
import sys
from pathlib import Path

import pytest

import fffner

RESUME = "Security Officer\n\nIda guarded the harbour for years.  Then Tom moved to Oslo, by train.\n\nReferences"


@pytest.fixture
def suggest(run):
    rows = [{"ID": "cv-1", "body": RESUME}, {"ID": "", "body": "Nobody has read this note yet."}]
    Path("cvs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return lambda *arguments: [
        json.loads(line) for line in run("suggest", *arguments, "--to", "jsonl").out.splitlines()
    ]


@pytest.mark.parametrize("with_model", [False, True])
def test_suggestions_are_no_fragments_and_say_where_they_lie(suggest, model, with_model):
    picked = suggest(*[model] * with_model, "cvs.jsonl", "--text-column", "body")
    assert {record["text"]: record["meta"] for record in picked} == {
        RESUME[:52]: {"ID": "cv-1", "document": "cv-1", "offset": 0},
        RESUME[54:]: {"ID": "cv-1", "document": "cv-1", "offset": 54},
        "Nobody has read this note yet.": {"ID": "", "document": "cvs.jsonl, line 2", "offset": 0},
    }
    assert all(r["text"][e["start"] : e["end"]] == e["text"] for r in picked for e in r["entities"])


@pytest.mark.parametrize("flags", [[], ["--documents"]])
def test_the_next_batch_repeats_nothing_of_the_last(suggest, run, flags):
    run("suggest", "cvs.jsonl", "--count", "1", "-o", "first.json", *flags)
    (first,) = (task["data"]["text"] for task in json.loads(Path("first.json").read_text()))
    everything = {record["text"] for record in suggest("cvs.jsonl", *flags)}
    assert {record["text"] for record in suggest("cvs.jsonl", "--exclude", "first.json", *flags)} == everything - {
        first
    }
    assert (RESUME in everything) == bool(flags)


def test_a_model_of_rules_pre_labels_and_names_all_its_types(suggest, run):
    fffner.train(rules=[{"label": "CITY", "pattern": "Oslo"}, {"label": "ZIP", "regex": r"\d{5}"}]).save("rules")
    tasks = json.loads(run("suggest", "rules", "cvs.jsonl", "--label-config", "config.xml").out)
    predictions = [prediction for task in tasks for prediction in task["predictions"]]
    assert [result["value"]["text"] for prediction in predictions for result in prediction["result"]] == ["Oslo"]
    assert '<Label value="ZIP"' in Path("config.xml").read_text()
    assert "part of the model" in run("suggest", "cvs.jsonl", "-o", "rules/manifest.json", status=1).err


def test_a_first_batch_has_no_predictions_to_hide_live_ones(suggest, run):
    assert not any(task.get("predictions") for task in json.loads(run("suggest", "cvs.jsonl").out))


def test_a_first_batchs_config_has_a_type_to_replace(suggest, run):
    assert "offers only ENTITY" in run("suggest", "cvs.jsonl", "--label-config", "config.xml").err
    assert '<Label value="ENTITY"' in Path("config.xml").read_text()


def test_pre_labels_are_what_the_edited_model_predicts(suggest, run, model):
    Path("rules.jsonl").write_text('{"label": "PLACE", "pattern": "harbour"}')
    run("edit", model, "--rules", "rules.jsonl", "--threshold", "PER=0", "--threshold", "LOC=1")
    picked, loaded = suggest(model, "cvs.jsonl"), fffner.load(model)
    found = [[(e["text"], e["label"]) for e in record["entities"]] for record in picked]
    assert found == [[(e.text, e.label) for e in loaded.predict(record["text"]).entities] for record in picked]
    assert {label for entities in found for _, label in entities} == {"PER", "PLACE"}


def test_a_mistaken_model_is_never_read_as_text(suggest, run, model):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("This folder holds one more sentence.")
    for first in ("modle", "texts", "cvs.jsonl"):
        assert "--no-model" in run("suggest", first, "cvs.jsonl", status=1).err
    for arguments in ([model], [model, "texts", "--no-model"]):
        assert "is a model, not text" in run("suggest", *arguments, status=1).err
    assert len(suggest("texts", "cvs.jsonl", "--no-model")) == 4


@pytest.mark.slow
def test_a_first_batch_needs_no_torch(suggest):
    command = [sys.executable, "-X", "importtime", "-m", "fffner", "suggest", "cvs.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
