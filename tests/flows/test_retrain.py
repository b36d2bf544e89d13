"""The retrain deployment, on a real Prefect server and worker and an installed package."""

import json
import signal
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest
from tiny import ENDLESS, distinct_toy_corpus, swapped
from workspaces import eventually, free_port, is_listening

from fffner.formats import write

pytestmark = pytest.mark.slow

CORPUS = distinct_toy_corpus()
CHECKPOINT = "work/retrain/runs/annotations/tagger/some/tiny/full-0/checkpoint/checkpoint.safetensors"


@pytest.fixture
def workspace(fresh_workspace):
    fresh_workspace.change({"methods": {"tagger": {"sample": {"epochs": 15}}}})
    fresh_workspace.environment["FFFNER_CHECKPOINT_SECONDS"] = "0"  # at every step, however fast the machine
    write(CORPUS[:30], "jsonl", fresh_workspace.folder / "data/annotations/first.jsonl")
    return fresh_workspace


@pytest.fixture
def server(workspace, tmp_path):
    workspace.change({"retrain": {"cron": "* * * * *"}})
    with workspace.serving(tmp_path / "log") as server:
        yield server


def test_the_schedule_fires_and_each_drop_gets_its_decision(workspace, server):
    deployment = server.deployment("retrain")
    assert deployment["global_concurrency_limit"]["limit"] == 1
    begun = {"flow_runs": {"state": {"type": {"any_": ["RUNNING", "COMPLETED", "FAILED"]}}}}
    scheduled = eventually(lambda: server.post("flow_runs/filter", begun), "the schedule")[0]
    assert scheduled["auto_scheduled"]
    server.post(
        f"deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}", {"active": False}, "PATCH"
    )
    inbox, current = workspace.folder / "data/annotations", workspace.folder / "models/current"

    def outcome(run=None):
        state = server.end(run := run or server.start("retrain"))
        return state["type"], server.artifact(run), current.resolve().parent.name

    def assert_outcome(headline, serving, run=None):
        state, artifact, name = outcome(run)
        assert (state, artifact.splitlines()[0], name) == ("COMPLETED", f"# {headline}", serving), artifact
        return artifact

    assert_outcome("v1 is promoted.", "v1", scheduled["id"])
    steps = ["collect", "prepare", "propose", "sample", "train", "store", "track", "judge", "decision"]
    shortcuts = {("prepare", "sample"), ("prepare", "train"), ("propose", "train"), ("prepare", "store")}
    assert server.edges(scheduled["id"], "decision") == {*pairwise(steps), *shortcuts}
    assert_outcome("Nothing new to train on since v1.", "v1")

    learned = [record for record in CORPUS[10:] if record.entities]
    write([*CORPUS[30:], *swapped(learned[-1:])], "conll", inbox / "more.conll")
    assert "F1 of PER" in assert_outcome("v2 is promoted.", "v2")

    write(learned[-1:], "jsonl", inbox / "correction.jsonl")
    assert "correction.jsonl, line 1 replaces" in assert_outcome("v3 is promoted.", "v3")

    (inbox / "bad.jsonl").write_text(broken := '{"text": "Tom", "entities": []}\n{"text": "Ida li')
    state, artifact, name = outcome()
    assert (state, name) == ("FAILED", "v3") and "bad.jsonl, line 2" in artifact
    assert (inbox / "bad.jsonl").read_text() == broken

    write(swapped(learned), "jsonl", inbox / "bad.jsonl")
    assert "worse by more than the tolerance" in assert_outcome("v4 is rejected.", "v3")
    (workspace.folder / "text.txt").write_text(CORPUS[0].text)
    found = json.loads(workspace.run("fffner", "predict", "models/current", "text.txt"))
    assert [entity["label"] for entity in found["entities"]] == ["PER", "LOC"]


def test_cancelling_a_retraining_run_stops_its_training(workspace, tmp_path):
    with workspace.serving(tmp_path / "log") as server:
        server.assert_cancelling_stops(server.start("retrain", params=ENDLESS), workspace.folder / CHECKPOINT)
        server.complete("retrain")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL, signal.SIGHUP], ids=lambda stop: stop.name)
def test_a_server_stopped_in_mid_run_leaves_no_process_and_its_successor_goes_on(stop, workspace, tmp_path):
    with workspace.serving(tmp_path / "first", port := free_port()) as server:
        dead = server.start("retrain", params=ENDLESS)
        eventually((workspace.folder / CHECKPOINT).exists, "training")
        processes = psutil.Process(server.process.pid).children(recursive=True)
        server.process.send_signal(stop)
        server.process.wait(90)
    if stop == signal.SIGHUP:
        eventually(lambda: not is_listening(port) and not any(map(is_alive, processes)), "the processes' end", 60)
    workspace.change({"retrain": {"cron": "* * * * *"}})
    with workspace.serving(tmp_path / "second", port) as server:
        assert not any(map(is_alive, processes))
        assert server.end(dead)["type"] == "CRASHED"
        completed = {"flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
        assert eventually(lambda: server.post("flow_runs/filter", completed), "the schedule", 240)[0]["auto_scheduled"]
    assert (workspace.folder / "models/current").resolve().parent.name == "v1"
