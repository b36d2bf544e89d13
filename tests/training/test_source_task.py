"""StructShot's source corpus trains a tagger first, within the train step."""

import logging

import pytest
import torch
from tiny import toy_corpus

import fffner
from fffner.config.base import merge
from fffner.formats import write
from fffner.methods.baselines import structshot
from fffner.training.fitting import Fitting, make_context

TRAIN = {"train": {"learning_rate": 1e-3, "warmup": 0.0, "min_f1": 0}}
SOURCE = toy_corpus(seed=1)


@pytest.fixture
def settings(tmp_path):
    write(SOURCE, "jsonl", tmp_path / "source.jsonl")
    return TRAIN | {"propose": {"source": str(tmp_path / "source.jsonl"), "source_epochs": 2}}


def test_one_proposal_serves_any_training_settings(settings, backbone, tmp_path):
    def fitting(changes):
        context = make_context("structshot", backbone(), merge(settings, changes), {"PER": "person", "LOC": "place"})
        return Fitting(context, toy_corpus(3))

    fitting({"train": {"learning_rate": 1e-5}}).propose(tmp_path)
    network = fitting({}).train(tmp_path, tmp_path).scorer.network

    same_steps = TRAIN | {"sample": {"epochs": 2, "batch_size": 32}}
    same_steps = merge(same_steps, {"train": {"weight_decay": 0.01, "freeze_embeddings": True}})
    tagger = fffner.train(SOURCE, method="tagger", backbone=backbone(), settings=same_steps).scorer.network
    torch.testing.assert_close(network.encoder.state_dict(), tagger.encoder.state_dict(), rtol=0, atol=0)
    assert network.moves.tolist() == structshot.count_moves(map(structshot.io_tags, tagger.sentences)).tolist()


def test_the_source_task_resumes_from_its_checkpoint(settings, backbone, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FFFNER_CHECKPOINT_SECONDS", "0")
    options = {"method": "structshot", "backbone": backbone(), "settings": settings, "checkpoints": tmp_path / "kept"}
    first = fffner.train(toy_corpus(3), **options)
    with caplog.at_level(logging.INFO):
        second = fffner.train(toy_corpus(3), **options)
    assert "Resuming from step 2 of 2" in caplog.text
    torch.testing.assert_close(second.scorer.network.state_dict(), first.scorer.network.state_dict(), rtol=0, atol=0)
