"""Real processes that are killed or interrupted, with only the libraries of fffner-runtime."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from tiny import ROOT, toy_corpus
from workspaces import eventually

MODEL = ROOT / "tests/fixtures/exports-format-2/probe"
PROGRAM = """
import sys
for name in "torch transformers prefect filelock pyarrow polars pandas scipy sklearn".split():
    sys.modules[name] = None
from fffner.cli import main
main()
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, a helper process is among the children")


def command(table, *flags):
    return [sys.executable, "-c", PROGRAM, "predict", MODEL, table, *flags]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = ({"id": number, "text": f"{record.text} {number}"} for number, record in enumerate(toy_corpus(1500)))
    (path := tmp_path_factory.mktemp("table") / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="module")
def expected(table):
    return subprocess.check_output(command(table))


@pytest.fixture
def start(table, tmp_path):
    started = []

    def start_run():
        flags = "-o", f"{tmp_path}/", "--workers", "2"
        started.append(psutil.Popen(command(table, *flags), stderr=subprocess.PIPE, text=True, start_new_session=True))
        return started[-1]

    yield start_run
    for run in started:
        with run:
            if run.poll() is None:
                run.kill()


def busy_workers(run, folder):
    eventually(lambda: len(list(folder.glob(".fffner/work/*/*.entities"))) > 2, "finished parts", 120, 0.005)
    return run.children()


def have_ended(processes):
    try:
        return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("how", ["kill", pytest.param("ctrl-c", marks=pytest.mark.slow)])
def test_a_stopped_run_leaves_no_process_and_goes_on_inside_the_table(how, start, expected, tmp_path):
    workers = busy_workers(run := start(), tmp_path)
    if how == "kill":
        run.kill()
    else:
        os.killpg(run.pid, signal.SIGINT)
    assert "Traceback" not in run.communicate()[1] and run.returncode and len(workers) == 2
    eventually(lambda: have_ended(workers), "the end of the workers", 30, 0.01)
    assert not (tmp_path / "t.jsonl.jsonl").exists()
    next(tmp_path.glob(".fffner/work/*/*.entities")).write_text("[[")  # as after a power cut
    runs = [start(), start()]
    said = "".join(run.communicate()[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0] and "0 predicted, 1 done earlier" in said
    assert int(re.search(r"(\d+) of its \d+ parts are done", said)[1]) >= 1
    assert (tmp_path / "t.jsonl.jsonl").read_bytes() == expected


@pytest.mark.slow
def test_a_killed_worker_is_reported_and_its_part_is_done_again(start, expected, tmp_path):
    busy_workers(run := start(), tmp_path)[0].kill()
    assert "was killed, perhaps for lack of memory" in run.communicate()[1] and run.returncode == 0
    assert (tmp_path / "t.jsonl.jsonl").read_bytes() == expected


def test_a_file_that_kills_every_worker_fails(start, tmp_path):
    busy_workers(run := start(), tmp_path)
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for worker in run.children():
                worker.kill()
    assert "twice, the worker that had it was killed" in run.communicate()[1] and run.returncode == 1
    assert not (tmp_path / "t.jsonl.jsonl").exists()
