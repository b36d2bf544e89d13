"""More of the benchmark deployment, on a real Prefect server."""

import json

import pytest
from tiny import ROOT, toy_corpus
from workspaces import eventually

pytestmark = pytest.mark.slow

RUN = "runs/toy/fff/some/tiny/5-0"


@pytest.fixture
def server(fresh_workspace, tmp_path):
    with fresh_workspace.serving(tmp_path / "log") as server:
        yield server


def test_the_deployments_parameters_choose_runs_and_a_failure_loses_no_other(fresh_workspace, server):
    chosen = {"datasets": ["ontonotes", "sample"], "methods": ["tagger"], "shots": [2], "folds": [1]}
    command = ["prefect", "deployment", "run", "fffner/benchmark", "--watch", "--watch-interval", "1"]
    with pytest.raises(AssertionError, match="Failed"):
        fresh_workspace.run(*command, "--params", json.dumps(chosen))
    assert (fresh_workspace.folder / "work/benchmark/runs/sample/tagger/some/tiny/2-1/evaluation/metrics.json").exists()
    page = (fresh_workspace.folder / "reports/benchmark/report.html").read_text()
    assert ".words" in page and "model-labelled" in page
    eventually(
        lambda: any("70 test sentences" in line["message"] for line in server.post("logs/filter")), "the log", 20
    )


def test_a_benchmark_row_is_stored_with_its_commit_and_without_its_text(fresh_workspace, server, tmp_path):
    program = (
        "import sys; sys.path.append(sys.argv.pop(1)); import rows;"
        "rows.ROWS = [rows.Row('tiny', 'toy', 1, backbone='some/tiny')]; import accuracy; accuracy.main()"
    )
    command = ["python", "-c", program, ROOT / "benchmarks", "--output", tmp_path]
    fresh_workspace.change({"evaluate": {"resamples": 50}})
    with pytest.raises(AssertionError, match="Commit these changes first"):
        fresh_workspace.run(*command)
    fresh_workspace.commit()
    fresh_workspace.run(*command)
    stored = json.loads(text := (tmp_path / "tiny/toy-0.json").read_text())
    metrics = json.loads((fresh_workspace.folder / f"work/benchmark/{RUN}/evaluation/metrics.json").read_text())
    assert stored["commit"] == fresh_workspace.run("git", "rev-parse", "HEAD").strip()
    assert stored["scores"]["f1"] == metrics["f1"] > 50
    assert not any(record.text in text for record in toy_corpus(30))
