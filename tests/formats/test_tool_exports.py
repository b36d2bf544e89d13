"""Argilla, Dataturks, SageMaker, spans that count tokens, a span in each row, and printed lists."""

import csv
import io
import json

import numpy as np
import pytest

from fffner.formats.reading import read_values

TEXT = "Adaline Byrne rowed to Oslo"
PER, LOC = {"label": "PER", "start": 0, "end": 13}, {"label": "LOC", "start": 23, "end": 27}
FOUND = ["Adaline Byrne/PER", "Oslo/LOC"]
LINK = "https://example.org/a-link-that-is-longer-than-the-text"


def flat(*answers, status="completed"):
    return {
        "id": "a",
        "status": status,
        "link": LINK,
        "note": TEXT,
        "topics.responses": [[] for _ in answers],
        "topics.responses.status": [state for _, state in answers],
        "names.responses": [spans for spans, _ in answers] or None,
        "names.responses.status": [state for _, state in answers] or None,
        "names.suggestion": [{**LOC, "label": "GUESS"}],
    }


def nested(*answers, status="completed"):
    return {
        "id": "a",
        "status": status,
        "fields": {"link": LINK, "note": TEXT},
        "responses": {"mood": [{"value": "calm"}], "names": [{"value": spans} for spans in answers]},
        "suggestions": {"names": {"value": [{**LOC, "label": "GUESS"}]}},
    }


@pytest.mark.parametrize(
    "rows",
    [
        [
            flat(status="pending"),
            flat(([LOC], "submitted"), ([PER, LOC], "submitted"), ([PER], "discarded")),
            flat(([PER], "draft")),
            flat(([], "submitted")),
        ],
        [nested(status="pending"), nested([LOC], [PER, LOC]), nested([PER], status="pending"), nested([])],
    ],
)
def test_argilla_counts_only_submitted_responses(inbox, rows):
    assert inbox.entities("a.json", json.dumps(rows)) == [FOUND, []]
    assert "no submitted response: 2" in inbox.said
    assert "record 2: the task's 2 annotations disagree" in inbox.said
    expected = [(TEXT, {"id": "a", "status": "completed", "link": LINK})] * 2
    assert [(record.text, record.meta) for record in read_values(rows, "rows")] == expected
    assert [record.text for record in inbox.records("a.json", annotated=False, text_column="note")] == [TEXT] * 4
    assert "no annotations" in inbox.error("a.jsonl", rows[:1])


def test_argilla_1_predictions_are_not_annotations(inbox):
    row = {"text": TEXT, "prediction": [LOC], "annotation_agent": None}
    rows = [{**row, "annotation": None, "status": "Default"}, {**row, "annotation": [PER], "status": "Validated"}]
    assert inbox.entities("a.jsonl", rows) == [FOUND[:1]]


def test_dataturks_ends_are_inclusive(inbox):
    spans = [
        {"label": "LOC", "points": [{"start": 23, "end": 26, "text": "Oslo"}]},
        {"label": ["PER"], "points": [{"start": 0, "end": 13, "text": "Adaline Byrne "}]},
    ]
    rows = [{"content": TEXT, "annotation": []}, {"content": TEXT, "annotation": spans, "extras": 3}]
    assert inbox.entities("a.json", rows) == [[], FOUND]
    assert inbox.records("a.json")[1].meta == {"extras": 3}
    spans[0]["label"] = []
    assert "line 2: a span has no label" in inbox.error("a.json", rows)
    assert len(inbox.records("a.json", annotated=False)) == 2


def job(*spans):
    entities = [{"label": s["label"], "startOffset": s["start"], "endOffset": s["end"]} for s in spans]
    return {"annotations": {"entities": entities, "labels": []}}


def test_sagemaker(inbox):
    rows = [
        {"source": TEXT, "n": 1},
        {"source": TEXT, "n": 2, "May": job(PER), "June": job(PER, LOC), "June-metadata": {"entities": [{}]}},
        {"source": TEXT, "n": 3, "May": job()},
    ]
    assert inbox.entities("a.txt", rows) == [FOUND, []]
    assert "no job has labelled: 1" in inbox.said
    assert "The last, 'June', counts" in inbox.said
    assert [record.meta for record in inbox.records("a.txt", annotated=False)] == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert "line 1: the line holds only a reference" in inbox.error("a.manifest", [{"source-ref": "s3://a/b.txt"}])


