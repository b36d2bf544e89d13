"""Live learning with the real Label Studio, which gets an environment of its own in build/label-studio."""

import os
import secrets
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
from filelock import FileLock
from tiny import ROOT, SAMPLE, distinct_toy_corpus
from workspaces import Workspace, eventually, free_port

from fffner.evaluation.metrics import measure
from fffner.formats import read_annotations
from fffner.formats.writers.tools import StudioNames, labelling_config, span_result
from fffner.records import Entity, Record

pytestmark = pytest.mark.slow

REQUIREMENT = "label-studio==1.23.2"
ENVIRONMENT = ROOT / "build" / "label-studio"
BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
USER, PASSWORD, TOKEN = "annotator@example.com", secrets.token_hex(8), secrets.token_hex(16)
SETTINGS = {
    **dict.fromkeys(["COLLECT_ANALYTICS", "LATEST_VERSION_CHECK"], "false"),
    **dict.fromkeys(["SENTRY_DSN", "FRONTEND_SENTRY_DSN"], ""),
    "FEATURE_FLAGS_OFFLINE": "true",
    # Its own setting for a backend on the same machine.
    **dict.fromkeys(["ML_BLOCK_LOCAL_IP", "SSRF_PROTECTION_ENABLED"], "false"),
    "fflag_feat_utc_210_prediction_validation_15082025": "true",
    "NO_PROXY": "127.0.0.1",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("label-studio")


@pytest.fixture(scope="module")
def studio(home):
    """A client of its API."""
    ENVIRONMENT.parent.mkdir(exist_ok=True)
    with FileLock(ENVIRONMENT.with_suffix(".lock")):
        if not (ENVIRONMENT / "bin" / "label-studio").exists():
            subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
            subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "--quiet", "--no-compile", REQUIREMENT], check=True)
    port = free_port()
    folders = dict.fromkeys(["LABEL_STUDIO_BASE_DATA_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(home))
    command = [ENVIRONMENT / "bin" / "label-studio", "start", "--no-browser", "--internal-host", "127.0.0.1"]
    command += ["--port", str(port), "--username", USER, "--password", PASSWORD]
    command += ["--user-token", TOKEN, "--enable-legacy-api-token"]
    headers = {"Authorization": f"Token {TOKEN}"}
    with (
        Workspace(home, os.environ | SETTINGS | folders).started(home / "log", *command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=120) as client,
    ):

        def is_up():
            assert process.poll() is None, (home / "log").read_text()
            with suppress(httpx.TransportError):
                return client.get("/health/").is_success

        eventually(is_up, "Label Studio")
        yield client


def call(studio, method, path, body=None):
    reply = studio.request(method, f"/api/{path}", json=body)
    assert reply.is_success, reply.text
    return reply.json() if reply.content else None


def new_project(studio, records, service=None):
    """Returns the ids of the project and of its tasks."""
    labels = {entity.label for record in records for entity in record.entities}
    config = labelling_config(labels, StudioNames("names", "note", "body"))
    project = call(studio, "POST", "projects/", {"title": "Freight notes", "label_config": config})["id"]
    if service:
        connect(studio, project, service)
    tasks = [{"data": {"body": record.text}} for record in records]
    return project, call(studio, "POST", f"projects/{project}/import?return_task_ids=true", tasks)["task_ids"]


def connect(studio, project, service):
    backend = {"project": project, "title": "fffner", "url": str(service.base_url.join("/label-studio"))}
    assert call(studio, "POST", "ml/", backend)["state"] == "CO"


def annotation(record):
    return {"result": [span_result(entity, number, "names", "note") for number, entity in enumerate(record.entities)]}


def stored(folder):
    return {r.text: r.entities for path in folder.glob("project-*/*.json") for r in read_annotations(path)}


def test_predictions_improve_over_twenty_tasks(studio, host_process, tmp_path):
    _, service, log = host_process("--learn", tmp_path / "live", "--backbone", BACKBONE)
    awkward = Record("📦 Ask Ida\r\nBerg now.", (Entity(6, 15, "PERSON", "Ida\r\nBerg"),))
    taught, unseen = [*read_annotations(SAMPLE / "train.jsonl")[:19], awkward], read_annotations(SAMPLE / "dev.jsonl")
    project, tasks = new_project(studio, [*taught, *unseen], service)

    def f1_after(count):
        eventually(lambda: not count or f"Annotated tasks: {count}." in log.read_text(), "the fit", 60)
        chosen = {"selectedItems": {"all": False, "included": tasks[20:]}}
        call(studio, "POST", f"dm/actions?id=retrieve_tasks_predictions&project={project}", chosen)
        latest = {p["task"]: p for p in sorted(call(studio, "GET", f"predictions/?project={project}"), key=by_id)}
        values = ([result["value"] for result in latest[task]["result"]] for task in tasks[20:])
        found = [[Entity(v["start"], v["end"], v["labels"][0], v["text"]) for v in task] for task in values]
        return measure(unseen, found, resamples=1).f1

    def by_id(prediction):
        return prediction["id"]

    scores, made = [f1_after(0)], []
    for count, (task, record) in enumerate(zip(tasks, taught, strict=False), 1):
        made.append(call(studio, "POST", f"tasks/{task}/annotations/", annotation(record))["id"])
        if count in (2, 20):
            scores.append(f1_after(count))
    assert 0 == scores[0] < scores[1] < scores[2] - 10
    assert scores[2] > 55
    assert stored(tmp_path / "live") == {record.text: record.entities for record in taught}

    newest = sorted(call(studio, "GET", f"predictions/?project={project}"), key=by_id)[-len(unseen) :]
    sampling = {"sampling": "Uncertainty sampling", "model_version": newest[0]["model_version"]}
    call(studio, "PATCH", f"projects/{project}/", sampling)
    doubt = {prediction["task"]: prediction["score"] for prediction in newest}
    assert doubt[call(studio, "GET", f"projects/{project}/next/")["id"]] == min(doubt.values()) < max(doubt.values())

    call(studio, "PATCH", f"annotations/{made[0]}/", {"result": []})
    call(studio, "DELETE", f"annotations/{made[1]}/")
    call(studio, "DELETE", f"tasks/{tasks[2]}/")
    call(studio, "POST", f"tasks/{tasks[20]}/annotations/", {"result": [], "was_cancelled": True})
    assert stored(tmp_path / "live") == {taught[0].text: ()} | {record.text: record.entities for record in taught[3:]}
    assert TOKEN not in log.read_text()
    assert "Warning" not in log.read_text()


@pytest.mark.parametrize("kind", ["legacy", "personal"])
def test_with_a_token_it_catches_up_on_what_it_missed(kind, studio, home, host_process, backbone, tmp_path):
    records = read_annotations(SAMPLE / "train.jsonl")[:4]
    project, tasks = new_project(studio, records)

    def annotate(index):
        return call(studio, "POST", f"tasks/{tasks[index]}/annotations/", annotation(records[index]))["id"]

    def holds(*indices):
        expected = {records[index].text: records[index].entities for index in indices}
        eventually(lambda: stored(tmp_path / "live") == expected, "the service to catch up", 60)

    token = TOKEN if kind == "legacy" else call(studio, "POST", "token/")["token"]
    variables = {"LABEL_STUDIO_URL": str(studio.base_url), "LABEL_STUDIO_API_KEY": token, "NO_PROXY": "127.0.0.1"}
    flags = ["--learn", tmp_path / "live", "--backbone", backbone()]
    first, _ = annotate(0), annotate(1)
    process, service, _ = host_process(*flags, **variables)
    connect(studio, project, service)
    holds(0, 1)

    process.kill()
    process.wait()
    call(studio, "DELETE", f"annotations/{first}/")
    annotate(3)
    *_, log = host_process(*flags, port=service.base_url.port, **variables)
    holds(1, 3)
    assert token not in log.read_text()
    assert not list(home.glob("export/*"))


def logs(log, words):
    eventually(lambda: words in log.read_text(), f"'{words}' in the log", 120)


def test_pages_of_imported_annotations_a_renamed_type_and_a_deleted_project(studio, host_process, backbone, tmp_path):
    records, folder = distinct_toy_corpus()[:10], tmp_path / "live"
    project, _ = new_project(studio, records[:1])
    many = [*records, *(Record(f"day {number}") for number in range(250))]
    tasks = [{"data": {"body": r.text}, "annotations": [annotation(r)] * 2} for r in many]
    task = call(studio, "POST", f"projects/{project}/import?return_task_ids=true", tasks)["task_ids"][0]
    variables = {"LABEL_STUDIO_URL": str(studio.base_url), "LABEL_STUDIO_API_KEY": TOKEN, "NO_PROXY": "127.0.0.1"}
    _, service, log = host_process("--learn", folder, "--backbone", backbone(), **variables)
    connect(studio, project, service)
    logs(log, "Annotated tasks: 260.")
    assert stored(folder) == {record.text: record.entities for record in many}

    config = call(studio, "GET", f"projects/{project}/")["label_config"].replace('"LOC"', '"PLACE"')
    call(studio, "PATCH", f"projects/{project}/", {"label_config": config})
    chosen = {"selectedItems": {"all": False, "included": [task]}}
    call(studio, "POST", f"dm/actions?id=retrieve_tasks_predictions&project={project}", chosen)
    [prediction] = call(studio, "GET", f"predictions/?task={task}")
    assert [result["value"]["labels"] for result in prediction["result"]] == [["PER"], ["PLACE"]]

    call(studio, "DELETE", f"projects/{project}/")  # which sends no event
    logs(log, "has been deleted")
    assert (len(stored(folder)), len(stored(folder / ".deleted"))) == (0, 260)


def test_with_no_key_the_log_says_what_was_missed_and_who_disagrees(studio, host_process, backbone, tmp_path):
    records = distinct_toy_corpus()[:4]
    project, tasks = new_project(studio, records)
    for task, record in zip(tasks[:2], records, strict=False):
        call(studio, "POST", f"tasks/{task}/annotations/", annotation(record))
    call(studio, "POST", f"tasks/{tasks[2]}/annotations/", {"result": [], "was_cancelled": True})
    _, service, log = host_process("--learn", tmp_path / "live", "--backbone", backbone())
    connect(studio, project, service)
    for record in records[3], Record(records[3].text):
        call(studio, "POST", f"tasks/{tasks[3]}/annotations/", annotation(record))
    logs(log, "lacks 2 of the 4 annotations")
    logs(log, f"disagree on these tasks: {tasks[3]}.")


def test_tasks_beyond_one_requests_limit_are_asked_for_again(studio, host_process, rules_model, backbone, tmp_path):
    _, service, _ = host_process(rules_model(), "--learn", tmp_path / "live", "--backbone", backbone())
    record = Record("Oslo".ljust(100_000), (Entity(0, 4, "LOC", "Oslo"),))
    project, _ = new_project(studio, [record] * 23, service)
    for expected in (20, 23):
        call(studio, "POST", f"dm/actions?id=retrieve_tasks_predictions&project={project}", {})
        assert len(call(studio, "GET", f"predictions/?project={project}")) == expected
