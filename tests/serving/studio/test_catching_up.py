"""What live learning does about events that it missed, and about projects that are gone."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from studio_client import TOM, Project, logs, results, stored, stored_task
from tiny import toy_corpus
from workspaces import eventually

import fffner
from fffner.records import Entity, Record
from fffner.retraining.inbox import read_inbox
from fffner.serving.studio.store import TaskStore


@pytest.fixture
def api(monkeypatch):
    """A server in the place of Label Studio's API. It gives the replies by path, and 404 for any other."""
    replies = {"/api/organizations/": [{"id": 1, "created_at": "2025-01-01T00:00:00Z"}]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            reply = replies.get(address.path, 404)
            reply = reply() if callable(reply) else reply
            if isinstance(reply, list) and address.path == "/api/tasks/":
                after = json.loads(parse_qs(address.query)["query"][0])["filters"]["items"][0]["value"]
                reply = {"tasks": [task for task in reply if task["id"] > after][:1]}
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("LABEL_STUDIO_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", "never-to-be-logged")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield replies
        server.shutdown()


def listed(*records):
    """Tasks as the API lists them."""
    return [
        {"id": task, "data": {"body": r.text}, "annotations": [{"id": 100 + task, "result": results(r)}]}
        for task, r in enumerate(records, 1)
    ]


def test_an_export_does_not_undo_events_that_came_while_it_was_fetched(tmp_path):
    store = TaskStore(tmp_path)

    def export():
        store.save(stored_task(2, Record("newer")))
        store.save(stored_task(5, Record("new")))
        store.delete_annotations({3})
        yield from [
            stored_task(2, Record("older")),
            stored_task(3, Record("deleted")),
            stored_task(4, Record("missed")),
        ]

    store.save(stored_task(1, Record("gone")))
    store.mirror(export())
    assert [text for text, _ in stored(tmp_path)] == ["newer", "missed", "new"]


def test_an_api_that_does_not_answer_deletes_nothing(host, backend, folder, monkeypatch, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", "never-to-be-logged")
        with pytest.raises(fffner.ConfigError, match="needs LABEL_STUDIO_URL"):
            host(None, backend)
        monkeypatch.setenv("LABEL_STUDIO_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        Project(host(None, backend)).annotate(1, TOM)
        eventually(lambda: "Cannot catch up on project 1" in caplog.text, "the warning", 30, 0.05)
    assert len(stored(folder)) == 1
    assert "never-to-be-logged" not in caplog.text


def test_catching_up_decides_what_is_deleted(tmp_path):
    store, text = TaskStore(tmp_path), "restored from a backup"
    first, second = stored_task(1, Record(text)), stored_task(2, Record("deleted"))
    store.delete_tasks({1})
    store.save(second)
    store.mirror([first])
    store.save(second)
    store.save(stored_task(1, Record(text, (Entity(0, 8, "PER", ""),)), 7))
    assert stored(tmp_path) == [("restored from a backup", [("restored", "PER")])]


def test_a_deleted_project_is_set_aside_whole(hosted, backend, folder, tmp_path):
    with hosted(None, backend) as client:
        project = Project(client)
        project.learn(toy_corpus(5))
        Project(client, 2).annotate(1, Record("it stays"))
        project.post("webhook", action="PROJECT_DELETED", project={"id": 1}).raise_for_status()
        eventually(lambda: project.finds(TOM.text) == [], "the model to go", 20, 0.05)
    with hosted(None, backend) as client:
        Project(client).annotate(6, Record("a late event"))
    assert stored(folder) == [("it stays", [])]
    assert len(read_inbox(folder, tmp_path / "arrivals.json").records) == 1
    assert len(stored(folder / ".deleted" / "project-1-1767225600")) == 6


def test_a_project_that_the_api_loses_is_set_aside_until_it_connects_again(api, host, backend, folder, caplog):
    project = Project(host(None, backend))
    api |= {"/api/projects/1/": project.facts, "/api/tasks/": listed(TOM)}
    project.version()
    eventually(lambda: project.finds(TOM.text), "the catching up", 20, 0.05)
    del api["/api/projects/1/"]
    logs(caplog, "Project 1 has been deleted")
    assert len(stored(folder / ".deleted")) == 1
    with pytest.raises(fffner.InputError, match="holds no"):
        stored(folder)

    project.version()  # it lives, in an installation that the key is not for
    logs(caplog, "Cannot catch up on project 1")
    assert len(stored(folder)) == 1


@pytest.mark.parametrize("organisations", [404, [{"id": 1, "created_at": "2026-06-01T00:00:00Z"}]])
def test_a_wrong_address_or_a_newer_installation_sets_nothing_aside(organisations, api, host, backend, folder, caplog):
    api["/api/organizations/"] = organisations
    Project(host(None, backend)).annotate(1, TOM)
    logs(caplog, "Cannot catch up on project 1")
    assert len(stored(folder)) == 1


def test_a_failed_catch_up_is_tried_again(api, host, backend, folder, caplog):
    project = Project(host(None, backend))
    api |= {"/api/projects/1/": project.facts, "/api/tasks/": 503}
    project.version()
    logs(caplog, "Cannot catch up on project 1")
    api["/api/tasks/"] = listed(*toy_corpus(3))
    logs(caplog, "Project 1 has caught up")
    assert len(stored(folder)) == 3
    assert caplog.text.count("Cannot catch up") == 1


def test_a_project_that_is_deleted_while_it_is_read_is_set_aside_whole(api, hosted, backend, folder, caplog):
    api["/api/projects/1/"] = Project(None).facts
    with hosted(None, backend) as client:
        project = Project(client)
        for task, record in enumerate([TOM, Record("later")], 1):
            project.annotate(task, record)

    def first_task_alone():
        api["/api/projects/1/"] = 404
        return listed(TOM)

    api |= {"/api/projects/1/": Project(None).facts, "/api/tasks/": first_task_alone}
    with hosted(None, backend):
        logs(caplog, "has been deleted")
    assert len(list(folder.glob(".deleted/*/task-*.json"))) == 2


def test_a_fetched_task_with_no_text_stays_as_it_was_stored(api, hosted, backend, folder, caplog):
    api["/api/projects/1/"] = Project(None).facts
    with hosted(None, backend) as client:
        Project(client).annotate(1, TOM)
    tasks = listed(TOM, Record("missed"))
    api["/api/tasks/"] = [tasks[0] | {"data": {}}, tasks[1]]
    with hosted(None, backend):
        logs(caplog, "Annotated tasks: 2.")
    assert "Task 1 has no text under 'body'" in caplog.text
    assert [text for text, _ in stored(folder)] == [TOM.text, "missed"]


def test_the_projects_count_shows_what_was_missed(host, backend, caplog):
    project = Project(host(None, backend))
    for task, count, words in (1, 4, "Project 1 lacks 3 of the 4"), (2, 1, "holds 1 more"), (3, 3, "holds as many"):
        project.facts["total_annotations_number"] = count
        project.annotate(task, TOM, minute=task)
        logs(caplog, words)
    assert "LABEL_STUDIO_API_KEY" in caplog.text


def test_with_a_key_a_count_that_differs_starts_a_catch_up(api, host, backend, folder):
    project, records = Project(host(None, backend)), toy_corpus(3)
    api |= {"/api/projects/1/": project.facts, "/api/tasks/": listed(TOM)}
    project.version()
    eventually(lambda: project.finds(TOM.text), "the first catching up", 20, 0.05)
    api["/api/tasks/"], project.facts["total_annotations_number"] = listed(*records), 3
    project.annotate(3, records[2])
    eventually(lambda: len(stored(folder)) == 3, "the missed task", 20, 0.05)
