"""The GPU check's own logic, with the CPU as the device under test and tiny backbones."""

import importlib
import math
import os
import subprocess
import sys

import pytest
import torch
from tiny import ROOT, PaddedAsOnGpu

SCRIPT = ROOT / "benchmarks" / "gpu_check.py"
TINY = ["--device", "cpu", "--tiny"]

_WITHOUT = """
import runpy, socket, sys
from pathlib import Path

def refuse(*_):
    raise AssertionError("the check must use no network")

socket.socket.connect = socket.getaddrinfo = refuse
hidden, sys.argv = sys.argv[1].split(), sys.argv[2:]
sys.modules.update(dict.fromkeys(hidden))
sys.path.insert(0, str(Path(sys.argv[0]).parent))
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    assert not {"prefect", "dvc", "polars", "great_expectations", "spacy", "dask", "ruamel"} & set(sys.modules)
"""


def run_without(modules, *arguments):
    """Run the script offline, as if the modules were not installed. It must import none of the pipeline's packages."""
    command = [sys.executable, "-c", _WITHOUT, modules, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FFFNER_PRECISION": "bfloat16"})


@pytest.fixture
def gpu_check(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    return importlib.import_module("gpu_check")


def change_the_devices_model(gpu_check, monkeypatch, change):
    load = gpu_check.load_on_device

    def changed(folder, device):
        scorer = load(folder, device)
        change(scorer.network)
        return scorer

    monkeypatch.setattr(gpu_check, "load_on_device", changed)


@pytest.mark.slow
def test_every_method_passes_with_no_network_and_none_of_the_pipelines_packages():
    result = run_without("lxml pypdfium2 chardet diskcache onnxruntime openpyxl platformdirs", *TINY)
    assert result.returncode == 0, result.stdout + result.stderr
    for method in ("fff", "genre", "tanl"):
        for check in ("training", "gradient in float32", "entities in float32", "loss in bfloat16"):
            assert f"ok       {method}, {check}" in result.stdout


def test_missing_packages_are_named_in_one_line():
    result = run_without("pydantic sklearn")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "The GPU check needs packages that are missing here: pip install pydantic scikit-learn\n"


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="there is a GPU")
def test_no_gpu_is_no_pass(gpu_check, capsys):
    assert gpu_check.main([]) == 2
    assert "no GPU" in capsys.readouterr().err
    assert gpu_check.main(["--device", "cuda"]) == 2


@pytest.mark.slow
def test_a_gpus_padding_passes(gpu_check, monkeypatch, capsys):
    def pad(network):
        for encoder in network.encoders().values():
            encoder.__class__ = type("Padded", (PaddedAsOnGpu, type(encoder)), {}) if encoder.layers else PaddedAsOnGpu

    change_the_devices_model(gpu_check, monkeypatch, pad)
    assert gpu_check.main([*TINY, "--methods", "fff"]) == 0
    assert "Every check passed" in capsys.readouterr().out


@pytest.mark.parametrize(("method", "findings"), [("fff", "entities"), ("tanl", "pieces written")])
def test_a_device_that_computes_wrongly_fails(method, findings, gpu_check, monkeypatch, capsys):
    def spoil(network):
        embeddings = network.pretrained()["backbone"].get_input_embeddings()
        embeddings.weight.data = embeddings.weight.data.flip(0)

    change_the_devices_model(gpu_check, monkeypatch, spoil)
    assert gpu_check.main([*TINY, "--methods", method]) == 1
    output = capsys.readouterr().out
    assert f"MISMATCH {method}, gradient in float32" in output
    assert f"MISMATCH {method}, {findings} in float32" in output


def test_an_error_fails_and_the_next_method_is_still_checked(gpu_check, monkeypatch, capsys):
    def crash(*_, **__):
        raise RuntimeError("no kernel image")

    monkeypatch.setattr(gpu_check, "check_method", crash)
    assert gpu_check.main(TINY) == 1
    assert "Failed: fff, genre, tanl." in capsys.readouterr().out


def test_one_sentence_in_eight_may_differ_and_not_a_number_always_does(gpu_check):
    expected = [{(0, 3, "PER"): 0.5}] * 8

    def passes(*changed):
        return gpu_check.same_findings("entities", [*changed, *expected[len(changed) :]], expected).passed

    assert passes({})
    assert passes(*[{(0, 3, "PER"): 0.501}] * 8)
    for wrong in ({}, {(0, 3, "LOC"): 0.5}, {(0, 3, "PER"): 0.52}, {(0, 3, "PER"): math.nan}):
        assert not passes(wrong, wrong)
