"""The other columns of a record, and naming the column of the text."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TEXT = "Ada saw Oslo"
SPAN = {"start": 0, "end": 3, "labels": ["PER"], "text": "Ada"}
both_modes = pytest.mark.parametrize("annotated", [True, False])


def parquet(columns):
    pq.write_table(pa.table(columns), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@both_modes
@pytest.mark.parametrize(
    ("value", "meta"),
    [
        ({"Doc ID": 7, "text": TEXT, "label": [[0, 3, "PER"]], "meta": {"day": "Mo"}}, {"Doc ID": 7, "day": "Mo"}),
        ({"id": 1, "text": TEXT, "label": [], "meta": {"id": "a"}}, {"record.id": 1, "id": "a"}),
        ({"id": "x", "tokens": ["Ada"], "ner_tags": ["B-PER"], "pos": ["N"]}, {"id": "x", "pos": ["N"]}),
        ({"text": TEXT, "entities": [], "rank": float("nan"), "note": "\ud83d"}, {"rank": None, "note": "\ufffd"}),
        ([TEXT, {"entities": [], "page": 2}], {"page": 2}),
        (
            {
                "id": 4,
                "project": 1,
                "data": {"note": TEXT, "Ward": "B"},
                "annotations": [{"result": [{"value": SPAN}]}],
            },
            {"id": 4, "Ward": "B"},
        ),
    ],
)
def test_other_keys_are_kept_and_survive_fffners_own_format(inbox, value, meta, annotated):
    (record,) = inbox.records("a.jsonl", [value], annotated=annotated)
    assert record.meta == meta
    assert inbox.records("b.jsonl", [record.to_dict()], annotated=annotated)[0].meta == meta


def test_cells_stay_strings_and_every_row_gives_a_record(inbox):
    content = ",text,label,ids,ids\n0,Hi,glad,[1],007\n1,,,,\n"
    first, second = inbox.records("a.csv", content, annotated=False)
    assert first.meta == {"column_1": "0", "label": "glad", "ids": "[1]", "ids_5": "007"}
    assert (second.text, second.meta["column_1"], second.meta["label"]) == ("", "1", "")
    assert [record.text for record in inbox.records("b.csv", "text\nHi\n\nHo\n", annotated=False)] == ["Hi", "", "Ho"]


def test_token_rows_keep_the_columns_that_describe_the_sentence(inbox):
    content = "sentence_id,word,pos,tag,day\n1,Ada,N,B-PER,Mo\n1,sang,V,O,\n2,Oslo,N,B-LOC,Tu\n"
    metas = [record.meta for record in inbox.records("a.csv", content)]
    assert metas == [{"sentence_id": "1", "day": "Mo"}, {"sentence_id": "2", "day": "Tu"}]


@both_modes
def test_parquet_values_become_json_and_a_null_text_is_empty(inbox, annotated):
    columns = {"text": [None, TEXT], "day": [datetime.date(2025, 3, 4), None], "spans": [None, [SPAN]]}
    records = inbox.records("a.parquet", parquet(columns), annotated=annotated)
    assert [(record.text, record.meta["day"]) for record in records] == [("", "2025-03-04"), (TEXT, None)]


TABLES = {
    "a.csv": f"Export of May\nid;text;Review Body\n1;short;{TEXT}\n2;none;\n",
    "a.txt": f"id\ttext\tReview Body\n1\tshort\t{TEXT}\n2\tnone\n",
    "a.jsonl": [{"id": "1", "text": "short", "Review Body": TEXT}, {"id": "2", "text": "none", "Review Body": None}],
    "a.json": json.dumps(
        [{"id": str(n), "data": {"text": t, "Review Body": b}} for n, t, b in ((1, "short", TEXT), (2, "none", ""))]
    ),
    "a.parquet": parquet({"id": ["1", "2"], "text": ["short", "none"], "Review Body": [TEXT, None]}),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_text_column_can_be_named(inbox, name):
    records = inbox.records(name, TABLES[name], annotated=False, text_column="review_body")
    assert [(r.text, r.meta) for r in records] == [
        (TEXT, {"id": "1", "text": "short"}),
        ("", {"id": "2", "text": "none"}),
    ]
    message = inbox.error(name, annotated=False, text_column="review")
    assert "no text column 'review'" in message
    assert "'text', 'Review Body'" in message


def test_the_text_column_of_annotations_can_be_named(inbox):
    assert inbox.entities("a.jsonl", [{"tweet": TEXT, "label": [[0, 3, "PER"]]}], text_column="tweet") == [["Ada/PER"]]
    assert inbox.entities("a.csv", "Wort,tag\nAda,B-PER\nsang,O\n", text_column="Wort") == [["Ada/PER"]]
