"""A record's other columns, from the input of a command to each of its outputs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from fffner.formats import ReadOptions, read
from fffner.formats.writers.tools import StudioNames

ROWS = [
    {"id": 7, "note": "🌍 Ada met Bo", "label": [[2, 5, "PER"], [10, 12, 'a<"&b']], "meta": {"day": "2024-05-01"}},
    {"id": 8, "note": "in Oslo", "label": [[3, 7, "LOC"]]},
]
METAS = [{"id": 7, "day": "2024-05-01"}, {"id": 8}]


@pytest.fixture
def convert(run):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return lambda *flags, status=0: run("convert", "in.jsonl", "--text-column", "note", *flags, status=status)


@pytest.mark.parametrize("to", ["jsonl", "parquet", "doccano", "label-studio"])
def test_meta_comes_back_from_each_format(convert, to):
    convert("--to", to, "-o", "out")
    records = list(read("out", ReadOptions(annotated=to != "label-studio")))
    assert [(record.text, record.meta) for record in records] == [
        (r["note"], m) for r, m in zip(ROWS, METAS, strict=True)
    ]
    assert to == "label-studio" or [entity.text for entity in records[0].entities] == ["Ada", "Bo"]


def test_doccano_gets_triples_in_utf16_units_and_hears_of_what_it_would_drop(run):
    rows = [{"text": "🌍 Ada Bo", "entities": [[2, 5, "PER"], [2, 8, "ORG"]]}, {"text": "", "entities": []}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    said = run("convert", "in.jsonl", "--to", "doccano")
    assert json.loads(said.out) == {"text": "🌍 Ada Bo", "label": [[3, 6, "PER"], [3, 9, "ORG"]], "meta": {}}
    assert "Allow overlapping spans" in said.err and "empty text, which doccano refuses: 1" in said.err


def test_the_labelling_config_fits_the_tasks(convert):
    task = json.loads(convert("--label-config", "config.xml", "--label-studio-names", "ner,doc,body").out)[0]
    labels, text = ElementTree.parse("config.xml").getroot()
    assert (labels.attrib, text.attrib) == ({"name": "ner", "toName": "doc"}, {"name": "doc", "value": "$body"})
    assert [label.get("value") for label in labels] == ["LOC", "PER", 'a<"&b']
    assert task["data"] == {"body": ROWS[0]["note"], "meta": METAS[0]}
    assert {(result["from_name"], result["to_name"]) for result in task["predictions"][0]["result"]} == {("ner", "doc")}
    assert StudioNames.parse("ner, doc") == ("ner", "doc", "doc")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--label-studio-names ner", "FROM_NAME,TO_NAME,DATA_KEY"),
        ("--label-studio-names a,a", "different name"),
        ("--label-studio-names a,b,meta", "cannot be 'meta'"),
        ("--label-config c.xml -o out.csv", "need --to label-studio"),
        ("--label-config out -o out", "cannot both"),
        ("--label-config in.jsonl -o out", "also the input"),
        ("--label-config c.xml -o out --rename PRE=X", "'PER'"),
    ],
)
def test_a_mistake_writes_nothing(convert, flags, expected):
    assert expected in convert(*flags.split(), status=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "toy.conll"]


def test_types_are_renamed_and_dropped(convert):
    lines = convert("--rename", "PER=NAME", "--rename", "LOC=NAME", "--drop", 'a<"&b').out.splitlines()
    assert [[entity["label"] for entity in json.loads(line)["entities"]] for line in lines] == [["NAME"], ["NAME"]]


def test_the_outputs_own_suffix_picks_the_kind_of_table(convert):
    Path("link.parquet").symlink_to("elsewhere")
    convert("--to", "spans", "-o", "link.parquet")
    convert("-o", "out.xlsx")
    convert("-o", "out.csv")
    assert pl.read_parquet("elsewhere")["id"].to_list() == [7, 7, 8]
    assert Path("out.xlsx").read_bytes().startswith(b"PK")
    assert Path("out.csv").read_text("utf-8").startswith("record,token,tag,")
    assert "written as CSV" in convert("--to", "spans", "-o", "out.json").err


def test_predictions_join_back_to_a_table_without_ids(run, model):
    notes = ["Tom lives in Oslo", None, "two\nlines", "we met Ida in Lima"]
    table = pl.DataFrame({"note": notes, "city": list("abcd")})
    table.write_csv("in.csv")
    run("predict", model, "in.csv", "--text-column", "note", "--threshold", "0", "--to", "spans", "-o", "out.csv")
    joined = pl.read_csv("out.csv").join(table.with_row_index("record", offset=1), on="record", how="left")
    assert 4 in joined["record"]
    for row in joined.iter_rows(named=True):
        assert (row["text"], row["city"]) == (row["note"][row["start"] : row["end"]], row["city_right"])


def test_check_prints_little_and_its_json_has_everything(run, backbone):
    rows = [{"note": "Ada sang", "label": [[0, 3, "PER"]]}, *({"note": f"{n} Ada", "label": []} for n in range(30))]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = ["check", "in.jsonl", "--text-column", "note", "--backbone", backbone()]
    shown = run(*command).out
    assert shown.count("unlabelled in") == 1 and "(29 more of this kind.)" in shown and "--json lists all" in shown
    findings = json.loads(run(*command, "--json").out)["findings"]
    assert [finding["record"] for finding in findings if finding["kind"] == "unlabelled"] == list(range(2, 32))
