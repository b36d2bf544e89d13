"""Rules, thresholds, renames and drops as parameters of retraining."""

import pytest
from tiny import ROOT, distinct_toy_corpus, toy_corpus

import fffner
from fffner.config.labels import Relabelling
from fffner.formats import write
from fffner.model.model import load_model
from fffner.pipeline.params import Params
from fffner.pipeline.plan import Plan
from fffner.retraining.candidate import Candidate
from fffner.retraining.gate import LoadedVersion, present_names
from fffner.retraining.inbox import collect
from fffner.retraining.registry import WORK

STORED = ROOT / "tests/fixtures/model-format-1"


def candidate(workspace, **changes):
    params = Params.load(workspace.folder, {"retrain": changes})
    data = collect(workspace.folder, params.retrain, workspace.folder / "inbox.json")
    return Candidate(Plan(params, workspace.folder, WORK, workspace.folder / WORK), workspace.registry, "v1", data)


def test_the_content_of_the_rules_counts_as_a_change_and_their_file_does_not(workspace):
    workspace.drop("a.jsonl", toy_corpus())
    files = {"a.csv": "label,pattern\nDAY,today", "b.jsonl": '{"label": "DAY", "pattern": "today"}'}
    for name, text in (files | {"c.csv": "label,pattern\nDAY,late"}).items():
        (workspace.folder / name).write_text(text)
    a, b, c = (candidate(workspace, rules=name).params for name in ("a.csv", "b.jsonl", "c.csv"))
    assert a == b != c
    assert not candidate(workspace).params.keys() & {"rules", "rename", "drop", "threshold"}


def test_a_type_that_has_not_arrived_is_noted(workspace):
    workspace.drop("a.jsonl", toy_corpus())
    notes = "\n".join(candidate(workspace, rename={"PERS": "X"}, threshold={"ORG": 0.5}).data.notes)
    assert "retrain.rename: Unknown type 'PERS'" in notes and "retrain.threshold: Unknown learned type 'ORG'" in notes


@pytest.mark.parametrize("made_with", [{}, {"PER": "WHO"}, {"PER": "LOC", "LOC": "PER"}])
def test_a_model_that_was_made_with_other_names_is_judged_fairly(made_with, tmp_path):
    fffner.load(STORED).edit(rename=made_with).save(tmp_path / "model")
    model, relabelling = load_model(tmp_path / "model", None), Relabelling.of({"PER": "PERSON"}, ["LOC"])
    version = LoadedVersion("v1", model, [], {}, present_names(model, relabelling, ["PERSON"]))
    gold = list(relabelling.apply(toy_corpus(3)))
    assert [[(e.text, e.label) for e in found] for found in version.predict(gold)] == [
        [(e.text, e.label) for e in record.entities] for record in gold
    ]


def test_a_rename_can_leave_the_params_once_the_inbox_has_the_new_name(tmp_path):
    fffner.load(STORED).edit(rename={"PER": "WHO"}).save(tmp_path / "model")
    assert present_names(load_model(tmp_path / "model", None), Relabelling(), ["LOC", "WHO"]).name("WHO") == "WHO"


def test_a_version_is_stored_and_judged_with_them(workspace):
    workspace.drop("a.jsonl", distinct_toy_corpus()[:40])
    (workspace.folder / "places.csv").write_text("label,regex\nLOC,Oslo|Lima|Los Angeles|Cape Town")
    changes = {"rules": "places.csv", "rename": {"PER": "WHO"}, "drop": ["LOC"], "threshold": {"WHO": 0.3}}
    write(distinct_toy_corpus()[40:60], "jsonl", workspace.folder / "gold.jsonl")
    changes["gold"] = "gold.jsonl"
    version = workspace.retrain(**changes).version
    assert version.labels == ["WHO"] and version.comparison.new.per_type["LOC"] == 100
    assert fffner.load(workspace.folder / "models/current").thresholds == {"LOC": 0, "WHO": 0.3}
    assert workspace.retrain(**changes).version is None
