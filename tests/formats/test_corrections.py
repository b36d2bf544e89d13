"""A corrected task takes the place of the record that it corrects."""

import csv
import io
import json
from dataclasses import replace

import pytest

from fffner.annotation.suspects import correction_tasks
from fffner.datasets.local import read_local
from fffner.evaluation.results import Suspect
from fffner.formats import Notes, ReadOptions, read_annotations, write
from fffner.model.inputs import annotated_records
from fffner.records import Entity, Record
from fffner.text.identity import document_id


def oslo(label, **meta):
    return Record("Ada left Oslo.", (Entity(9, 13, label, "Oslo"),), meta=meta)


WRONG, OTHER = oslo("PER", doc_id="d1"), Record("Tom sang", (Entity(0, 3, "PER", "Tom"),))


def task(record, label=None):
    """The record's task, with `label` put in by an annotator."""
    place = {"start": 9, "end": 13, "suggested_start": 9, "suggested_end": 13, "text": "Oslo"}
    suspect = Suspect(kind="wrong type", record=1, label="PER", suggested="LOC", score=0.9, **place)
    [written] = correction_tasks([record], [suspect])
    return replace(written, entities=oslo(label).entities) if label else written


def labels(records):
    return [(entity.label, document_id(record)) for record in records for entity in record.entities]


def submitted(path):
    """Label Studio's export, once the tasks in the file have been submitted as they are."""
    tasks = json.loads(path.read_text())
    return [{"id": 1, "data": task["data"], "annotations": task["predictions"]} for task in tasks]


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize("to", ["jsonl", "parquet", "doccano", "conll", "csv", "label-studio"])
def test_a_correction_wins_in_any_format_and_order_and_keeps_the_document(tmp_path, name, to):
    write([WRONG, OTHER], "jsonl", tmp_path / "m.jsonl")
    write([task(WRONG, "LOC")], to, path := tmp_path / name)
    if to == "label-studio":
        path.write_text(json.dumps(submitted(path)))
    path.rename(path.with_suffix(".csv" if to == "csv" else ""))
    assert labels(read_annotations(tmp_path, notes=(notes := Notes()))) == [("LOC", "d1"), ("PER", None)]
    assert "corrected task" in " ".join(notes.messages())


def test_label_studios_csv_export_holds_the_mark_as_json(inbox):
    spans = [{"start": 9, "end": 13, "text": "Oslo", "labels": ["LOC"]}]
    row = [1, 1, WRONG.text, json.dumps(task(WRONG).meta), json.dumps(spans)]
    csv.writer(table := io.StringIO()).writerows([["annotation_id", "id", "text", "meta", "label"], row])
    inbox.put("a.csv", table.getvalue())
    inbox.put("b.jsonl", [WRONG.to_dict()])
    assert labels(read_annotations(inbox.folder)) == [("LOC", "d1")]


def test_a_task_submitted_unchanged_changes_nothing(tmp_path):
    write([WRONG], "jsonl", tmp_path / "a.jsonl")
    write([task(WRONG)], "label-studio", path := tmp_path / "b.json")
    path.write_text(json.dumps(submitted(path)))
    assert read_annotations(tmp_path) == [WRONG]


FIRST = task(WRONG, "ORG")
WITHOUT_A_MARK = oslo("LOC", suspect='"Oslo" may be LOC, and is PER.')


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("records", "expected"),
    [
        pytest.param(lambda: [WRONG, FIRST, task(FIRST, "LOC")], ["LOC"], id="two rounds"),
        pytest.param(lambda: [WRONG, FIRST, task(FIRST, "PER")], ["PER"], id="undone"),
        pytest.param(lambda: [WRONG, task(WRONG), FIRST], ["ORG"], id="beside its uncorrected task"),
        pytest.param(lambda: [oslo("LOC"), task(WRONG)], ["LOC"], id="corrected in the record itself"),
        pytest.param(lambda: [WRONG, oslo("GPE", doc_id="d2"), FIRST], ["ORG", "ORG"], id="copies"),
        pytest.param(lambda: [FIRST], ["ORG"], id="alone"),
        pytest.param(lambda: [WRONG, WITHOUT_A_MARK], ["LOC"], id="of an earlier release"),
        pytest.param(lambda: [WRONG, oslo("LOC", suspect="Ada", corrects="1")], ["LOC", "PER"], id="a user's columns"),
    ],
)
def test_which_annotation_counts(tmp_path, records, expected, step):
    write(given := records()[::step], "jsonl", tmp_path / "a.jsonl")
    for data in (given, tmp_path / "a.jsonl"):
        found = annotated_records(data, "train", None, ReadOptions())
        assert sorted(label for label, _ in labels(found)) == expected
        assert annotated_records(found, "train", None, ReadOptions()) == found


@pytest.mark.parametrize("name", ["train/a.jsonl", "test/z.jsonl", "corrections.jsonl"])
def test_in_a_data_set_a_correction_goes_to_the_split_of_its_record(inbox, name):
    inbox.put("train/m.jsonl", [OTHER.to_dict()])
    inbox.put("test/m.jsonl", [WRONG.to_dict()])
    inbox.put("notes.txt", "Nothing to read.")
    inbox.put(name, [task(WRONG, "LOC").to_dict()])
    splits = read_local(inbox.folder)
    assert (splits.train, labels(splits.test)) == ([OTHER], [("LOC", "d1")])
    assert splits.notes[-1].endswith("no part of a split or fold: notes.txt.")


def test_a_task_with_no_entity_has_no_prediction_to_hide_a_live_one(tmp_path):
    write([Record("Ada sang"), OTHER], "label-studio", path := tmp_path / "a.json")
    assert [len(task["predictions"]) for task in json.loads(path.read_text())] == [0, 1]
