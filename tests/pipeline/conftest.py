"""Workspaces that run on an installed copy of fffner, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from tiny import LEARN, ROOT, toy_corpus

from fffner.config.base import merge
from fffner.formats import write

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
_SOURCES = ["fffner", "flows", "tasks", "data/sample"]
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


@dataclass
class Workspace:
    folder: Path
    environment: dict

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def commit(self):
        self.run("git", "add", "--all")
        self.run(*GIT, "commit", "--quiet", "--message", "state")

    def change(self, params):
        path = self.folder / "params.yaml"
        YAML().dump(merge(YAML(typ="safe").load(path), params), path)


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
        workspace.change({"data": {"custom": {"toy": "data/toy"}}})
        return workspace

    return make


@pytest.fixture(scope="session")
def reproduced(source, install, tmp_path_factory):
    """A workspace on the built wheel, after `dvc repro` and a commit."""
    wheels = tmp_path_factory.mktemp("wheels")
    source.run(sys.executable, "-m", "build", "--no-isolation", "--outdir", wheels)
    workspace = install(next(wheels.glob("*.whl")))
    workspace.run("dvc", "repro")
    workspace.commit()
    return workspace
