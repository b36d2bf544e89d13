"""Dask for real: a Prefect server and worker, a scheduler and its workers, on an installed package."""

import json
import os
import shutil
import signal
import time

import pytest
from clusters import dask_cluster
from installs import new_workspace
from tiny import ENDLESS, distinct_toy_corpus
from workspaces import eventually

from fffner.storage.tables import read_records

pytestmark = pytest.mark.slow

CORPUS = distinct_toy_corpus()


@pytest.fixture(scope="module")
def served(installed, backbone, tmp_path_factory):
    base = tmp_path_factory.mktemp("cluster")
    workspace = new_workspace(installed, base, backbone())
    workspace.environment["FFFNER_CHECKPOINT_SECONDS"] = "0"  # at every step, however fast the machine
    with workspace.serving(base / "log") as server:
        yield workspace, server


@pytest.fixture
def workspace(served):
    """With nothing done yet."""
    shutil.rmtree(served[0].folder / "work", ignore_errors=True)
    return served[0]


@pytest.fixture
def server(served):
    return served[1]


@pytest.fixture
def dask(workspace, tmp_path):
    with dask_cluster(workspace, tmp_path) as cluster:
        cluster.add_worker()
        yield cluster


def assert_completes(server, run):
    state = server.end(run)
    assert state["type"] == "COMPLETED", state["message"]


def test_asking_for_a_gpu_that_no_worker_has_fails_before_any_work(workspace, server, dask):
    state = server.end(server.start("benchmark", params=dask.params(gpu=True)))
    assert state["type"] == "FAILED" and "no worker with a GPU" in state["message"]
    assert not (workspace.folder / "work/benchmark").exists()


def test_dask_gives_the_local_results_though_a_worker_dies_in_training(workspace, server, dask):
    def results():
        work = workspace.folder / "work/benchmark"
        files = [*work.rglob("evaluation/*"), workspace.folder / "reports/benchmark/metrics.json"]
        return {file: file.read_text() if file.suffix == ".json" else list(read_records(file)) for file in files}

    dask.add_worker()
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

    def finished():
        return {path for name in names if (path := output / f"{name}.jsonl").exists()}

    eventually(lambda: finished() and list(output.glob(".fffner/work/*")), "an unfinished shard", pause=0.02)
    doomed.send_signal(signal.SIGKILL)
    doomed.wait()
    done = finished()
    time.sleep(4)
    assert finished() == done and len(done) < len(names), "a worker with no GPU took a shard"
    dask.add_worker("--resources", "GPU=1")
    assert_completes(server, run)

    assert_completes(server, server.start("predict", **job, output="local"))
    assert sorted(output.rglob("*.jsonl")) == sorted(output / f"{name}.jsonl" for name in names)
    for number, name in enumerate(names):
        lines = (output / f"{name}.jsonl").read_text()
        assert lines == (workspace.folder / f"local/{name}.jsonl").read_text()
        assert [json.loads(line)["text"] for line in lines.splitlines()] == [r.text for r in CORPUS[number:] * 3]
    assert not list(output.glob(".fffner/work/*"))


def test_cancelling_a_benchmark_stops_its_training_on_the_workers(workspace, server, dask):
    run = server.start("benchmark", methods=["tagger"], shots=["full"], params=ENDLESS | dask.params())
    folder = workspace.folder / "work/benchmark/runs/toy/tagger/some/tiny/full-0"
    server.assert_cancelling_stops(run, folder / "checkpoint/checkpoint.safetensors")


def test_a_failure_on_a_worker_loses_no_other_run(workspace, server, dask):
    state = server.end(server.start("benchmark", methods=["genre", "tagger"], params=dask.params()))
    assert state["type"] == "FAILED" and "1 of 2 runs failed" in state["message"]
    assert "encoder-decoder" in state["message"]
    assert (workspace.folder / "work/benchmark/runs/toy/tagger/some/tiny/5-0/evaluation/metrics.json").exists()


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_a_cpu_worker_takes_the_threads_that_it_was_given(workspace, server, tmp_path, monkeypatch):
    monkeypatch.setitem(workspace.environment, "OMP_NUM_THREADS", "2")
    with dask_cluster(workspace, tmp_path) as dask:
        dask.add_worker(nanny=True)  # it is the nanny that sets MKL_NUM_THREADS
        server.complete("benchmark", methods=["tagger"], params=dask.params())
    manifest = workspace.folder / "work/benchmark/runs/toy/tagger/some/tiny/5-0/model/manifest.json"
    assert "2 threads" in json.loads(manifest.read_text())["training"]["hardware"]
