"""The shapes that tools give to JSON records, and the rules for their offsets."""

import json

import pytest

TEXT = "Ada saw Oslo"
TOKENS = TEXT.split()
FOUND = ["Ada/PER", "Oslo/LOC"]
TRIPLES = [[8, 12, "LOC"], [0, 3, "PER"]]
GOOD = {"text": TEXT, "label": TRIPLES}


def result(start, end, label, text=TEXT):
    value = {"start": start, "end": end, "text": text[start:end], "labels": [label]}
    return {"type": "labels", "to_name": "text", "value": value}


RESULTS = [result(*triple) for triple in TRIPLES]
SHAPES = [
    GOOD,
    {"Text": TEXT, "LABELS": [["8", 12.0, "LOC"], [0, 3, "PER"]], "tags": ["E-commerce"]},
    {"data": TEXT, "label": TRIPLES},
    {"text": TEXT, "entities": [{"start_offset": s, "end_offset": e, "label": t} for s, e, t in TRIPLES]},
    {"text": TEXT, "tokens": [{"text": "Ada"}], "spans": [{"start": s, "end": e, "label": t} for s, e, t in TRIPLES]},
    [TEXT, {"entities": TRIPLES}],
    {"tokens": TOKENS, "pos_tags": [1, 2, 1], "ner_tags": ["B-PER", "O", "B-LOC"]},
    {"words": TOKENS, "fine_tags": ["PER", "O", "LOC"]},
    {"sentence": TEXT, "tags": "B-PER O B-LOC"},
    {"tokenized_text": TOKENS, "ner": [[0, 0, "PER"], [2, 2, "LOC"]]},
    {"data": {"url": "a longer string than it", "note": TEXT}, "annotations": [{"result": RESULTS}]},
    {"note": TEXT, "annotation_id": 4, "mine": [item["value"] for item in RESULTS]},
]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("pack", "place"),
    [
        (lambda shape: f"{json.dumps(shape)}\r\n\r\n{json.dumps(shape)}", "line 3"),
        (lambda shape: json.dumps([shape, shape], indent=2), "record 2"),
        (lambda shape: json.dumps([shape, shape]).encode("utf-16"), "record 2"),
        (lambda shape: json.dumps({"classes": ["PER"], "annotations": [shape, shape]}), "record 2"),
    ],
)
def test_shapes(inbox, shape, pack, place):
    assert inbox.entities("a.txt", pack(shape)) == [FOUND, FOUND]
    assert [record.text for record in inbox.records("a.txt", annotated=False)] == [TEXT, TEXT]
    assert inbox.records("a.txt")[1].place == place


def test_values_that_span_many_reads(inbox):
    long = {"text": "é " * 100_000 + "Oslo", "label": [[200_000, 200_004, "LOC"]]}
    for content in (json.dumps([GOOD] * 3000 + [long]), [GOOD] * 3000 + [long]):
        assert inbox.entities("a.json", content) == [FOUND] * 3000 + [["Oslo/LOC"]]
    assert inbox.records("a.json")[-1].place == "line 3001"


def test_spans_are_trimmed_and_overlaps_kept(inbox):
    spans = [[3, 12, "X"], [4, 12, "X"], [8, 10, "PART"], [0, 7, "CROSS"], [3, 4, "BLANK"]]
    assert inbox.entities("a.jsonl", [{"text": TEXT, "label": spans}]) == [["Ada saw/CROSS", "saw Oslo/X", "Os/PART"]]
    assert sum(inbox.notes.dropped.values()) == 2


@pytest.mark.parametrize(
    ("text", "span", "said"),
    [
        ("🌍🌍 see Oslo today", [7, 11], ""),
        ("🌍🌍 see Oslo today", [9, 13], "UTF-16"),
        ("To\r\n\r\nsee Oslo today", [10, 14], ""),
        ("To\r\n\r\nsee Oslo today", [8, 12], "CRLF as one"),
        ("🌍🌍🌍\r\nsee Oslo today", [11, 15], "UTF-16 units with CRLF"),
    ],
)
def test_offset_units(inbox, text, span, said):
    assert inbox.entities("a.jsonl", [{"text": text, "label": [[*span, "LOC"]]}]) == [["Oslo/LOC"]]
    assert said in inbox.said if said else not inbox.said


def test_stored_text_and_earlier_records_settle_the_unit(inbox):
    quoted = {"text": "🌍白沙湾很美", "label": [{"start": 2, "end": 5, "label": "LOC", "text": "白沙湾"}]}
    bare = {"text": "🌍白沙湾很美", "label": [[2, 5, "LOC"]]}
    assert inbox.entities("a.jsonl", [quoted, bare]) == [["白沙湾/LOC"]] * 2
    inbox.records("a.jsonl", [bare])
    assert "more than one unit" in inbox.said


