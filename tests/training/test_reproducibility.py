"""CUDA's determinism flags. Torch takes them on any device, so these tests let the CPU count as one that needs them."""

import os

import pytest
import torch
from tiny import GLANCE, toy_corpus

import fffner
from fffner.methods.tagger_network import TaggerNetwork
from fffner.training import trainer as reproducibility


def flags():
    return (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.backends.cudnn.deterministic,
        torch.backends.cudnn.benchmark,
        torch.utils.deterministic.fill_uninitialized_memory,
        os.environ.get("CUBLAS_WORKSPACE_CONFIG"),
    )


@pytest.fixture
def train(backbone, monkeypatch):
    """Returns a function that trains a tagger for one step, and calls its argument before each loss."""
    loss = TaggerNetwork.loss

    def run(before_loss):
        monkeypatch.setattr(TaggerNetwork, "loss", lambda *args: (before_loss(), loss(*args))[1])
        return fffner.train(toy_corpus(3), method="tagger", backbone=backbone(), settings=GLANCE)

    return run


@pytest.fixture
def as_on_cuda(monkeypatch):
    monkeypatch.setattr(reproducibility, "_FLAGGED_DEVICES", ("cpu",))
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)


@pytest.mark.parametrize(("given", "used"), [(None, ":4096:8"), (":0:0", ":4096:8"), (":16:8", ":16:8")])
def test_the_flags_are_on_during_training_and_restored_after(given, used, train, as_on_cuda, monkeypatch):
    if given:
        monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", given)
    before, during = flags(), []
    train(lambda: during.append(flags()))
    assert during == [(True, False, True, False, False, used)]
    assert flags() == before


def test_the_flags_are_restored_after_a_failure(train, as_on_cuda):
    before = flags()
    with pytest.raises(RuntimeError, match="size"):
        train(lambda: torch.ones(2) + torch.ones(3))
    assert flags() == before


def test_a_cpu_trains_without_the_flags(train):
    during = []
    train(lambda: during.append(flags()))
    assert during == [flags()]


@pytest.mark.filterwarnings("ignore:put_ does not have a deterministic")
def test_an_operation_with_no_deterministic_kernel_gives_a_warning_and_no_failure(train, as_on_cuda, caplog):
    before, expected = flags(), train(lambda: None)
    model = train(lambda: torch.zeros(2).put_(torch.tensor([0]), torch.ones(1)))
    assert caplog.text.count("A rerun may give a different model") == 1
    torch.testing.assert_close(model.scorer.network.state_dict(), expected.scorer.network.state_dict(), rtol=0, atol=0)
    assert flags() == before
