"""Model folders of format 1, one for each method, which every later version must read as they were meant."""

import json
from pathlib import Path

import pytest

import fffner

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
