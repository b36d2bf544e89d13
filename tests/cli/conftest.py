import logging
import shutil
import sys

import pytest
from tiny import ROOT, toy_corpus

from fffner.cli import main
from fffner.formats import write


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """Runs `fffner ARGUMENTS` in this process, in an empty folder. Returns the standard output and error."""
    logger = logging.getLogger("fffner")
    for attribute in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, attribute, getattr(logger, attribute))
    monkeypatch.chdir(tmp_path)
    write(toy_corpus(), "conll", tmp_path / "toy.conll")

    def command(*arguments, status=0):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["fffner", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capfd.readouterr()
        assert stop.value.code == status, output.err
        return output

    return command


@pytest.fixture
def model(tmp_path):
    """A tiny stored tagger, as the folder `model`."""
    return shutil.copytree(ROOT / "tests" / "fixtures" / "methods-format-1" / "tagger", tmp_path / "model")


@pytest.fixture
def brief(backbone):
    """Flags for a training of one epoch."""
    return ["--backbone", backbone(), "--set", "sample.epochs=1", "--set", "train.min_f1=0"]
