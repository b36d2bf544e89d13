"""Label Studio's protocol, spoken to a real service. test_real_label_studio.py has the other side."""

import json
import logging
import socket
from functools import partial

import pytest
from tiny import toy_corpus
from workspaces import eventually

import fffner
from fffner.formats import read_annotations
from fffner.records import Entity, Record
from fffner.retraining.inbox import read_inbox
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.messages import Annotation, ExportedTask, Task
from fffner.serving.studio.routes import studio_routes
from fffner.serving.studio.store import TaskStore

CONFIG = """<View>
  <Header value="$title"/>
  <Labels name="who" toName="note"><Label value="Person" alias="PER"/></Labels>
  <Labels name="where" toName="note"><Label value="LOC"/></Labels>
  <Text name="note" value="$body"/>
</View>"""
TOM = toy_corpus(1)[0]


def results(record):
    return [
        {
            "from_name": "who" if entity.label == "PER" else "where",
            "to_name": "note",
            "type": "labels",
            "value": {
                "start": entity.start,
                "end": entity.end,
                "text": entity.text.replace("\n", "\\n"),
                "labels": [entity.label],
            },
        }
        for entity in record.entities
    ]


class Project:
    """Sends what Label Studio sends."""

    def __init__(self, client, number=1, second=0, config=CONFIG):
        self.client, self.config, self.name = client, config, f"{number}.{1767225600 + second}"
        self.facts = {"id": number, "created_at": f"2026-01-01T00:00:{second:02}.731000Z", "label_config": config}

    def post(self, route, **body):
        return self.client.post(f"/label-studio/{route}", json=body)

    def version(self):
        reply = self.post("setup", project=self.name, schema=self.config, access_token="never-to-be-logged")
        return reply.raise_for_status().json()["model_version"]

    def event(self, action, **body):
        self.post("webhook", action=action, project=self.facts, **body).raise_for_status()

    def annotate(self, task, record, action="ANNOTATION_CREATED", number=None, minute=0, **changes):
        annotation = {"id": number or 100 + task, "task": task, "result": results(record), **changes}
        annotation["updated_at"] = f"2026-01-02T00:{minute:02}:00.000000Z"
        self.event(action, annotation=annotation, task={"id": task, "data": {"body": record.text, "text": "a title"}})

    def predictions(self, *data):
        tasks = [{"id": number, "data": fields} for number, fields in enumerate(data)]
        reply = self.post("predict", project=self.name, label_config=self.config, tasks=tasks, params={})
        return reply.raise_for_status().json()["results"]

    def finds(self, text):
        [prediction] = self.predictions({"body": text})
        return [(result["value"]["text"], *result["value"]["labels"]) for result in prediction["result"]]

    def learn(self, records):
        for task, record in enumerate(records, 1):
            self.annotate(task, record)
        expected = [(entity.text, entity.label) for entity in records[0].entities]
        eventually(lambda: self.finds(records[0].text) == expected, "the model to learn", 60, 0.05)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "live"


@pytest.fixture
def backend(folder, backbone):
    return partial(studio_routes, folder, backbone=backbone())


def stored(folder):
    return [(r.text, [(e.text, e.label) for e in r.entities]) for r in read_annotations(folder)]


def test_it_learns_and_answers_in_the_projects_own_names(host, backend):
    project = Project(host(None, backend))
    assert project.client.get("/label-studio/health").json() == {"status": "UP"}
    before = project.version()
    assert project.predictions({"body": TOM.text}) == [{"result": [], "score": 0, "model_version": before}]

    project.learn(toy_corpus(10))
    sure, doubtful = project.predictions({"body": TOM.text}, {"body": "Voss Tom Town Ida Berg Oslo Cape Rune"})
    assert [(r["from_name"], r["to_name"], r["type"]) for r in sure["result"]] == [
        ("who", "note", "labels"),
        ("where", "note", "labels"),
    ]
    assert sure["result"][1]["value"] == {"start": 13, "end": 24, "text": "Los Angeles", "labels": ["LOC"]}
    assert 0 < doubtful["score"] < sure["score"] <= 1
    eventually(lambda: project.predictions({})[0]["model_version"] == project.version() != before, "one version", 30)


