"""Renames, drops, thresholds and rules in a loaded model, and the format that stores them."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from tiny import GLANCE, toy_corpus

import fffner
from fffner import ConfigError, Entity, ModelError, Record
from fffner.config.labels import Relabelling
from fffner.decoding import resolve_by_type
from fffner.model.destination import is_card_edited
from fffner.model.verification import verify_model
from fffner.storage.tables import read_records
from fffner.training import distillation

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1, FORMAT_2 = FIXTURES / "model-format-1", FIXTURES / "model-format-2"
FORMAT_3, LOG = FIXTURES / "model-format-3", {"doc_id": "log-20240611"}
# The stored model scores Tom 0.50 and Los Angeles 0.84.
TEXT = "Tom lives in Los Angeles"
TEXTS = [record.text for record in toy_corpus(15, seed=3)]


@pytest.fixture(scope="module")
def model():
    return fffner.load(FORMAT_1)


def found(model, text=TEXT, **options):
    return [(entity.text, entity.label) for entity in model.predict(text, **options).entities]


def test_a_model_of_format_2_still_gives_its_predictions():
    model = fffner.load(FORMAT_2)
    assert found(model) == [("Tom", "PERSON"), ("Los Angeles", "LOC")]
    assert found(model, "Lima is far away") == [("Lima", "PERSON")]
    assert found(model, "A-17 Aspirin") == [("A-17", "CODE"), ("Aspirin", "DRUG")]
    assert (model.thresholds["LOC"], model.thresholds["PERSON"]) == (0.5, 0.25)
    assert not is_card_edited(FORMAT_2, verify_model(FORMAT_2))


def test_a_model_of_format_3_still_gives_its_predictions_and_knows_its_training_text():
    model = fffner.load(FORMAT_3)
    assert found(model) == [("Tom", "PERSON"), ("Los Angeles", "PER")]
    assert not is_card_edited(FORMAT_3, verify_model(FORMAT_3))
    result = model.evaluate([gold("PERSON", "LOC"), Record("The ferry was late.")])
    assert (result["trained_on"], result["recall"]) == (2, 100)
    assert "documents" in model.evaluate([replace(gold("PER", "LOC"), text=f"{TEXT} now", meta=LOG)])["warnings"][0]


def test_format_1_is_saved_in_the_newest_format_with_the_same_predictions(model, tmp_path):
    model.save(tmp_path / "model")
    assert (verify_model(FORMAT_1).format_version, verify_model(tmp_path / "model").format_version) == (1, 3)
    saved = fffner.load(tmp_path / "model")
    assert list(saved.predict_many(TEXTS, threshold=0)) == list(model.predict_many(TEXTS, threshold=0))


@pytest.mark.parametrize(
    "changes",
    [
        {"labels": ["LOC", "PERSON"], "label_names": {"LOC": "location", "PERSON": "person"}, "relabelled": {}},
        {"relabelled": {"ORG": "X"}},
        {"thresholds": {"PER": 0.5}},
        {"thresholds": {"LOC": 50}},
        {"rules": {}},
        {"rules": {"CODE": 3}},
        {"method": "rules"},
    ],
)
def test_a_manifest_that_contradicts_the_model_is_refused(changes, tmp_path):
    manifest = shutil.copytree(FORMAT_2, tmp_path / "model") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    with pytest.raises(ModelError, match="damaged"):
        fffner.load(tmp_path / "model")


def test_thresholds_come_from_the_call_then_the_model_then_the_method(model):
    strict = model.edit(threshold={"PER": 0.6})
    assert found(strict) == found(model, threshold={"PER": 0.6}) == [("Los Angeles", "LOC")]
    assert found(strict, threshold={"LOC": 0.9}) == []
    assert found(strict, threshold=0.4) == found(model) == [("Tom", "PER"), ("Los Angeles", "LOC")]
    assert strict.edit(threshold=0.1).thresholds == {"LOC": 0.1, "PER": 0.1}
    assert model.edit(threshold={"PER": 0.6, "LOC": 0.3}).edit(rename={"PER": "X", "LOC": "X"}).thresholds == {"X": 0.3}


def test_one_types_threshold_changes_no_other_type():
    spans = [Entity(0, 9, "ORG", "Oslo Port", 0.7), Entity(0, 4, "LOC", "Oslo", 0.6)]
    assert resolve_by_type(spans, {"ORG": 0.8, "LOC": 0.5}) == []
    assert resolve_by_type(spans, {"ORG": 0.8, "LOC": 0.5}, nested=True) == spans[1:]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("changes", [{"drop": ["LOC"]}, {"rename": {"PER": "LOC", "LOC": "PER"}}])
def test_renames_and_drops_change_nothing_else(changes, nested, model):
    relabelling = Relabelling.of(changes.get("rename"), changes.get("drop"))
    expected = map(relabelling.record, model.predict_many(TEXTS, threshold=0, nested=nested))
    assert list(model.edit(**changes).predict_many(TEXTS, threshold=0, nested=nested)) == list(expected)
    assert model.labels == ("LOC", "PER")


def test_edits_add_up_and_annotations_follow_them(model, tmp_path):
    model.edit(rename={"PER": "P"}).edit(rename={"P": "PERSON"}, drop="LOC").save(tmp_path / "model")
    edited = pickle.loads(pickle.dumps(fffner.load(tmp_path / "model")))
    assert found(edited) == [("Tom", "PERSON")]
    assert {entity.label for record in edited.gold() for entity in record.entities} == {"PERSON"}
    for name in ("PER", "P", "PERSON"):
        assert edited.evaluate([{"note": TEXT, "entities": [[0, 3, name]]}], text_column="note")["f1"] == 100


def test_a_merged_type_takes_the_lowest_threshold_that_was_in_force(model):
    merged = model.edit(threshold={"PER": 0.9}).edit(rename={"PER": "LOC"})
    assert merged.thresholds == {"LOC": model.thresholds["LOC"]} and ("Los Angeles", "LOC") in found(merged)
    assert model.edit(threshold={"PER": 0.1}).edit(rename={"PER": "LOC"}).thresholds == {"LOC": 0.1}


def gold(person, place, source=""):
    return Record(TEXT, (Entity(0, 3, person, "Tom"), Entity(13, 24, place, "Los Angeles")), source=source)


@pytest.mark.parametrize("names", [("PER", "LOC"), ("PERSON", "LOC"), ("PERSON", "PER"), ("PERSON", "CITY")])
def test_gold_in_the_names_of_any_time_is_renamed_once(names, model):
    edited = model.edit(rename={"PER": "PERSON"}).edit(rename={"LOC": "PER"}).edit(rename={"PER": "CITY"})
    assert edited.evaluate([gold(*names)])["f1"] == 100


def test_gold_that_has_followed_a_swap_is_not_swapped_back(model):
    swapped = model.edit(rename={"PER": "LOC", "LOC": "PER"})
    assert swapped.evaluate([gold("LOC", "PER")])["f1"] == 100
    assert swapped.edit(rename={"LOC": "WHO"}).evaluate([gold("LOC", "PER")])["f1"] == 100


def test_each_gold_file_follows_a_chain_of_names_by_itself(model):
    edited = model.edit(rename={"PER": "PERSON", "LOC": "PER"})
    only_a_person = Record(TEXT, (Entity(0, 3, "PER", "Tom"),), source="c")
    old, new = gold("PER", "LOC", "a"), gold("PERSON", "PER", "b")
    assert edited.with_present_names([old, new]) == [new, new]
    assert edited.with_present_names([old, only_a_person])[1].entities[0].label == "PERSON"


@pytest.mark.parametrize(
    ("rename", "names"),
    [({"PER": "PERSON", "LOC": "PER"}, ("PERSON", "PER")), ({"PER": "LOC", "LOC": "PER"}, ("PER", "LOC"))],
)
def test_held_out_records_are_renamed_once(rename, names, backbone):
    options = {"method": "probe", "backbone": backbone(), "rename": rename}
    model = fffner.train(toy_corpus(), held_out=[gold(*names)], **options)
    assert model.manifest.training.held_out.f1 == 100


def test_rules_win_over_spans_and_can_stand_in_for_a_dropped_type(model):
    rules = [{"label": "LOC", "pattern": "Angeles"}]
    assert ("Los Angeles", "LOC") not in found(ruled := model.edit(rules=rules))
    assert {("Los Angeles", "LOC"), ("Angeles", "LOC")} <= set(found(ruled, nested=True))
    assert found(model.edit(drop=["LOC"], rules=rules), threshold=0.4) == [("Tom", "PER"), ("Angeles", "LOC")]
    assert found(ruled.edit(drop=["LOC"])) == [("Tom", "PER")]
    assert found(ruled.edit(rename={"LOC": "CITY"}), threshold=1) == [("Angeles", "CITY")]
    assert found(ruled.edit(rules=[])) == found(model)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"rename": {"PERS": "X"}}, "Cannot rename: Unknown type 'PERS'. Did you mean 'PER'"),
        ({"rename": {"PER": " "}}, "one line of text"),
        ({"rename": {"PER": "X"}, "drop": ["PER"]}, "both renamed and dropped"),
        ({"rename": ["PER=X"]}, "Expected rename="),
        ({"drop": ["PER", "LOC"]}, "no type to find"),
        ({"rename": {"PER": "PERSON"}, "threshold": {"PER": 0.5}}, "Did you mean 'PERSON'"),
        ({"threshold": {"PER": float("nan")}}, "threshold of PER must be a number from 0 to 1"),
    ],
)
def test_a_bad_edit_is_explained(changes, says, model):
    with pytest.raises(ConfigError, match=says):
        model.edit(**changes)


def test_training_renames_drops_and_stores_no_meta(backbone, tmp_path):
    data = [replace(record, meta={"patient": "secret"}) for record in toy_corpus(5)]
    options = {"rename": {"PER": "WHO"}, "drop": ["LOC"], "rules": [{"label": "DAY", "pattern": "today"}]}
    options["keep_annotations"] = True
    model = fffner.train(data, method="tagger", backbone=backbone(), settings=GLANCE, held_out=data, **options)
    model.save(tmp_path / "model")
    assert model.labels == ("DAY", "WHO") and verify_model(tmp_path / "model").labels == ["WHO"]
    assert [record.meta for record in read_records(tmp_path / "model/annotations.parquet")] == [{}] * 5
    assert b"secret" not in pickle.dumps(model)
    assert model.manifest.training.held_out and not model.edit(threshold=0.5).manifest.training.held_out


def test_a_student_inherits_names_and_rules(backbone):
    teacher, text = fffner.load(FORMAT_2), [Record("Lima is far away from A-17")]
    student = distillation.distill(teacher, teacher.gold(), text, backbone=backbone(), settings=GLANCE)
    assert (student.manifest.labels, student.labels) == (["LOC", "PERSON"], teacher.labels)
    assert student.manifest.former_names == {"PER": "PERSON"} and not student.manifest.thresholds
    assert found(student, text[0].text, threshold=1) == [("Lima", "PERSON"), ("A-17", "CODE")]


def test_a_student_of_rules_alone_learns_their_types(backbone):
    teacher = fffner.train(rules=[{"label": "LOC", "pattern": "Lima"}])
    student = distillation.distill(teacher, [], toy_corpus(5), backbone=backbone(), settings=GLANCE)
    assert (student.manifest.labels, student.manifest.training.entities) == (["LOC"], 1)


def test_the_spacy_component_follows_rules_and_thresholds(tmp_path):
    spacy = pytest.importorskip("spacy", reason="needs the spacy extra")
    nlp = spacy.blank("en")
    nlp.add_pipe("fffner", config={"model": str(FORMAT_2), "threshold": {"LOC": 0.9}})
    nlp.to_disk(tmp_path / "pipeline")
    docs = spacy.load(tmp_path / "pipeline").pipe([TEXT, "Aspirin"])
    assert [(span.text, span.label_) for doc in docs for span in doc.ents] == [("Tom", "PERSON"), ("Aspirin", "DRUG")]
