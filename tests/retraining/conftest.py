import os
import shutil
import sys
from pathlib import Path

import pytest
from tiny import LEARN
from workspaces import Workspace

from fffner.config.base import merge
from fffner.flows import graphs
from fffner.formats import write
from fffner.pipeline.jobs import Inline
from fffner.pipeline.params import Params
from fffner.pipeline.workspace import create_workspace
from fffner.retraining.registry import Registry


class Retraining(Workspace):
    def drop(self, name, records, to="jsonl"):
        """Dated a minute back, so that no run waits for the inbox to be still."""
        path = self.folder / "data/annotations" / name
        write(records, to, path)
        os.utime(path, (path.stat().st_mtime - 60,) * 2)
        return path

    def retrain(self, force=False, **changes):
        return graphs.retrain(Inline(), self.folder, Params.load(self.folder, {"retrain": changes}), force=force)

    @property
    def registry(self):
        return Registry(self.folder)

    @property
    def serving_version(self):
        return (self.folder / "models/current").resolve(strict=True).parent.name


@pytest.fixture(scope="session")
def template(tmp_path_factory, backbone):
    workspace = Workspace(tmp_path_factory.mktemp("template"), {})
    create_workspace(workspace.folder)
    tiny = merge(LEARN, {"sample": {"epochs": 15}, "train": {"min_f1": 0}})
    retraining = {"method": "tagger", "backbone": "tiny", "min_entities": 5}
    workspace.change({"backbones": {"tiny": backbone()}, "methods": {"tagger": tiny}, "retrain": retraining})
    return workspace.folder


@pytest.fixture
def workspace(template, tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc"))
    folder = shutil.copytree(template, tmp_path / "my workspace")
    return Retraining(folder, {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