def test_updates_skips_and_deletions_are_on_disk_when_they_are_acknowledged(host, backend, folder):
    project = Project(host(None, backend))
    text = "🙂 Ida\r\nBerg met Tom"
    both = Record(text, (Entity(2, 11, "PER", "Ida\r\nBerg"), Entity(16, 19, "PER", "Tom")))
    one = Record(text, both.entities[:1])
    project.annotate(1, one)
    project.annotate(2, Record("it is late"))
    project.annotate(3, TOM, was_cancelled=True)
    assert stored(folder) == [(text, [("Ida\r\nBerg", "PER")]), ("it is late", [])]

    project.annotate(1, both, "ANNOTATION_UPDATED", minute=2)
    project.annotate(1, one, "ANNOTATION_UPDATED", minute=1)  # overtaken on its way
    assert len(stored(folder)[0][1]) == 2
    project.annotate(1, Record(text), number=7, minute=3)
    assert stored(folder)[0] == (text, [])
    project.event("ANNOTATIONS_DELETED", annotations=[{"id": 7}, {"id": 999}])
    assert len(stored(folder)[0][1]) == 2

    project.annotate(1, both, "ANNOTATION_UPDATED", minute=4, was_cancelled=True)
    assert stored(folder) == [("it is late", [])]
    project.event("TASKS_DELETED", tasks=[{"id": 2}])
    assert not list(folder.rglob("*.json"))


def test_deleting_every_annotation_takes_the_model_away(host, backend):
    project = Project(host(None, backend))
    project.learn(toy_corpus(5))
    project.event("TASKS_DELETED", tasks=[{"id": number} for number in range(1, 6)])
    eventually(lambda: project.finds(TOM.text) == [], "the model to go", 30, 0.05)


def test_predictions_made_into_annotations_come_as_lists(host, backend, folder):
    project, records = Project(host(None, backend)), toy_corpus(2)
    project.event(
        "ANNOTATIONS_CREATED",
        annotation=[{"id": task + 5, "task": task, "result": results(records[task])} for task in (1, 0)],
        task=[{"id": task, "data": {"body": r.text, "meta": {"document": "a"}}} for task, r in enumerate(records)],
    )
    read = read_annotations(folder)
    assert [(r.text, r.entities, r.meta["document"]) for r in read] == [(r.text, r.entities, "a") for r in records]


def test_a_restart_loses_nothing_and_projects_stay_apart(hosted, backend, folder, tmp_path):
    with hosted(None, backend) as client:
        Project(client).learn(toy_corpus(10))
        Project(client, 2).annotate(1, Record(TOM.text, (Entity(0, 3, "LOC", "Tom"),)))
        with pytest.raises(fffner.OutputError, match="Another `fffner host --learn`"), hosted(None, backend):
            pass
    with hosted(None, backend) as client:
        assert Project(client).finds(TOM.text) == [("Tom", "PER"), ("Los Angeles", "LOC")]
        assert Project(client, 2).finds(TOM.text) == [("Tom", "LOC")]
        assert Project(client, 1, second=5).finds(TOM.text) == []  # the same id, in another installation
    assert len(read_annotations(folder)) == 11
    assert len(read_inbox(folder, tmp_path / "arrivals.json").records) == len({r.text for r in toy_corpus(10)})


def test_a_served_model_pre_labels_at_once_and_its_rules_stay(host, folder, probe_folder, caplog):
    config = CONFIG.replace('"LOC"/>', '"loc"/><Label value="ORG"/><Label value="DAY"/>')
    project = Project(host(probe_folder, partial(studio_routes, folder)), config=config)
    project.version()
    assert "gets no <i>BANK</i>" in caplog.text
    known = [("Tom", "PER"), ("Los Angeles", "loc")]
    assert project.finds(TOM.text) == known
    project.learn([Record("it is late today", (Entity(11, 16, "DAY", "today"),))])
    assert set(known) <= set(project.finds(TOM.text))
    assert ("Bank of Lima", "ORG") in project.finds("we met Bank of Lima")


