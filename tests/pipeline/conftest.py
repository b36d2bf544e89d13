"""Workspaces that run on an installed copy of fffner, outside the checkout."""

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

_SOURCES = ["fffner", "flows", "tasks", "data/sample", "data/annotations"]
_FILES = [
    "pyproject.toml",
    "README.md",
    "params.yaml",
    "dvc.yaml",
    "prefect.yaml",
    "prefect.toml",
    ".dvcignore",
    ".gitignore",
]


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository with a copy of the project."""
    folder = tmp_path_factory.mktemp("source")
    for name in _SOURCES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _FILES:
        shutil.copy(ROOT / name, folder / name)
    repository = Workspace(folder, dict(os.environ))
    repository.run("git", "init", "--quiet")
    repository.commit()
    return repository


@pytest.fixture(scope="session")
def install(tmp_path_factory, backbone):
    """Installs a requirement in a new environment that borrows our dependencies, and makes a tiny workspace with it."""

    def make(requirement):
        base = tmp_path_factory.mktemp("installed")
        outside = Workspace(
            base, {**os.environ, "PATH": f"{base}/env/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"}
        )
        outside.environment |= {"DVC_SITE_CACHE_DIR": str(base / "dvc"), "PREFECT_HOME": str(base / "prefect")}
        outside.run(sys.executable, "-m", "venv", "--without-pip", "env")
        (next(base.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        python = base / "env" / "bin" / "python"
        outside.run(
            python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement
        )
        assert outside.run(python, "-c", "import fffner; print(fffner.__file__)").startswith(str(base))
        outside.run("fffner", "init", "my workspace")
        workspace = Workspace(base / "my workspace", outside.environment)
        tiny = merge(LEARN, {"train": {"min_f1": 0}})
        axes = {"datasets": ["toy"], "methods": ["fff"], "backbones": ["some/tiny"], "shots": [5], "folds": [0]}
        workspace.change(
            {"run": axes, "backbones": {"some/tiny": backbone()}, "methods": {"fff": tiny, "tagger": tiny}}
        )
        write(toy_corpus(30), "conll", workspace.folder / "data/toy/train.conll")
        write(toy_corpus(10, seed=1), "jsonl", workspace.folder / "data/toy/test.jsonl")
        workspace.change({"data": {"custom": {"toy": "data/toy"}}, "retrain": {"cron": ""}})
        return workspace

    return make


@pytest.fixture(scope="session")
def wheel(source, tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    source.run(sys.executable, "-m", "build", "--no-isolation", "--outdir", wheels)
    return next(wheels.glob("*.whl"))


@pytest.fixture(scope="session")
def reproduced(wheel, install):
    """A workspace on the built wheel, after `dvc repro` and a commit."""
    workspace = install(wheel)
    workspace.run("dvc", "repro")
    workspace.commit()
    return workspace
