"""Fixtures for workspaces that run on a copy of fffner: an installed one, or a checkout that a test may edit."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from tiny import LEARN, ROOT, toy_corpus
from workspaces import Workspace

from fffner.config.base import merge
from fffner.formats import write

_FOLDERS = ["fffner", "flows", "tasks", "data", ".dvc"]
_FILES = ["pyproject.toml", "README.md", "params.yaml", "dvc.yaml", "prefect.yaml", "prefect.toml"]
_PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def copy_project(folder):
    """A git repository with a copy of the project."""
    for name in _FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "cache", "tmp"))
    for name in [*_FILES, ".dvcignore", ".gitignore"]:
        shutil.copy(ROOT / name, folder / name)
    repository = Workspace(folder, {**os.environ, "PATH": _PATH})
    repository.run("git", "init", "--quiet")
    repository.commit()
    return repository


def install(requirement, base):
    """Installs a requirement in a new environment that borrows our dependencies, and returns its variables."""
    outside = Workspace(base, {**os.environ, "PATH": f"{base}/env/bin:{_PATH}"})
    outside.run(sys.executable, "-m", "venv", "--without-pip", "env")
    (next(base.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = base / "env" / "bin" / "python"
    outside.run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement)
    assert outside.run(python, "-c", "import fffner; print(fffner.__file__)").startswith(str(base))
    return outside.environment


def new_workspace(environment, base, backbone):
    Workspace(base, _with_homes(environment, base)).run("fffner", "init", "my workspace")
    return make_tiny(Workspace(base / "my workspace", _with_homes(environment, base)), backbone)


def make_tiny(workspace, backbone):
    tiny = merge(LEARN, {"train": {"min_f1": 0}})
    axes = {"datasets": ["toy"], "methods": ["fff"], "backbones": ["some/tiny"], "shots": [5], "folds": [0]}
    workspace.change({"run": axes, "backbones": {"some/tiny": backbone}, "methods": {"fff": tiny, "tagger": tiny}})
    write(toy_corpus(30), "conll", workspace.folder / "data/toy/train.conll")
    write(toy_corpus(10, seed=1), "jsonl", workspace.folder / "data/toy/test.jsonl")
    retrain = {"cron": "", "method": "tagger", "backbone": "some/tiny", "min_entities": 5}
    workspace.change({"data": {"custom": {"toy": "data/toy"}}, "retrain": retrain})
    return workspace


def copy_workspace(workspace, base):
    folder = shutil.copytree(workspace.folder, base / workspace.folder.name, symlinks=True)
    return Workspace(folder, _with_homes(workspace.environment, base))


def _with_homes(environment, base):
    return environment | {"DVC_SITE_CACHE_DIR": str(base / "dvc"), "PREFECT_HOME": str(base / "prefect")}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The variables of an environment with the built wheel."""
    source, wheels = copy_project(tmp_path_factory.mktemp("source")), tmp_path_factory.mktemp("wheels")
    source.run(sys.executable, "-m", "build", "--no-isolation", "--outdir", wheels)
    return install(next(wheels.glob("*.whl")), tmp_path_factory.mktemp("installed"))


@pytest.fixture
def fresh_workspace(installed, tmp_path, backbone):
    return new_workspace(installed, tmp_path, backbone())


@pytest.fixture(scope="session")
def reproduced_once(installed, tmp_path_factory, backbone):
    """A workspace on the built wheel, after `dvc repro` and a commit. Tests change only copies of it."""
    workspace = new_workspace(installed, tmp_path_factory.mktemp("reproduced"), backbone())
    workspace.run("dvc", "repro")
    workspace.commit()
    return workspace


@pytest.fixture
def reproduced(reproduced_once, tmp_path):
    return copy_workspace(reproduced_once, tmp_path)


@pytest.fixture
def checkout(tmp_path, backbone):
    """A copy of the checkout as a tiny workspace. Its commands run the copy's code."""
    copy = copy_project(tmp_path / "checkout")
    copy.environment = _with_homes(copy.environment, tmp_path) | {"PYTHONPATH": str(copy.folder)}
    return make_tiny(copy, backbone())