def counted(*spans):
    return {"text": "Adaline Byrne, Oslo rower", "tokens": ["Adaline", "Byrne", ",", "Oslo", "rower"], "spans": spans}


@pytest.mark.parametrize(
    "rows",
    [
        [counted([0, 2, "PER"]), counted([3, 5, "JOB"])],
        [counted([0, 1, "PER"]), counted([3, 4, "JOB"]), counted([3, 3, "LOC"])],
        [counted([0, 1, "PER"]), counted({"start": 3, "end": 4, "label": "JOB", "text": "Oslo rower"})],
        [counted([0, 13, "PER"]), counted([15, 25, "JOB"])],
    ],
    ids=["exclusive", "inclusive", "quoted", "characters"],
)
def test_the_file_shows_what_its_spans_count(inbox, rows):
    assert inbox.entities("a.jsonl", rows)[:2] == [["Adaline Byrne/PER"], ["Oslo rower/JOB"]]
    assert inbox.records("a.jsonl")[0].text == rows[0]["text"]


def test_token_spans_whose_ends_are_unclear(inbox):
    rows = [counted([0, 2, "PER"])] * 80
    assert "line 1: the spans seem to count tokens" in inbox.error("a.jsonl", rows)
    assert len(inbox.records("a.jsonl", annotated=False)) == 80
    assert inbox.entities("a.jsonl", [*rows, counted([4, 5, "JOB"])])[0] == ["Adaline Byrne/PER"]
    assert "line 82" in inbox.error("a.jsonl", [*rows, counted([4, 5, "JOB"]), counted([4, 9, "JOB"])])


@pytest.mark.parametrize(
    "header",
    [
        "id;text;start;end;label;entity",
        "id;Sentence;Start Char;End Char;Entity Type;word",
        "id;sentence;begin;end;entity;text",
    ],
)
def test_a_span_in_each_row(inbox, header):
    rows = f"4;{TEXT};23.0;27.0;LOC;Oslo\n5;Nobody came;;;;\n4;{TEXT};0;13;PER;Adaline Byrne\n  \n"
    assert inbox.entities("a.csv", f"{header}\n{rows}") == [FOUND, []]
    assert [record.meta for record in inbox.records("a.csv")] == [{"id": "4"}, {"id": "5"}]
    assert len(inbox.records("a.csv", annotated=False)) == 3
    assert "line 4: the span 0 to 12 should hold" in inbox.error("a.csv", f"{header}\n{rows.replace('13', '12')}")
    assert "line 3: expected whole numbers" in inbox.error("a.csv", f"{header}\n{rows.replace(';;;;', ';;;X;')}")


def printed(*rows):
    text = io.StringIO()
    csv.writer(text).writerows([("tokens", "ner_tags"), *([np.array(cell) for cell in row] for row in rows)])
    return text.getvalue()


def test_lists_as_numpy_prints_them(inbox):
    tokens = ["'", '"', "it's", "a b", "\\", "[", "]", ",", "...", *["and"] * 40, "Oslo"]
    names = ("O", *"ABCDEFGHI", "B-LOC")
    content = printed((tokens, [0] * 49 + [10]), (["Riga"], [10]))
    assert inbox.entities("a.csv", content, tag_names=names) == [["Oslo/LOC"], ["Riga/LOC"]]
    assert inbox.records("a.csv", tag_names=names)[0].text == " ".join(tokens)
    assert "line 2: the list under 'tokens' was cut short" in inbox.error(
        "a.csv", printed((["a"] * 1001, ["O"] * 1001))
    )


def test_objects_as_numpy_prints_them(inbox):
    assert inbox.entities("a.csv", f'text,spans\n{TEXT},"{np.array([PER, LOC])}"\n') == [FOUND]
