"""`--to spans`, as CSV, Parquet and Excel."""

import csv
import io
import sys
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from fffner import Entity, OutputError, Record
from fffner.formats import Notes, write
from fffner.formats.writers.spans import span_table
from fffner.formats.writers.tables import free_names, write_workbook

HEADER = ["record", "start", "end", "label", "text", "score", "source", "place"]


def record(text="Ada", source="in.csv", **meta):
    return Record(text, (Entity(0, len(text), "PER", text, 0.5),), None, source, "line 2", meta)


def table(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        header, *rows = load_workbook(path).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
def test_each_entity_has_a_row_with_every_column_and_its_records_number_in_its_file(tmp_path, suffix):
    two = replace(record(id="b"), text="Ada Bo", entities=(Entity(0, 3, "PER", "Ada"), Entity(4, 6, "LOC", "Bo")))
    records = [Record("none", source="in.csv", meta={"id": "a"}), two, record(source="more.csv", late="x", label="y")]
    write(records, "spans", path := tmp_path / f"out{suffix}", notes := Notes())
    rows = [{name: "" if value is None else str(value) for name, value in row.items()} for row in table(path)]
    assert list(rows[0]) == [*HEADER, "id", "late", "meta_label"]
    assert [list(row.values()) for row in rows] == [
        ["2", "0", "3", "PER", "Ada", "", "in.csv", "line 2", "b", "", ""],
        ["2", "4", "6", "LOC", "Bo", "", "in.csv", "line 2", "b", "", ""],
        ["1", "0", "3", "PER", "Ada", "0.5", "more.csv", "line 2", "", "x", "y"],
    ]
    assert "'label' is written as 'meta_label'" in notes.messages()[0]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_no_entity_gives_an_empty_table(tmp_path, suffix):
    write([Record("none", meta={"id": 1})], "spans", path := tmp_path / f"out{suffix}")
    assert table(path) == []


def test_a_renamed_column_takes_no_other_columns_name():
    assert free_names(["text", "meta_text", "id"], ["text"]) == {
        "text": "meta_meta_text",
        "meta_text": "meta_text",
        "id": "id",
    }


def test_a_parquet_column_has_the_type_that_holds_all_its_values(tmp_path):
    columns = {
        "id": ([1, 2**62], [1, 2**62]),
        "price": ([1, 2.5], [1.0, 2.5]),
        "paid": ([True, None], [True, None]),
        "mixed": ([1, "a"], ["1", "a"]),
        "flag": ([1, True], ["1", "true"]),
        "huge": ([2**70, 1], [str(2**70), "1"]),
        "inexact": ([2**62 + 1, 0.5], [str(2**62 + 1), "0.5"]),
        "nested": ([{"é": [1]}, float("nan")], ['{"é": [1]}', None]),
    }
    records = [record(**{name: given[row] for name, (given, _) in columns.items()}) for row in range(2)]
    write(records, "spans", tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert {name: repr(found[name]) for name in columns} == {name: repr(kept) for name, (_, kept) in columns.items()}


def test_csv_holds_no_formula_and_keeps_negative_numbers(tmp_path):
    write([record("=A1", **{"@name": "-1+A1", "debt": "-2.5", "count": -3})], "spans", tmp_path / "out.csv")
    (row,) = table(tmp_path / "out.csv")
    assert [row[name] for name in ("text", "'@name", "debt", "count")] == ["'=A1", "'-1+A1", "-2.5", "-3"]


def test_text_stays_text_in_excel(tmp_path):
    texts = ["=A1", "#N/A", "007", " a\r\nb\x1b\x00\uffff ", "_x0041_", "_x0041\x01", "<b>&"]
    write([record(text, **{"=id": 10**17 + 1, "n": 7}) for text in texts], "spans", tmp_path / "out.xlsx")
    header, *rows = load_workbook(tmp_path / "out.xlsx").active.rows
    assert [unescape(row[4].value) for row in rows] == texts
    assert {cell.data_type for cell in (*header, *(row[4] for row in rows))} == {"s"}
    assert [cell.value for cell in rows[0][-2:]] == [str(10**17 + 1), 7]


def test_what_excel_cannot_hold_is_refused_and_never_cut(tmp_path):
    write([record(body="a" * 32_767)], "spans", path := tmp_path / "out.xlsx")
    with pytest.raises(OutputError, match=r"in.csv, line 2: the column 'body' is longer than .*\.parquet"):
        write([record(body="🌍" * 16_384)], "spans", path)
    with pytest.raises(OutputError, match="16,385 columns"):
        write([record(**{str(number): 1 for number in range(16_385 - len(HEADER))})], "spans", path)
    assert table(path)[0]["body"] == "a" * 32_767


@pytest.mark.parametrize(("count", "expected"), [(2, [[1, 2]]), (5, [[1, 2], [3, 4], [5]])])
def test_rows_go_on_in_another_sheet(tmp_path, count, expected):
    with span_table([record()] * count, notes := Notes()) as spans:
        write_workbook(spans, tmp_path / "out.xlsx", notes, rows_per_sheet=2)
    sheets = [[row[0] for row in sheet.values] for sheet in load_workbook(tmp_path / "out.xlsx")]
    assert sheets == [["record", *numbers] for numbers in expected]
    assert len(notes.warnings) == (len(expected) > 1)


def test_a_live_pipe_gets_each_row_at_once_and_loses_no_column(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO()))

    def records():
        yield record(id=1)
        assert pipe.getvalue().endswith(b"line 2,1\r\n")
        yield record(late=2)

    with pytest.raises(OutputError, match="'late' comes after the table's header"):
        write(records(), "spans", unbuffered=True)
