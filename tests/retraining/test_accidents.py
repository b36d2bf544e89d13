import signal
from collections import Counter

import accidents
import pytest
from tiny import LEARN, distinct_toy_corpus

import fffner
from fffner.flows import graphs
from fffner.pipeline.jobs import Inline
from fffner.pipeline.params import Params
from fffner.storage.hashes import hash_path

CORPUS = distinct_toy_corpus()


@pytest.fixture
def due(workspace):
    """v1 serves, and there is more to train on."""
    workspace.drop("a.jsonl", CORPUS[:20])
    workspace.retrain()
    workspace.drop("b.jsonl", CORPUS[20:40])
    workspace.change({"retrain": {"tolerance": 100}})
    inbox = hash_path(workspace.folder / "data/annotations")
    yield workspace
    assert hash_path(workspace.folder / "data/annotations") == inbox


def assert_serves(workspace, name):
    assert workspace.serving_version == name
    assert fffner.load(workspace.folder / "models/current").labels == ("LOC", "PER")


@pytest.mark.slow
def test_a_kill_at_every_step_leaves_the_model_and_repeats_nothing(due, tmp_path):
    settings = {"sample": {"epochs": 2}, "train": {**LEARN["train"], "min_f1": 0}}
    due.change({"retrain": {"method": "fff"}, "methods": {"fff": settings}})
    due.environment["FFFNER_CHECKPOINT_SECONDS"] = "0"
    log = tmp_path / "log"
    steps = ["inbox.json", "full-0", "proposal", "samples", "checkpoint.safetensors", "model", "v2"]
    for write in [*steps, "versions.json", "current"]:
        assert accidents.run(due, log, die_before=write) == -signal.SIGKILL, write
        assert_serves(due, "v1")
    assert accidents.run(due, log) == 0
    assert_serves(due, "v2")
    written = Counter(log.read_text().splitlines())
    assert [written[name] for name in ("proposal", "samples", "model", "v2")] == [1] * 4
    manifest = fffner.load(due.folder / "models/current").manifest
    assert written["checkpoint.safetensors"] == manifest.training.steps
    assert [version.name for version in due.registry.read().versions] == ["v1", "v2"]
    assert not [*due.folder.glob("models/.*.tmp"), *due.folder.glob("work/retrain/*")]
    due.registry.back_up()


@pytest.mark.slow
def test_a_disk_that_takes_no_more_leaves_the_model_and_the_next_run_completes(due, tmp_path):
    for number, most_bytes in enumerate((900, 4000, 100_000)):
        log = tmp_path / f"log-{number}"
        assert accidents.run(due, log, most_bytes=most_bytes) == 1
        assert "Cannot write" in log.read_text()
        assert_serves(due, "v1")
    assert accidents.run(due, log := tmp_path / "log") == 0
    assert "proposal" not in log.read_text().splitlines()
    assert_serves(due, "v2")


@pytest.mark.slow
def test_of_two_runs_at_once_one_trains(due, tmp_path):
    log = tmp_path / "log"
    for process in [accidents.start(due, log), accidents.start(due, log)]:
        process.join(300)
        assert process.exitcode == 0
    written = Counter(log.read_text().splitlines())
    assert [written[line] for line in ("model", "v2 is promoted.", "Nothing new to train on since v2.")] == [1, 1, 1]
    assert_serves(due, "v2")


def test_a_rollback_need_not_wait_for_training_and_the_new_model_is_compared_with_the_version_that_it_serves(due):
    due.retrain()

    class RollingBack(Inline):
        def _start(self, job):
            if job.name == "train":
                due.registry.roll_back()
            super()._start(job)

    version = graphs.retrain(RollingBack(), due.folder, Params.load(due.folder), force=True).version
    assert version.comparison.current_version == "v1"
    assert due.registry.read().served == ["v1", "v3"]
