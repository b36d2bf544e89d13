"""Label Studio's protocol, spoken to a real service. ../test_real_label_studio.py has the other side."""

import json
from functools import partial

import pytest
from studio_client import CONFIG, TOM, Project, logs, results, stored, stored_task
from tiny import distinct_toy_corpus, swapped, toy_corpus
from typer.testing import CliRunner
from workspaces import eventually

import fffner
from fffner.cli import app
from fffner.formats import read_annotations, write
from fffner.records import Entity, Record
from fffner.retraining.inbox import read_inbox
from fffner.serving.batching import Batcher
from fffner.serving.studio import backend as backend_module
from fffner.serving.studio.backend import studio_routes
from fffner.serving.studio.projects import Projects
from fffner.serving.studio.protocol import LabellingConfig
from fffner.serving.studio.store import TaskStore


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


@pytest.mark.parametrize("kept", [False, True])
def test_a_correction_overrules_what_the_served_model_was_trained_on(kept, host, folder, backbone, tmp_path):
    fffner.train(toy_corpus(), method="probe", backbone=backbone(), keep_annotations=kept).save(tmp_path / "model")
    write(toy_corpus(), "jsonl", tmp_path / "own.jsonl")
    options = {} if kept else {"annotations": tmp_path / "own.jsonl"}
    project = Project(host(tmp_path / "model", partial(studio_routes, folder, **options)))
    assert ("Tom", "PER") in project.finds(TOM.text)
    texts = {record.text: record for record in toy_corpus(200) if "Tom" in record.text}.values()
    project.learn([Record(r.text, tuple(e for e in r.entities if e.text != "Tom")) for r in texts])
    assert project.finds("we met Ida today") == [("Ida", "PER")]


def test_a_bad_task_stops_neither_learning_nor_a_batch_and_no_text_is_logged(host, backend, folder, caplog):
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


def test_a_state_of_format_1_opens(tmp_path):
    state = {"format_version": 1, "label_config": CONFIG, "renamed": {"NAME": "PER"}, "deleted_tasks": [4]}
    (folder := tmp_path / "project-1-5").mkdir()
    (folder / ".state").write_text(json.dumps(state | {"removed_annotations": {"9": "~"}, "elsewhere": False}))
    project = Projects(tmp_path).named("1.5")
    assert project.config.type_for("NAME") == "PER"
    for task, annotation in (4, 1), (5, 9):
        project.store.save(stored_task(task, Record("late"), annotation))
    assert project.store.records() == []


def test_a_late_event_restores_nothing_even_after_a_restart(hosted, backend, folder):
    with hosted(None, backend) as client:
        project = Project(client)
        for task in (1, 2, 3):
            project.annotate(task, TOM)
        project.event("TASKS_DELETED", tasks=[{"id": 1}, {"id": 4}])
        project.event("ANNOTATIONS_DELETED", annotations=[{"id": 102}, {"id": 105}])
        project.annotate(3, TOM, "ANNOTATION_UPDATED", minute=2, was_cancelled=True)
        project.annotate(1, TOM, minute=1)
    with hosted(None, backend) as client:
        for task in range(1, 6):
            Project(client).annotate(task, TOM, minute=1)
        assert not list(folder.rglob("task-*"))
        Project(client).annotate(3, TOM, "ANNOTATION_UPDATED", minute=3)  # the skip is taken back
    assert len(stored(folder)) == 1


def test_annotators_who_disagree_are_logged_once_and_again_after_a_restart(hosted, backend, caplog):
    with hosted(None, backend) as client:
        project = Project(client)
        for number, (task, record) in enumerate([(1, TOM), (1, TOM), (2, TOM), (2, Record(TOM.text))], 1):
            project.annotate(task, record, number=number)
        logs(caplog, "disagree on these tasks: 2.")
        project.annotate(3, TOM)
        logs(caplog, "Annotated tasks: 3.")
    assert caplog.text.count("disagree") == 1
    caplog.clear()
    with hosted(None, backend):
        logs(caplog, "disagree on these tasks: 2.")


def test_each_kind_of_refused_event_is_logged(host, backend, monkeypatch, caplog):
    monkeypatch.setenv("FFFNER_TOKEN", "a-token-of-enough-length")
    project = Project(host(None, backend))
    for _ in range(3):
        assert project.post("webhook", action="ANNOTATION_CREATED").status_code == 401
    project.client.headers["Authorization"] = "Bearer a-token-of-enough-length"
    project.post("webhook", action="ANNOTATION_CREATED", annotation={"id": "secret"})
    project.post("webhook", action="ANNOTATION_CREATED")
    assert caplog.text.count("/label-studio/webhook was refused with 401. The token is missing") == 1
    assert "422. annotation[0].id:" in caplog.text
    assert "must name its project" in caplog.text
    assert "secret" not in caplog.text


def test_one_bad_annotation_does_not_take_the_rest_of_its_event_along(host, backend, folder):
    project, annotations = Project(host(None, backend)), [{"id": task, "task": task} for task in (1, 2)]
    tasks = [{"id": 1, "data": {}}, {"id": 2, "data": {"body": "kept"}}]
    reply = project.post(
        "webhook", action="ANNOTATIONS_CREATED", project=project.facts, annotation=annotations, task=tasks
    )
    assert (reply.status_code, "Task 1 has no text" in reply.text) == (422, True)
    assert stored(folder) == [("kept", [])]


