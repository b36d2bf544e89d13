"""Every method on a device other than the CPU, and on one that runs out of memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny import GLANCE, ROOT, toy_corpus

import fffner
from fffner.formats import write
from fffner.methods import METHODS
from fffner.methods.baselines import generative, structshot
from fffner.text.sentences import Sentence

STORED = ROOT / "tests" / "fixtures" / "methods-format-1"
TEXTS = [record.text for record in toy_corpus(6)]
# A name for each case, with its method, its backbone's family and its settings.
STAND_IN_CASES = {
    **{method: (method, "bart" if method in ("genre", "tanl", "template") else "bert", {}) for method in METHODS},
    "fff with every span": ("fff", "roberta", {"recipe": "paper"}),
    "fff in threads": ("fff", "bert", {}),
    "fff on modernbert": ("fff", "modernbert", {}),
    "fff on deberta": ("fff", "deberta-v2", {}),
    "genre with beams on t5": ("genre", "t5", {"model": {"beams": 2}}),
    "entlm with viterbi": ("entlm", "bert", {"model": {"viterbi": True}}),
    "structshot with a source": ("structshot", "bert", {"propose": {"source": "data.jsonl"}}),
}


@pytest.fixture(scope="module")
def stand_in_results(backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-in")
    write(toy_corpus(3), "jsonl", folder / "data.jsonl")
    cases = {
        name: {"method": method, "backbone": backbone(family), "settings": GLANCE | settings, "data": "data.jsonl"}
        | {"threads": "threads" in name}
        for name, (method, family, settings) in STAND_IN_CASES.items()
    }
    (folder / "cases.json").write_text(json.dumps(cases))
    script = Path(__file__).with_name("stand_in_device.py")
    subprocess.run([sys.executable, script, "cases.json", "results.json"], cwd=folder, check=True)
    return json.loads((folder / "results.json").read_text())


@pytest.mark.slow
def test_the_stand_in_device_refuses_what_a_gpu_refuses(stand_in_results):
    for message, reason in zip(stand_in_results["refusals"], ["two devices", "numpy", "float64"], strict=True):
        assert reason in message


@pytest.mark.slow
@pytest.mark.parametrize("case", STAND_IN_CASES)
def test_a_method_trains_on_the_stand_in_device_and_predicts_as_on_the_cpu(case, stand_in_results):
    result = stand_in_results[case]
    assert "error" not in result, result["error"]
    for found, expected in zip(result["stand-in"], result["cpu"], strict=True):
        assert sorted(found) == [[*span, pytest.approx(score, abs=1e-3)] for *span, score in sorted(expected)]


def entities(model):
    return [
        [(entity.start, entity.end, entity.label, pytest.approx(entity.score, abs=2e-4)) for entity in record.entities]
        for record in model.predict_many(TEXTS)
    ]


def decoder_batches(model, room=None):
    """Returns a list that gets the [rows, source pieces] of each call of the decoder. Above `room` rows, it fails."""
    shapes = []

    def allocate(_, args, kwargs):
        shapes.append(kwargs["encoder_hidden_states"].shape[:2])
        if room is not None and shapes[-1][0] > room:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")

    model.scorer.network.network.get_decoder().register_forward_pre_hook(allocate, with_kwargs=True)
    return shapes


@pytest.mark.parametrize("method", ["genre", "tanl", "template"])
def test_generation_recovers_from_running_out_of_memory(method):
    roomy, cramped = fffner.load(STORED / method), fffner.load(STORED / method)
    shapes = decoder_batches(roomy)
    expected = entities(roomy)
    room = max(rows for rows, _ in shapes) - 1
    shapes = decoder_batches(cramped, room)
    assert entities(cramped) == expected
    assert any(expected) and any(rows > room for rows, _ in shapes)
    assert cramped.scorer.counts == roomy.scorer.counts


@pytest.mark.parametrize("method", ["genre", "template"])
def test_generation_says_so_when_one_sentence_does_not_fit(method):
    model = fffner.load(STORED / method)
    decoder_batches(model, 0)
    with pytest.raises(fffner.ModelError, match="out of memory"):
        entities(model)


def test_generation_counts_padding_in_its_budget():
    model = fffner.load(STORED / "tanl")
    shapes = decoder_batches(model)
    with torch.inference_mode():
        model.scorer.network.generate([[5]] * 40 + [[5] * 50], [1] * 41, beams=2)
    assert 80 <= max(rows * pieces for rows, pieces in shapes) <= generative._CPU_PIECES


def test_structshot_gives_the_same_scores_from_a_few_distances_at_a_time(monkeypatch):
    scorer = fffner.load(STORED / "structshot").scorer
    sentences = [Sentence(tuple(text.split()), ()) for text in TEXTS]
    with torch.inference_mode():
        expected = scorer.score(sentences)
        monkeypatch.setattr(structshot, "_DISTANCES_AT_ONCE", 4 * len(scorer.network.support))
        for found, spans in zip(scorer.score(sentences), expected, strict=True):
            assert found == [(*span[:3], pytest.approx(span.score)) for span in spans]
