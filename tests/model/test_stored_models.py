"""Model folders of format 1, one for each method, which every later version must read as they were meant."""

import json
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import fffner
from fffner.model.export import export_copy

STORED = Path(__file__).parents[1] / "fixtures" / "methods-format-1"
PREDICTIONS = json.loads((STORED / "predictions.json").read_text("utf-8"))


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_stored_model_still_gives_its_predictions(name):
    if (STORED / name / "onnx").exists():
        pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    entities = fffner.load(STORED / name).predict("Tom lives in Los Angeles").entities
    # Processors differ in how they round int8 products.
    tolerance = 0.05 if name.endswith("int8") else 1e-3
    assert [(e.text, e.label, e.score) for e in entities] == [
        (text, label, pytest.approx(score, abs=tolerance)) for text, label, score in PREDICTIONS[name]
    ]


def scores(folder):
    entities = fffner.load(folder).predict("Tom lives in Los Angeles", threshold=0, nested=True).entities
    return {(entity.text, entity.label): entity.score for entity in entities}


def test_the_probe_of_format_1_is_saved_as_it_was_stored(tmp_path):
    stored, saved = STORED / "fff-together", tmp_path / "model"
    fffner.load(stored).save(saved)
    assert load_file(saved / "heads.safetensors").keys() == load_file(stored / "heads.safetensors").keys()
    assert scores(saved) == scores(stored) != {}


@pytest.mark.slow
def test_the_probe_of_format_1_runs_from_graphs_alone(tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    export_copy(STORED / "fff-together", tmp_path / "copy", "float32")
    assert scores(tmp_path / "copy") == pytest.approx(scores(STORED / "fff-together"), abs=1e-3)
