"""One real run each of DVC, Prefect and Dask, on an installed wheel and a tiny model."""

import json
import shutil
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from clusters import dask_cluster
from installs import copy_workspace
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect
from workspaces import stages_run

RUN = "runs/toy/fff/some/tiny/5-0"
EDGES = {
    ("ingest", "validate"),
    *((upstream, "split") for upstream in ("ingest", "validate")),
    ("split", "propose"),
    *((upstream, "sample") for upstream in ("split", "propose")),
    *((upstream, "train") for upstream in ("split", "propose", "sample")),
    *((upstream, "score") for upstream in ("ingest", "split", "train")),
    ("score", "evaluate"),
    ("evaluate", "report"),
}


def test_dvc_repro_writes_the_reports_and_then_does_nothing(reproduced):
    metrics = json.loads((reproduced.folder / "reports/metrics.json").read_text())
    assert next(iter(metrics.values()))["f1"] > 50
    assert "<svg" in (reproduced.folder / "reports/report.html").read_text()
    assert (reproduced.folder / "reports/data-docs/toy/index.html").exists()
    assert stages_run(reproduced.run("dvc", "repro")) == []
    assert reproduced.run("git", "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ({"methods": {"fff": {"train": {"learning_rate": 1e-3}}}}, {"train", "score"}),
        ({"methods": {"fff": {"sample": {"epochs": 2}}}}, {"sample", "train", "score"}),
        ({"methods": {"tagger": {"sample": {"epochs": 2}}}}, set()),
    ],
)
def test_a_parameter_touches_only_the_stages_that_read_it(change, stale, reproduced):
    """Scoring reads the training parameters, because it cross-validates when there is no test split."""
    reproduced.change(change)
    status = json.loads(reproduced.run("dvc", "status", "--json"))
    assert {name.partition("@")[0] for name in status} == {"code", *stale}


def test_the_name_of_a_custom_data_set_never_reaches_the_shell(reproduced):
    reproduced.change({"data": {"custom": {"a'; touch planted; echo '": "data/toy"}}})
    with pytest.raises(AssertionError, match="is no name for a data set"):
        reproduced.run("dvc", "repro", "--keep-going", "watch")
    assert not (reproduced.folder / "planted").exists()


@pytest.fixture(scope="module")
def served(reproduced_once, tmp_path_factory):
    workspace = copy_workspace(reproduced_once, base := tmp_path_factory.mktemp("served"))
    with workspace.serving(base / "log") as server:
        yield workspace, server


def test_the_deployment_shows_its_graph_and_gives_the_metrics_of_dvc(served):
    workspace, server = served
    shutil.rmtree(workspace.folder / "work/benchmark", ignore_errors=True)
    workspace.run("prefect", "deployment", "run", "fffner/benchmark", "--watch", "--watch-interval", "1")
    files = workspace.folder
    for ours, theirs in [
        ("reports/benchmark/metrics.json", "reports/metrics.json"),
        (f"work/benchmark/{RUN}/evaluation/metrics.json", f"work/pipeline/{RUN}/evaluation/metrics.json"),
    ]:
        assert (files / ours).read_text() == (files / theirs).read_text()
    newest = server.post("flow_runs/filter", {"sort": "START_TIME_DESC"})[0]
    assert newest["name"] == "benchmark"
    run = newest["id"]
    assert server.artifact(run) == (files / "reports/benchmark/summary.md").read_text()
    assert server.edges(run, "report") == EDGES


def test_dask_runs_the_same_graph(served, tmp_path):
    workspace, server = served
    with dask_cluster(workspace, tmp_path) as dask:
        dask.add_worker()
        run = server.complete("benchmark", params=dask.params() | {"data": {"seed": 1}})
    assert server.edges(run, "report") == EDGES
    assert next(iter(json.loads((workspace.folder / "reports/benchmark/metrics.json").read_text()).values()))["f1"] > 50


def test_no_cron_means_no_active_schedule(served):
    assert [schedule["active"] for schedule in served[1].deployment("retrain")["schedules"]] == [False]


def test_the_server_answers_only_its_own_pages_and_programs(served):
    address = urlsplit(served[1].url).netloc

    def status(method, path="/api/flows/filter", **headers):
        connection = HTTPConnection(address)
        connection.request(method, path, b"{}" if method == "POST" else None, headers)
        return connection.getresponse().status

    as_json = {"Content-Type": "application/json"}
    assert status("GET", "/") == status("POST", **as_json) == 200
    for origin in (address, address.replace("127.0.0.1", "localhost")):
        assert status("POST", Origin=f"http://{origin}", **as_json) == 200
    for origin in ("https://example.org", "http://127.0.0.1:1", "null"):
        assert status("POST", Origin=origin) == status("OPTIONS", Origin=origin) == 403
    assert status("GET", "/api/health", Host="example.org") == 403
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{address}/api/events/out", origin="https://example.org", subprotocols=["prefect"], proxy=None)
