"""A backend for Label Studio on a tiny backbone, which waits only for moments."""

import logging
from functools import partial

import pytest

from fffner.serving.studio import backend as backend_module
from fffner.serving.studio.backend import studio_routes


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "live"


@pytest.fixture
def backend(folder, backbone):
    return partial(studio_routes, folder, backbone=backbone())


@pytest.fixture(autouse=True)
def short_waits(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "fffner")
    for name in ("_SETTLE_SECONDS", "_RETRY_SECONDS", "_CHECK_SECONDS"):
        monkeypatch.setattr(backend_module, name, 0.05, raising=False)
