import logging
import shutil

import pytest
import torch
from tiny import GLANCE, SAMPLE, toy_corpus

import fffner
from fffner.config.method import TrainSettings
from fffner.encoders.loading import load_config
from fffner.evaluation.metrics import measure
from fffner.formats import read_annotations
from fffner.methods.fff.network import FffNetwork
from fffner.storage.tables import write_rows
from fffner.training.fitting import Fitting, make_context
from fffner.training.trainer import learning_rate_factor

SHORT = {"sample": {"epochs": 3}, "train": {"min_f1": 0, "learning_rate": 1e-3}}


@pytest.fixture
def with_dropout(backbone, tmp_path):
    folder = str(shutil.copytree(backbone(), tmp_path / "backbone"))
    config = load_config(folder)
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.1
    config.save_pretrained(folder)
    return folder


def train(folder, settings=SHORT, **options):
    return fffner.train(toy_corpus(), backbone=folder, settings=settings, **options)


def weights(model):
    return torch.cat([tensor.flatten() for tensor in model.scorer.network.state_dict().values()])


def before_each_loss(monkeypatch, act):
    real = FffNetwork.loss

    def loss(self, examples, step):
        act(examples)
        return real(self, examples, step)

    monkeypatch.setattr(FffNetwork, "loss", loss)


def test_the_same_seed_gives_the_same_model_and_leaves_the_callers_generator_alone(with_dropout):
    state = torch.get_rng_state()
    first = weights(train(with_dropout, seed=1))
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(3)
    assert torch.equal(weights(train(with_dropout, seed=1)), first)
    assert not torch.equal(weights(train(with_dropout, seed=2)), first)


def interrupt(folder, checkpoints, monkeypatch, steps):
    calls = iter(range(steps))

    def count(_):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setenv("FFFNER_CHECKPOINT_SECONDS", "0")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_each_loss(patch, count)
        train(folder, checkpoints=checkpoints)


def test_a_resumed_run_equals_an_unbroken_one(with_dropout, tmp_path, monkeypatch, caplog):
    unbroken = train(with_dropout)
    interrupt(with_dropout, tmp_path / "checkpoint", monkeypatch, 7)
    with caplog.at_level(logging.INFO):
        resumed = train(with_dropout, checkpoints=tmp_path / "checkpoint")
    assert "Resuming from step 7" in caplog.text
    assert torch.equal(weights(resumed), weights(unbroken))
    assert resumed.manifest.training.losses == unbroken.manifest.training.losses


def test_another_runs_checkpoint_and_a_damaged_one_are_passed_over(backbone, tmp_path, monkeypatch):
    interrupt(backbone(), tmp_path, monkeypatch, 2)
    expected = weights(train(backbone(), seed=5))
    assert torch.equal(weights(train(backbone(), seed=5, checkpoints=tmp_path)), expected)
    (tmp_path / "checkpoint.safetensors").write_bytes(b"half a file")
    assert torch.equal(weights(train(backbone(), seed=5, checkpoints=tmp_path)), expected)


def test_training_reads_the_sampled_files(backbone, tmp_path, monkeypatch):
    fitting = Fitting(make_context("fff", backbone(), GLANCE, {"PER": "person", "LOC": "location"}), toy_corpus())
    fitting.propose(tmp_path)
    rows = [{"step": step, "sentence": 3, "start": step, "end": 3, "label": None} for step in (0, 1)]
    write_rows(fitting.sample(tmp_path, tmp_path)[0], "examples", rows)
    seen = []
    before_each_loss(monkeypatch, seen.append)
    fitting.train(tmp_path, tmp_path)
    assert seen == [[(3, 0, 3, None)], [(3, 1, 3, None)]]


@pytest.mark.parametrize("room", [5, 0])
def test_running_out_of_memory_shrinks_the_micro_batch(room, backbone, monkeypatch):
    expected, sizes = train(backbone()).manifest.training, []

    def allocate(examples):
        if len(examples) > room:
            raise torch.OutOfMemoryError
        sizes.append(len(examples))

    before_each_loss(monkeypatch, allocate)
    if room:
        training = train(backbone()).manifest.training
        assert training.steps == expected.steps < len(sizes)
        assert training.losses == pytest.approx(expected.losses, rel=0.2)  # the heads' dropout differs
    else:
        with pytest.raises(fffner.TrainingError, match=r"out of memory.*smaller backbone"):
            train(backbone())


def test_a_run_that_diverges_says_what_to_change(backbone):
    with pytest.raises(fffner.TrainingError, match=r"diverged.*Lower train\.learning_rate"):
        train(backbone(), {"train": {"learning_rate": 1e30}})


def test_a_run_that_learns_nothing_says_what_to_change(backbone):
    with pytest.raises(fffner.TrainingError, match=r"learned nothing.*sample\.epochs"):
        idle = {"sample": {"epochs": 1}, "train": {"learning_rate": 1e-9, "min_f1": 60}}
        train(backbone(), idle | {"model": {"probe_weight": 0}})


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_follows_float32(precision, backbone, monkeypatch):
    expected = train(backbone()).manifest.training.losses
    monkeypatch.setenv("FFFNER_PRECISION", precision)
    training = train(backbone()).manifest.training
    assert training.hardware.endswith(precision)
    assert training.losses == pytest.approx(expected, rel=0.3)


def test_the_schedule_warms_up_and_decays():
    factors = [learning_rate_factor(index, 10, TrainSettings(warmup=0.2)) for index in range(10)]
    assert factors == pytest.approx([1 / 3, 2 / 3, *(n / 8 for n in range(8, 0, -1))])


def test_a_small_pretrained_backbone_learns_to_find_unseen_entities():
    backbone, settings = "sentence-transformers/all-MiniLM-L6-v2", {"train": {"learning_rate": 2e-4}}
    model = fffner.train(read_annotations(SAMPLE / "export.jsonl")[:25], backbone=backbone, settings=settings)
    gold = read_annotations(SAMPLE / "test.jsonl")
    assert measure(gold, [record.entities for record in model.predict_many(gold)]).f1 > 45
