"""More of the benchmark deployment, on a real Prefect server."""

import json

import pytest
from workspaces import eventually

pytestmark = pytest.mark.slow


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
