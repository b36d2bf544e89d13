import json
from dataclasses import replace
from pathlib import Path

import pytest
from tiny import distinct_toy_corpus

import fffner
from fffner import Entity
from fffner.formats import read, read_annotations, write

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def assess(run, backbone):
    """Record 2 has lost its entity, and has markup in its text."""
    records = distinct_toy_corpus()[:50]
    records[1] = replace(records[1], text=f"{records[1].text} {MARKUP}", entities=())
    write(records, "jsonl", Path("notes.jsonl"))
    return lambda *flags, **expected: run("assess", "notes.jsonl", "--backbone", backbone(), *flags, **expected)


def test_the_terminal_the_page_and_the_tasks_show_the_suspect(assess):
    out = assess("--html", "page.html", "--tasks", "tasks.json").out
    assert "10-fold cross-validation of probe on 50 records" in " ".join(out.split())
    assert 'notes.jsonl, line 2: "Ida" may be PER, and is not annotated.' in " ".join(out.split())
    page = Path("page.html").read_text("utf-8")
    assert "<svg" in page and "&lt;img src=x" in page and "<img" not in page
    task = next(task for task in json.loads(Path("tasks.json").read_text()) if MARKUP in task["data"]["text"])
    assert '"Ida" may be PER' in task["data"]["meta"]["suspect"]


def test_tasks_keep_the_labels_as_annotated_and_their_corrections_count(assess, run, backbone):
    before = read_annotations("notes.jsonl")
    assess("--rename", "PER=PERSON", "--drop", "LOC", "--tasks", "tasks.jsonl")
    tasks = read_annotations("tasks.jsonl")
    assert all(task in before for task in tasks)
    [task] = [task for task in tasks if MARKUP in task.text]
    assert '"Ida" may be PER,' in task.meta["suspect"]
    fixed = replace(task, entities=(Entity(7, 10, "PER", "Ida"),))
    Path("all").mkdir()
    write([*tasks, fixed], "jsonl", Path("all/fixed.jsonl"))
    write(before, "jsonl", Path("all/notes.jsonl"))
    run("convert", "all", "-o", "joined.jsonl")
    assert list(read("joined.jsonl")) == [before[0], fixed, *before[2:]]
    assert json.loads(run("check", "all", "--json", "--backbone", backbone()).out)["records"] == len(before)


def test_json_is_what_python_gives(assess, run, backbone):
    found = json.loads(assess("--json").out)
    assert found == fffner.assess("notes.jsonl", backbone=backbone())
    assert {"record", "start", "end", "label", "suggested", "score"} <= found["suspects"][0].keys()
    assert {"f1", "f1_interval", "precision", "recall"} <= found["per_type"]["PER"].keys() & found.keys()
    checked = json.loads(run("check", "notes.jsonl", "--json", "--backbone", backbone()).out)
    assert checked == fffner.check("notes.jsonl", backbone=backbone())
    assert ("unlabelled", 2) in [(finding["kind"], finding["record"]) for finding in checked["findings"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--html", "notes.jsonl"], "input"),
        (["--html", "x", "--tasks", "x"], "cannot both"),
        (["--to", "doccano"], "need --tasks"),
        (["--method", "prob"], "probe"),
    ],
)
def test_a_mistake_is_named_before_the_work(assess, flags, message):
    before = Path("notes.jsonl").read_bytes()
    assert message in assess(*flags, status=1).err
    assert Path("notes.jsonl").read_bytes() == before
