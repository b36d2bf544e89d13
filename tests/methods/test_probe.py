"""The probe method: its closed forms, its two encoders and its cache."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from tiny import ROOT, distinct_toy_corpus, toy_corpus

import fffner
from fffner.encoders import word_vectors as vector_cache
from fffner.methods.probe import fitting
from fffner.methods.spans import affine
from fffner.model.export import export_model
from fffner.records import Entity, Record

TEXT = "Tom lives in Los Angeles"


def found(model, text=TEXT, **options):
    return [(entity.text, entity.label) for entity in model.predict(text, **options).entities]


@pytest.fixture
def train(backbone):
    def train(records, second="roberta", **options):
        settings = {"propose": {"second": second and backbone(second)}}
        return fffner.train(records, method="probe", backbone=backbone(), settings=settings, **options)

    return train


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """Turns the cache on, and lists each sentence that goes through a network."""
    monkeypatch.setenv("FFFNER_CACHE", str(tmp_path / "cache"))
    sentences, encode = [], vector_cache._encode
    monkeypatch.setattr(vector_cache, "_encode", lambda one, batch: sentences.extend(batch) or encode(one, batch))
    return sentences


@pytest.mark.parametrize("width", [5, 60], ids=["more rows than features", "more features than rows"])
def test_ridge_and_its_left_out_outputs_equal_refits(width, monkeypatch):
    monkeypatch.setattr(fitting, "_ROWS_AT_ONCE", 7)
    random = np.random.default_rng(0)
    groups = [random.normal(size=(size, width)).astype(np.float32) for size in (3, 1, 9, 4, 6, 2)]
    features, targets, weights = np.vstack(groups), random.normal(size=(25, 2)), random.uniform(0.5, 2, 25)
    scale = random.uniform(0.5, 2, width).astype(np.float32)
    fitted, left_out = fitting.fit_ridge(groups, targets, scale, 3, 3, weights)

    expected = Ridge(3).fit(features * scale, targets, weights).predict(features * scale)
    assert affine(features, fitted) == pytest.approx(expected, abs=1e-4)
    centred, mean = (features - np.average(features, 0, weights)) * scale, np.average(targets, 0, weights)
    for rows, outputs in zip([range(3), range(3, 4), range(4, 13)], left_out, strict=True):
        kept = np.setdiff1d(range(25), rows)
        refit = Ridge(3, fit_intercept=False).fit(centred[kept], targets[kept] - mean, weights[kept])
        assert outputs == pytest.approx(refit.predict(centred[rows]) + mean, abs=1e-3)


def test_logistic_regression_stays_at_its_prior_until_data_moves_it():
    random = np.random.default_rng(0)
    features = random.normal(size=(3000, 2))
    targets = features @ [2, -1] + random.logistic(size=3000) > 0
    prior = np.array([-1.0, 3, 0])
    assert fitting.fit_logistic(features[:1] * 0, targets[:1], 1, prior)[:2] == pytest.approx(prior[:2])
    expected = LogisticRegression().fit(features, targets).coef_[0]
    assert fitting.fit_logistic(features, targets, 1, prior)[:2] == pytest.approx(expected, abs=0.05)


def test_one_sentence_is_enough(train):
    assert found(train(toy_corpus(1))) == [("Tom", "PER"), ("Los Angeles", "LOC")]


def test_it_finds_an_entity_inside_another(train):
    def with_town(record):
        towns = [Entity(e.end - 4, e.end, "WORD", "Town") for e in record.entities if e.text == "Cape Town"]
        return replace(record, entities=tuple(sorted([*record.entities, *towns])))

    model = train(list(map(with_town, distinct_toy_corpus())))
    assert found(model, "Cape Town is far away", nested=True) == [("Cape Town", "LOC"), ("Town", "WORD")]


def test_two_encoders_are_saved_exported_and_named_on_the_card(train, backbone, tmp_path):
    second = shutil.copytree(backbone("roberta"), tmp_path / "second encoder")
    model = fffner.train(
        toy_corpus(), method="probe", backbone=backbone(), settings={"propose": {"second": str(second)}}
    )
    model.save(tmp_path / "model")
    shutil.rmtree(second)
    assert "A second encoder" in (tmp_path / "model" / "README.md").read_text("utf-8")
    # The second encoder reads bytes, so this outgrows its positions, and not the backbone's.
    for text in (TEXT, "闻人栖月" * 20):
        assert fffner.load(tmp_path / "model").predict(text, threshold=0) == model.predict(text, threshold=0)


@pytest.mark.slow
def test_an_export_runs_both_encoders_on_their_graphs(train, tmp_path):
    model = train(toy_corpus())
    model.save(tmp_path / "model")
    export_model(tmp_path / "model", "int8")
    assert sorted(path.name for path in tmp_path.glob("model/onnx/*.onnx")) == ["backbone.onnx", "second.onnx"]
    assert found(fffner.load(tmp_path / "model")) == found(model) != []


def test_a_refit_shares_the_tokenizer_of_a_model_in_use(train):
    first, second = train(toy_corpus(5)), train(toy_corpus(6))
    assert first.scorer.parts.pieces is second.scorer.parts.pieces


def test_a_refit_encodes_only_the_new_sentence_and_equals_a_first_fit(train, encoded, monkeypatch):
    records = distinct_toy_corpus()[:9]
    first = train(records[:8])
    assert len(encoded) == 2 * 8
    encoded.clear()
    refitted = train(records)
    assert encoded == [tuple(records[8].text.split())] * 2
    assert refitted.scorer.parts.encoders["second"] is first.scorer.parts.encoders["second"]

    monkeypatch.setenv("FFFNER_CACHE", "none")
    scores = ([e.score for e in model.predict(TEXT, threshold=0).entities] for model in (refitted, train(records)))
    assert next(scores) == pytest.approx(next(scores), abs=1e-3)


def test_the_cache_is_bounded_private_and_holds_no_predicted_text(train, encoded, monkeypatch):
    model = train(toy_corpus(1))
    encoded.clear()
    for _ in range(2):
        model.predict("we met Ida")
    assert len(encoded) == 4
    assert vector_cache.cache_folder().stat().st_mode & 0o077 == 0

    monkeypatch.setattr(vector_cache, "MOST_BYTES", 10**6)
    keys = [str(number) for number in range(40)]
    for key in keys:
        vector_cache.store({key: bytes(10**5)})
    assert 0 < len(kept := vector_cache.fetch(keys)) <= 10 and keys[-1] in kept


def test_a_changed_backbone_folder_is_not_served_from_the_cache(backbone, encoded, tmp_path):
    folder = shutil.copytree(backbone(), tmp_path / "backbone")
    fffner.train(toy_corpus(1), method="probe", backbone=folder)
    shutil.copyfile(f"{backbone()}/model.safetensors", folder / "model.safetensors")
    fffner.train(toy_corpus(1), method="probe", backbone=folder)
    assert len(encoded) == 2


def test_training_goes_on_without_a_cache_that_is_damaged(train, encoded, caplog):
    vector_cache.cache_folder().mkdir(parents=True)
    (vector_cache.cache_folder() / "cache.db").write_text("not a database" * 100)
    assert found(train(toy_corpus(1), second=None))
    assert "Going on without the cache" in caplog.text


def test_texts_annotated_in_two_ways_and_texts_without_entities_are_learned_from(train):
    model = train([*toy_corpus(10), Record(TEXT), Record("late")], second=None)
    assert ("Ida", "PER") in found(model, "we met Ida today")


def test_the_stored_model_still_gives_its_predictions():
    folder = ROOT / "tests" / "fixtures" / "probe-format-2"
    assert json.loads((folder / "manifest.json").read_text("utf-8"))["format_version"] == 2
    assert found(fffner.load(folder)) == [("Tom", "PER"), ("Los Angeles", "LOC")]
