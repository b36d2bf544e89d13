"""Retraining and Dask for real: a Prefect server and worker, a scheduler and two workers, on an installed package."""

import json
import shutil
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from tiny import distinct_toy_corpus, swapped
from workspaces import eventually, free_port

from fffner.formats import write
from fffner.retraining.data import is_held_out
from fffner.storage.tables import read_records

CORPUS = distinct_toy_corpus()
ENDLESS = {"methods": {"tagger": {"sample": {"epochs": 150, "batch_size": 1}}}}


@pytest.fixture(scope="module")
def workspace(wheel, install):
    own = install(wheel)
    own.change({"retrain": {"cron": "* * * * *", "method": "tagger", "backbone": "some/tiny", "min_entities": 5}})
    own.change({"methods": {"tagger": {"sample": {"epochs": 15}}}})
    own.environment["FFFNER_CHECKPOINT_SECONDS"] = "0"  # at every step, however fast the machine
    write(CORPUS[:30], "jsonl", own.folder / "data/annotations/first.jsonl")
    return own


@pytest.fixture(scope="module")
def server(workspace, tmp_path_factory):
    with workspace.serving(tmp_path_factory.mktemp("server") / "log") as own:
        yield own


class Dask:
    def __init__(self, workspace, stack, logs):
        self.address = f"tcp://127.0.0.1:{(port := free_port())}"
        self._start = lambda name, *command: stack.enter_context(
            workspace.started(logs / name, "python", "-m", "dask", *command)
        )
        self._logs, self.workers = logs, []
        self._start("scheduler", "scheduler", *_LOOPBACK, "--port", str(port))

    def add_worker(self, *flags):
        name = f"worker-{len(self.workers)}"
        flags = [*_LOOPBACK, "--nthreads", "1", "--memory-limit", "0", "--no-nanny", *flags]
        self.workers.append(self._start(name, "worker", self.address, *flags))
        eventually(lambda: "Registered to" in (self._logs / name).read_text(), name)
        return self.workers[-1]

    def training_worker(self):
        """A worker that holds the lock of a train stage which has begun to write checkpoints."""
        for worker in self.workers:
            for path in (Path(file.path) for file in psutil.Process(worker.pid).open_files()):
                if path.name == ".model.lock" and (path.parent / "checkpoint/checkpoint.safetensors").exists():
                    return worker
        return None

    def params(self, gpu=False):
        return {"cluster": {"scheduler": self.address, "gpu": gpu}}


_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@pytest.fixture(scope="module")
def dask(workspace, server, tmp_path_factory):
    with ExitStack() as stack:
        own = Dask(workspace, stack, tmp_path_factory.mktemp("dask"))
        own.add_worker()
        own.add_worker()
        yield own


def assert_completes(server, run):
    state = server.end(run)
    assert state["type"] == "COMPLETED", state["message"]


def assert_cancelling_stops(server, run, checkpoint):
    """Training writes its checkpoint at every step."""
    eventually(checkpoint.exists, "training")
    server.post(f"flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
    assert server.end(run)["type"] == "CANCELLED"

    def is_still():
        before = checkpoint.stat().st_mtime_ns
        time.sleep(4)
        return checkpoint.stat().st_mtime_ns == before

    eventually(is_still, "training to stop", 40)
    assert not (checkpoint.parent.parent / "model").exists(), "training ran to its end"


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
    assert_outcome("Nothing new to train on since v1.", "v1")

    learned = [record for record in CORPUS if record.entities and not is_held_out(record.text, 0.2)]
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


def test_cancelling_a_retraining_run_stops_its_training(workspace, server):
    checkpoint = workspace.folder / "work/retrain/runs/annotations/tagger/some/tiny/full-0/checkpoint"
    (workspace.folder / "data/annotations/bad.jsonl").unlink(missing_ok=True)
    run = server.start("retrain", params=ENDLESS)
    assert_cancelling_stops(server, run, checkpoint / "checkpoint.safetensors")
    assert_completes(server, server.start("retrain"))


def test_asking_for_a_gpu_that_no_worker_has_fails_before_any_work(workspace, server, dask):
    state = server.end(server.start("benchmark", params=dask.params(gpu=True)))
    assert state["type"] == "FAILED" and "no worker with a GPU" in state["message"]
    assert not (workspace.folder / "work/benchmark").exists()


def test_dask_gives_the_local_results_though_a_worker_dies_in_training(workspace, server, dask):
    def results():
        work = workspace.folder / "work/benchmark"
        files = [*work.rglob("evaluation/*"), workspace.folder / "reports/benchmark/metrics.json"]
        return {file: file.read_text() if file.suffix == ".json" else list(read_records(file)) for file in files}

    run = server.start("benchmark", folds=[0, 1, 2], params=dask.params())
    eventually(dask.training_worker, "a worker in mid-training", pause=0.05).send_signal(signal.SIGKILL)
    assert_completes(server, run)
    remote = results()
    shutil.rmtree(workspace.folder / "work/benchmark")
    workspace.run("fffner", "benchmark", "--fold", "0", "--fold", "1", "--fold", "2")
    assert results() == remote and len(remote) == 7


def test_shards_go_to_gpu_workers_and_none_is_lost_or_doubled_when_one_dies(workspace, server, dask, toy_folder):
    corpus, output = workspace.folder / "corpus", workspace.folder / "found"
    (corpus / "deep").mkdir(parents=True)
    names = [f"{folder}{number}.txt" for folder in ("", "deep/") for number in range(3)]
    for number, name in enumerate(names):
        (corpus / name).write_text("\n".join(record.text for record in CORPUS[number:] * 3))
    doomed = dask.add_worker("--resources", "GPU=1")
    job = {"corpus": "corpus", "model": str(toy_folder), "lines": True}
    run = server.start("predict", **job, output="found", params=dask.params(gpu=True))
    eventually(
        lambda: list(output.rglob("*.jsonl")) and list(output.rglob(".*.tmp")), "a shard in mid-write", pause=0.02
    )
    doomed.send_signal(signal.SIGKILL)
    doomed.wait()
    done = set(output.rglob("*.jsonl"))
    time.sleep(4)
    assert set(output.rglob("*.jsonl")) == done and len(done) < len(names), "a worker with no GPU took a shard"
    dask.add_worker("--resources", "GPU=1")
    assert_completes(server, run)

    assert_completes(server, server.start("predict", **job, output="local"))
    assert sorted(output.rglob("*.jsonl")) == sorted(output / f"{name}.jsonl" for name in names)
    for number, name in enumerate(names):
        lines = (output / f"{name}.jsonl").read_text()
        assert lines == (workspace.folder / f"local/{name}.jsonl").read_text()
        assert [json.loads(line)["text"] for line in lines.splitlines()] == [r.text for r in CORPUS[number:] * 3]
    assert not list(output.rglob(".*.tmp"))


def test_cancelling_a_benchmark_stops_its_training_on_the_workers(workspace, server, dask):
    run = server.start("benchmark", methods=["tagger"], shots=["full"], params=ENDLESS | dask.params())
    folder = workspace.folder / "work/benchmark/runs/toy/tagger/some/tiny/full-0"
    assert_cancelling_stops(server, run, folder / "checkpoint/checkpoint.safetensors")
