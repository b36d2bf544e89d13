"""What a GPU image has: Python 3.12, the lowest torch and transformers, few other packages, and fffner not installed.

The environment is built once, in build/lowest. On Linux its torch is a CUDA build, and it takes 5 GB.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from filelock import FileLock
from packaging.version import Version
from tiny import ROOT

CONSTRAINTS = ROOT / "constraints-lowest.txt"
CACHE = ROOT / "build" / "lowest"
PACKAGES = ["torch", "transformers", "pyahocorasick", "pyarrow", "pydantic", "regex", "rich", "scikit-learn"]
PINS = dict(re.findall(r"^(\w+)==(.+)$", CONSTRAINTS.read_text(), re.MULTILINE))

_EVERY_METHOD = """
import importlib.metadata, json, pickle, sys, traceback
from pathlib import Path

sys.path.insert(0, "tests")
import fffner
from fffner.methods import METHODS
from tiny import GLANCE, build_backbone, toy_corpus

assert not list(importlib.metadata.distributions(name="fffner"))
backbones = {family: build_backbone(family, Path(family)) for family in ("bert", "roberta", "modernbert", "bart", "t5")}
cases = [(method, "bart" if method in ("genre", "tanl", "template") else "bert") for method in METHODS]
text, failed = "Tom lives in Los Angeles", []
for method, family in [*cases, ("fff", "roberta"), ("fff", "modernbert"), ("tanl", "t5")]:
    try:
        model = fffner.train(toy_corpus(5), method=method, backbone=backbones[family], settings=GLANCE)
        expected = model.predict(text, threshold=0)
        model.save("model", overwrite=True)
        assert fffner.load("model").predict(text, threshold=0) == expected
        assert pickle.loads(pickle.dumps(model)).predict(text, threshold=0) == expected
    except Exception:
        traceback.print_exc()
        failed.append((method, family))
assert not failed, failed

versions = json.loads(Path("model/manifest.json").read_text())["versions"]
assert versions["fffner"] == fffner.__version__
assert [versions[package].split("+")[0] for package in ("torch", "transformers")] == sys.argv[2:]

stored = Path(sys.argv[1])
for name, expected in json.loads((stored / "predictions.json").read_text("utf-8")).items():
    if not (stored / name / "onnx").exists():
        found = fffner.load(stored / name).predict(text).entities
        assert [[e.text, e.label] for e in found] == [entity[:2] for entity in expected], name
        assert all(abs(e.score - entity[2]) < 1e-3 for e, entity in zip(found, expected)), name
"""


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def create_environment(folder):
    """With Python 3.12 from PATH or from conda-forge, or else with this Python. Returns the last attempt."""
    attempts = [
        ["python3.12", "-m", "venv", folder],
        ["micromamba", "create", "-y", "-p", folder, "--override-channels", "-c", "conda-forge", "python=3.12", "pip"],
        [sys.executable, "-m", "venv", folder],
    ]
    for command in attempts:
        if shutil.which(command[0]):
            result = run(*command)
            if result.returncode == 0:
                break
            shutil.rmtree(folder, ignore_errors=True)
    return result


def skip_on_failure(result):
    if result.returncode:
        reason = (result.stderr.strip() or "no message").splitlines()[-1]
        pytest.skip(f"the environment with the lowest versions cannot be built here: {reason}")


@pytest.fixture(scope="module")
def python():
    if os.name != "posix":
        pytest.skip("the environment is laid out for Linux and macOS")
    CACHE.mkdir(parents=True, exist_ok=True)
    interpreter, installed, wanted = CACHE / "python" / "bin" / "python", CACHE / "installed", f"{PINS} {PACKAGES}"
    with FileLock(CACHE / "lock"):
        if not interpreter.exists():
            installed.unlink(missing_ok=True)
            skip_on_failure(create_environment(CACHE / "python"))
        if not installed.exists() or installed.read_text() != wanted:
            skip_on_failure(run(interpreter, "-m", "pip", "install", "--no-compile", "-c", CONSTRAINTS, *PACKAGES))
            installed.write_text(wanted)
    return interpreter


@pytest.fixture
def run_in_checkout(python, tmp_path):
    """Runs that Python with warnings as errors, in a copy of the checkout that has no package metadata."""
    for folder in ("fffner", "benchmarks", "data/sample"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", "results"))
    (tmp_path / "tests").mkdir()
    shutil.copy(ROOT / "tests" / "tiny.py", tmp_path / "tests")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"HF_HUB_OFFLINE": "1"}
    # SciPy itself calls numpy.isfortran, which the newest NumPy deprecates.
    command = [python, "-s", "-W", "error", "-W", "ignore:numpy.isfortran is deprecated"]
    return lambda *arguments: subprocess.run([*command, *arguments], cwd=tmp_path, env=environment)


def test_no_lower_version_is_allowed_than_the_one_tried():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = dict(re.findall(r"^(\w+)>=([\d.]+)", "\n".join(dependencies), re.MULTILINE))
    assert all(Version(floors[package]) >= Version(pin) for package, pin in PINS.items())


@pytest.mark.slow
def test_every_method_trains_and_predicts_with_no_warning(run_in_checkout):
    stored = ROOT / "tests" / "fixtures" / "methods-format-1"
    assert run_in_checkout("-c", _EVERY_METHOD, stored, PINS["torch"], PINS["transformers"]).returncode == 0


@pytest.mark.slow
def test_the_gpu_check_runs_with_no_warning(run_in_checkout):
    assert run_in_checkout("benchmarks/gpu_check.py", "--device", "cpu", "--tiny").returncode == 0