def test_stored_text_may_differ_in_white_space(inbox):
    span = {"start": 0, "end": 9, "label": "X", "text": "a b\\nc d"}
    assert inbox.entities("a.jsonl", [{"text": "a   b\nc d", "label": [span]}]) == [["a   b\nc d/X"]]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"text": TEXT, "label": [[8, 13, "LOC"]]}, "outside the text"),
        ({"text": TEXT, "label": [[3, 0, "LOC"]]}, "ends before"),
        ({"text": TEXT, "label": [[0, 3, "A"], [0, 4, "B"]]}, "two types"),
        ({"text": TEXT, "label": [[0, 3, None]]}, "no label"),
        ({"text": TEXT, "label": [[0, 3]]}, "no label"),
        ({"text": TEXT, "label": [[0, 3, "A\nB"]]}, "control character"),
        ({"text": TEXT, "label": [[0.5, 3, "A"]]}, "whole numbers"),
        ({"text": TEXT, "label": ["happy"]}, "list of spans"),
        ({"text": None, "label": []}, "None under 'text'"),
        ({"text": TEXT, "entities": [], "words": [[4, 7], [0, 3]]}, "out of order"),
        ({"tokens": TOKENS, "ner_tags": ["O"]}, "3 tokens but 1 tags"),
        ({"tokens": TOKENS, "ner_tags": []}, "3 tokens but 0 tags"),
        ({"tokens": TOKENS, "ner_tags": [0, 0, 1]}, "--tag-names"),
        ({"tokens": ["a", None], "ner_tags": ["O", "O"]}, "expected strings"),
        ({"tokens": TOKENS, "entities": [[0, 1, "A"]]}, "unclear"),
        ({"tokenized_text": TOKENS, "ner": [[2, 3, "A"]]}, "include the end"),
        ({"data": {"text": "/data/upload/1/a.txt"}, "annotations": [{"result": []}]}, "reference to a file"),
        (7, "expected a record"),
    ],
)
def test_a_broken_record_is_named(inbox, broken, cause):
    for content, place in (([GOOD, broken], "line 2"), (json.dumps([GOOD, broken]), "record 2")):
        message = inbox.error("a.json", content)
        assert f"a.json, {place}" in message
        assert cause in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "Ad', "ends in the middle"),
        ('{"text": "a",}', "no comma"),
        ("// note", "no comments"),
        ('{"text": "a", "text": "b"}', "occurs twice"),
        ('{"text": "a", "label": [\n{"text": "b"}\n{"text": "c"}', "on line 4"),
        ('{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "100 levels"),
        ('{"text": "a", "x": ' + "[" * 100_000, "100 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_json_is_named(inbox, line, cause):
    message = inbox.error("a.jsonl", f"{json.dumps(GOOD)}\n{line}")
    assert "line 2" in message
    assert cause in message


def test_prodigy_answers(inbox):
    rows = [{"text": TEXT, "answer": "accept"}, {**GOOD, "answer": "reject"}, {**GOOD, "answer": "ignore"}]
    assert inbox.entities("a.jsonl", rows) == [[]]
    assert sum(inbox.notes.dropped.values()) == 2
    assert inbox.entities("a.jsonl", annotated=False) == [[], [], []]


def test_label_studio_takes_the_latest_submitted_annotation(inbox):
    annotations = [
        {"result": [*RESULTS, {"type": "choices", "value": {}}], "updated_at": "2025-02-01"},
        {"result": RESULTS[:1], "updated_at": "2025-01-01"},
        {"result": [], "updated_at": "2025-03-01", "was_cancelled": True},
    ]
    tasks = [
        {"data": {"text": TEXT}, "annotations": annotations},
        {"data": {"text": TEXT}, "annotations": [], "predictions": [{"result": RESULTS}]},
        {"data": {"text": TEXT}, "annotations": [{"result": []}]},
    ]
    assert inbox.entities("a.json", json.dumps(tasks)) == [FOUND, []]
    assert "record 1: the task's 2 annotations disagree" in inbox.said
    assert sorted(inbox.notes.dropped.values()) == [1, 1, 1, 1]
    assert len(inbox.records("a.json", annotated=False)) == 3


def test_label_studio_flat_rows(inbox):
    values = [item["value"] for item in RESULTS]
    rows = [
        {"id": 1, "text": TEXT, "annotation_id": 1, "updated_at": "2025-02-01", "label": values},
        {"id": 1, "text": TEXT, "annotation_id": 2, "updated_at": "2025-01-01"},
        {"id": 2, "text": TEXT, "annotation_id": 3},
        {"id": 3, "text": TEXT},
    ]
    assert inbox.entities("a.json", json.dumps(rows)) == [FOUND, []]
    assert "disagree" in inbox.said
    assert "no submitted annotation: 1" in inbox.said


def test_bare_text_is_not_annotation(inbox):
    assert "no annotations" in inbox.error("a.jsonl", [{"text": TEXT}])
    assert "no annotations" in inbox.error("a.jsonl", [{"text": TEXT}] * 1500)
    assert inbox.entities("a.jsonl", [{"text": TEXT}, GOOD]) == [[], FOUND]
    assert "the first at line 1" in inbox.said


def test_prediction_needs_only_the_text(inbox):
    rows = [{"text": TEXT, "label": "happy"}, {"tokens": TOKENS}, {"tokens": TOKENS, "ner_tags": [1, 0, 2]}, TEXT]
    assert [record.text for record in inbox.records("a.jsonl", rows, annotated=False)] == [TEXT] * 4
    assert len(inbox.records("a.json", json.dumps([TEXT, TEXT]), annotated=False)) == 2


def test_a_lone_surrogate_is_replaced_in_place(inbox):
    (record,) = inbox.records("a.jsonl", [{"text": "\ud83d Oslo", "label": [[2, 6, "LOC"]]}])
    assert (record.text, record.entities[0].text) == ("\ufffd Oslo", "Oslo")
    assert "U+FFFD" in inbox.said