def test_a_renamed_type_keeps_its_pre_labels_and_its_annotations(hosted, backend, folder, caplog):
    config, expected = CONFIG.replace('"LOC"', '"PLACE"'), [("Tom", "PER"), ("Los Angeles", "PLACE")]
    with hosted(None, backend) as client:
        Project(client).learn(toy_corpus(10))
        assert Project(client, config=config).finds(TOM.text) == expected
        assert "renames LOC to PLACE" in caplog.text
    with hosted(None, backend) as client:
        project = Project(client, config=config)
        project.annotate(11, Record("Oslo is far away", (Entity(0, 4, "PLACE", "Oslo"),)))
        logs(caplog, "Annotated tasks: 11.")
        assert project.finds(TOM.text) == expected
        assert project.finds("Oslo is far away") == [("Oslo", "PLACE")]
    assert stored(folder)[0][1][1] == ("Los Angeles", "LOC")  # as it was annotated


def test_the_version_is_the_served_models_id_until_learning_has_a_part(host, folder, rules_model, backbone):
    project = Project(host(rules_model(), partial(studio_routes, folder, backbone=backbone())))
    served = project.client.get("/model").json()["version"]
    assert project.version() == served
    project.learn(toy_corpus(10))
    eventually(lambda: project.version().startswith(f"{served}+"), "another version", 30)


def test_a_served_models_type_follows_a_rename(host, folder, probe_folder):
    client = host(probe_folder, partial(studio_routes, folder))
    Project(client, config=CONFIG.replace('"LOC"', '"loc"')).version()
    assert ("Los Angeles", "CITY") in Project(client, config=CONFIG.replace('"LOC"', '"CITY"')).finds(TOM.text)


@pytest.mark.parametrize(
    ("steps", "renamed"),
    [
        ("PER LOC, NAME LOC DAY", {"PER": "NAME"}),
        ("PER LOC, Location Person", {"PER": "Person", "LOC": "Location"}),
        ("PER LOC, A LOC, B LOC", {"PER": "B", "A": "B"}),
        ("PER LOC, A LOC, PER A LOC, A LOC", {}),
        ("PER LOC, LOC DAY", {}),
        ("PER LOC, LOC PER", {}),
        ("PER LOC, PER_FIRST PER_LAST LOC", {}),
    ],
)
def test_what_counts_as_a_rename(steps, renamed):
    config = None
    for step in steps.split(", "):
        labels = "".join(f'<Label value="{name}"/>' for name in step.split())
        xml = f'<View><Labels name="a" toName="b">{labels}</Labels><Text name="b" value="$c"/></View>'
        config = LabellingConfig.parse(xml).following(config)
    assert config.renamed == renamed


def test_a_few_tasks_do_not_replace_a_better_model_that_holds_no_annotations(host, folder, probe_folder, caplog):
    project = Project(host(probe_folder, partial(studio_routes, folder)))
    texts = [record.text for record in toy_corpus()]
    before = list(map(project.finds, texts))
    for task in range(12):
        project.annotate(task, Record("we met Ida today" + " well" * task, (Entity(7, 10, "PER", "Ida"),)))
    logs(caplog, "Annotated tasks: 12.")
    assert list(map(project.finds, texts)) == before


@pytest.mark.parametrize(("learn", "message"), [(False, "--annotations needs"), (True, "absent.jsonl")])
def test_the_command_checks_its_annotations(learn, message, folder, rules_model, tmp_path):
    arguments = ["host", str(rules_model()), "--port", "0", "--annotations", str(tmp_path / "absent.jsonl")]
    result = CliRunner().invoke(app, [*arguments, *(["--learn", str(folder)] if learn else [])])
    assert message in f"{result.output} {result.exception}"


def test_the_annotations_may_be_the_folder_itself(hosted, backend, folder, probe_folder, caplog):
    write(toy_corpus(), "jsonl", folder / "own.jsonl")
    with hosted(None, backend) as client:
        for task, record in enumerate(swapped(distinct_toy_corpus()[40:100]), 1):
            Project(client).annotate(task, record)
    caplog.clear()
    with hosted(probe_folder, partial(studio_routes, folder, annotations=folder)) as client:
        project = Project(client)
        project.event("TASKS_DELETED", tasks=[{"id": task} for task in range(1, 61)])
        project.annotate(61, TOM)
        logs(caplog, "Annotated tasks: 1.")
        assert project.finds("we met Ida today") == [("Ida", "PER")]


def test_a_probe_that_proves_better_takes_a_type_over(host, folder, probe_folder, caplog):
    project = Project(host(probe_folder, partial(studio_routes, folder)))
    project.learn(swapped(distinct_toy_corpus()[:30]))
    logs(caplog, "in the place of the served model")


def test_a_large_request_is_answered_in_part_and_never_fills_the_queue(
    host, folder, rules_model, backbone, monkeypatch, caplog
):
    project = Project(host(rules_model(), partial(studio_routes, folder, backbone=backbone())))
    monkeypatch.setattr(backend_module, "_PREDICT_CHARACTERS", 100_000)
    sizes, candidates = [], Batcher.candidates
    monkeypatch.setattr(Batcher, "candidates", lambda *a: sizes.append(sum(map(len, a[3]))) or candidates(*a))
    answers = project.predictions(*[{"body": "Oslo".ljust(1000)}] * 150)
    assert [len(answer["result"]) for answer in answers[:100]] == [1] * 100
    assert answers[100:] == [[]] * 50  # no prediction, so Label Studio asks for these again
    assert "100 of the 150 tasks" in caplog.text
    assert max(sizes) <= 20_000

    monkeypatch.setattr(backend_module, "_PREDICT_SECONDS", 0)
    assert project.predictions({"body": "Oslo"}) == [[]]
    tasks = [{"data": {}}] * 100_001
    assert project.post("predict", project=project.name, tasks=tasks).status_code == 413
