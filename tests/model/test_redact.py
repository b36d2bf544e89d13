"""`Model.redact`, and what `evaluate` says of it."""

import pytest
from tiny import toy_corpus

import fffner
from fffner import Entity, Record
from fffner.model.redacting import redaction_thresholds


@pytest.fixture(scope="module")
def model():
    return fffner.train(rules=[{"label": "PER", "pattern": "Ida Berg"}, {"label": "LOC", "pattern": "Oslo"}])


def test_styles_and_types(model):
    text = "Berg left OSLO. Ida Berg likes Oslo."
    assert model.redact(text) == "<PER> left <LOC>. <PER> likes <LOC>."
    assert model.redact(text, style="number", types=["PER"]) == "<PER_1> left OSLO. <PER_1> likes Oslo."
    assert model.redact(text, style="mask") == "**** left ****. ******** likes ****."
    assert model.redact("") == ""


@pytest.mark.parametrize("arguments", [{"types": ["PERSON"]}, {"types": []}, {"style": "x"}, {"threshold": 2}])
def test_a_mistake_in_the_arguments_is_no_silent_leak(model, arguments):
    with pytest.raises(fffner.ConfigError):
        model.redact("Ida Berg", **arguments)


def test_only_a_string_is_taken(model):
    with pytest.raises(fffner.InputError, match="one string"):
        model.redact(["Ida Berg"])


def test_evaluate_measures_what_redaction_leaves_of_each_document(model):
    def record(text, start, end, document):
        return Record(text, (Entity(start, end, "PER", text[start:end]),), meta={"doc_id": document})

    gold = [record("Ida Berg of Oslo", 0, 8, 1), record("Berg too", 0, 4, 2), record("So Berg", 3, 7, 1)]
    shares = model.evaluate(gold)["redaction"]
    assert shares["left"] == pytest.approx(100 * 4 / 15) and shares["removed"] == pytest.approx(100 * 4 / 11)


def test_a_network_redacts_at_a_lower_threshold_than_it_predicts(toy_model):
    strict = toy_model.edit(threshold={"PER": 1.0, "LOC": 0.01})
    assert redaction_thresholds(strict) == {"LOC": 0.01, "PER": 0.02}
    assert redaction_thresholds(strict, {"PER": 0.5}, ["PER"]) == {"PER": 0.5}
    for record in toy_corpus(5):
        assert not any(entity.text in strict.redact(record.text) for entity in record.entities)
    assert strict.evaluate(toy_corpus(5))["redaction"]["left"] == 0


def test_a_rule_does_not_shield_the_rest_of_a_learned_name(toy_model):
    assert "Los" not in toy_model.edit(rules=[{"label": "X", "pattern": "Angeles"}]).redact("Tom lives in Los Angeles")


def test_both_of_two_matches_that_cross_go():
    model = fffner.train(rules=[{"label": "PER", "pattern": "Ida Berg"}, {"label": "ORG", "pattern": "Berg Holdings"}])
    assert model.redact("Ask Ida Berg Holdings.") == "Ask <PER> <ORG>."