def test_a_correction_overrules_what_the_served_model_was_trained_on(host, folder, probe_folder):
    project = Project(host(probe_folder, partial(studio_routes, folder)))
    assert ("Tom", "PER") in project.finds(TOM.text)
    texts = {record.text: record for record in toy_corpus(200) if "Tom" in record.text}.values()
    project.learn([Record(r.text, tuple(e for e in r.entities if e.text != "Tom")) for r in texts])
    assert project.finds("we met Ida today") == [("Ida", "PER")]


def test_a_bad_task_stops_neither_learning_nor_a_batch_and_no_text_is_logged(host, backend, folder, caplog):
    caplog.set_level(logging.INFO)
    project = Project(host(None, backend))
    project.version()
    project.annotate(50, Record("secret", (Entity(0, 6, "PER", "secret"), Entity(0, 6, "LOC", "secret"))))
    project.annotate(51, Record("secret " * 300, (Entity(0, 2099, "PER", ""),)))
    project.learn(toy_corpus(10))
    batch = project.predictions({"other": "secret"}, {"body": "secret " * 20_000}, {"$undefined$": TOM.text})
    assert [len(prediction["result"]) for prediction in batch] == [0, 0, 2]
    assert len(list(folder.rglob("task-5?.json"))) == 2
    for expected in ("Task 50 is stored, but not learned", "task-51.json", "no text under 'body'", "over 100,000"):
        assert expected in caplog.text
    assert "secret" not in caplog.text
    assert "never-to-be-logged" not in caplog.text


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("setup", {"project": "../x", "schema": CONFIG}, "project:"),
        ("setup", {"project": "1.5", "schema": "<View>"}, "not XML"),
        ("setup", {"project": "1.5", "schema": CONFIG.replace("<Text", "<HyperText")}, "needs <Labels> on one <Text>"),
        ("setup", {"project": "1.5", "schema": CONFIG.replace("<Text", '<Text valueType="url"')}, "one field"),
        ("predict", {"project": "1.5", "tasks": []}, "label_config:"),
        ("webhook", {"action": "ANNOTATION_CREATED"}, "project:"),
        ("webhook", {"action": "ANNOTATION_CREATED", "project": {"id": 1, "label_config": CONFIG}}, "send its payload"),
    ],
)
def test_a_bad_request_is_told_why(host, backend, route, body, message):
    reply = host(None, backend).post(f"/label-studio/{route}", json=body)
    assert (reply.status_code, message in reply.json()["error"]) == (422, True), reply.text


def test_an_export_does_not_undo_events_that_came_while_it_was_fetched(tmp_path):
    store, config = TaskStore(tmp_path), LabellingConfig.parse(CONFIG)

    def exported(number, record):
        annotations = [Annotation(id=number, result=results(record))]
        return ExportedTask(id=number, data={"body": record.text}, annotations=annotations)

    def save(task):
        store.save(Task(id=task.id, data=task.data), task.annotations[0], config)

    def export():
        save(exported(2, Record("newer")))
        save(exported(5, Record("new")))
        store.delete_annotations({3})
        return [exported(2, Record("older")), exported(3, Record("deleted")), exported(4, Record("missed"))]

    save(exported(1, Record("gone")))
    store.mirror(export, config)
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


def test_a_stored_task_of_format_1_opens_and_a_newer_one_is_refused(tmp_path):
    value = {"start": 0, "end": 3, "text": "Tom", "labels": ["PER"]}
    result = [{"from_name": "label", "to_name": "text", "type": "labels", "value": value}]
    annotations = [{"id": 9, "updated_at": "2026-01-02T00:00:00Z", "result": result}]
    task = {"format_version": 1, "id": 4, "data": {"text": "Tom left"}, "annotations": annotations}
    (tmp_path / "task-4.json").write_text(json.dumps(task))
    assert TaskStore(tmp_path).records()[0].entities == (Entity(0, 3, "PER", "Tom"),)
    (tmp_path / "task-4.json").write_text(json.dumps(task | {"format_version": 2}))
    with pytest.raises(fffner.InputError, match="Upgrade fffner"):
        TaskStore(tmp_path)
