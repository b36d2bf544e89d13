"""Small workbooks and Parquet files that describe far more than they hold."""

import datetime
import io
import random
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from fffner.errors import InputError
from fffner.formats import ReadOptions, read
from fffner.labellers.rule_files import read_rules
from fffner.storage.tables import KIND_KEY, SCHEMAS, VERSION_KEY, read_records

TABLES = {
    "tokens": [["token", "tag"], ["Ada", "B-PER"], ["sang", "O"], [], ["Oslo", "B-LOC"]],
    "texts": [["text", "label"], ["Ada sang", '[[0, 3, "PER"]]'], ["Oslo", '[[0, 4, "LOC"]]']],
}


def workbook(rows, **cells):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def edited(content, part, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(stream := io.BytesIO(), "w") as after:
        for name in before.namelist():
            xml = before.read(name)
            assert part not in name or old.encode() in xml
            after.writestr(name, xml.replace(old.encode(), new.encode()) if part in name else xml)
    return stream.getvalue()


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("cell", ["A1048576", "XFD1", "XFD3", "XFD1048576", "IV9"])
def test_a_stray_cell_is_named_and_left_out(inbox, table, cell, annotated):
    clean = inbox.records("a.xlsx", workbook(TABLES[table]), annotated=annotated)
    assert inbox.records("b.xlsx", workbook(TABLES[table], **{cell: "x"}), annotated=annotated) == clean
    assert f"b.xlsx, sheet 'Sheet', cell {cell}" in inbox.said


def test_rows_far_down_and_sparse_columns_are_no_strays(inbox):
    content = workbook([["text"], ["a"]], A500000="b", A500001="c")
    records = inbox.records("a.xlsx", content, annotated=False)
    assert [record.text for record in records] == ["a", "", "b", "c"]
    assert records[2].place == "sheet 'Sheet', row 500000"
    wide = workbook([["text", *(f"c{number}" for number in range(300))], ["a", *[None] * 299, "far"]])
    assert inbox.records("b.xlsx", wide, annotated=False)[0].meta["c299"] == "far"
    assert not inbox.said


@pytest.mark.parametrize(
    ("part", "end", "repeated"),
    [
        ("styles", "</cellXfs>", '<xf numFmtId="0" fontId="0"><alignment indent="{}"/></xf>'),
        ("styles", "</cellStyles>", '<cellStyle name="Normal {}" xfId="0"/>'),
        ("sheet1", "</sheetData>", '<row r="{0}" s="1" customFormat="1"><c r="XFD{0}" s="1"/></row>'),
    ],
    ids=["cell styles", "named styles", "styled rows"],
)
def test_styles_take_no_memory_and_still_mark_dates(inbox, part, end, repeated):
    plain = workbook([["text", "day", "took"], ["Hi", datetime.date(2025, 3, 4), datetime.timedelta(hours=30)]])
    inbox.put("a.xlsx", edited(plain, part, end, "".join(map(repeated.format, range(3, 8000))) + end))
    [record] = inbox.records("b.xlsx", plain, annotated=False)
    assert record.meta == {"day": "2025-03-04", "took": "1 day, 6:00:00"}
    found = []
    assert peak_bytes(lambda: found.extend(inbox.records("a.xlsx", annotated=False))) < 2_000_000
    assert [styled.meta for styled in found] == [record.meta]


def repeated(value, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int8), pa.array([value]))


def one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def in_chunks(value, count, kind=None):
    return pa.chunked_array([pa.array([value], kind)] * count)


LONG = "a" * 1_000_000
DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
EXPANDING = {
    "rows": (lambda: repeated("a", 3_000_000), {}),
    "null rows": (lambda: pa.nulls(3_000_000), {}),
    "dictionary": (lambda: repeated(LONG, 300), {}),
    "dictionary in a list": (lambda: one_list(repeated(LONG, 300)), {}),
    "fixed width": (lambda: in_chunks(LONG.encode(), 300, pa.binary(len(LONG))), {}),
    "JSON": (lambda: in_chunks("1" * 500_000, 600, pa.json_()), {}),
    "list": (lambda: one_list(repeated("a", 6_000_000)), {}),
    "compression": (lambda: in_chunks(LONG, 300), {"use_dictionary": False}),
    "shared prefixes": (lambda: in_chunks(LONG, 300), DELTA),
    "shared prefixes in a list": (lambda: one_list(repeated(LONG, 300).dictionary_decode()), DELTA),
}


@pytest.mark.parametrize("kind", EXPANDING)
def test_parquet_that_expands_hugely_is_refused_before_its_first_row(tmp_path, kind):
    column, options = EXPANDING[kind]
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": column()}), path, compression="zstd", store_schema=False, **options)
    with pytest.raises(InputError, match=r"a\.parquet unpacks to more than the limit of 250,000,000 bytes"):
        next(read(path, ReadOptions(annotated=False)))


def test_null_lists_of_a_fixed_size_count_in_full(inbox):
    column = in_chunks(None, 100, pa.list_(pa.int8(), 1_000_000))
    pq.write_table(pa.table({"text": ["a"] * 100, "vector": column}), inbox.folder / "a.parquet")
    assert "unpacks to more than the limit" in inbox.error("a.parquet", annotated=False)


def test_a_stored_table_has_the_same_limit(tmp_path):
    columns = {name: pa.nulls(300, SCHEMAS["records"].field(name).type) for name in SCHEMAS["records"].names}
    table = pa.table(columns | {"text": repeated(LONG, 300)}, metadata={KIND_KEY: "records", VERSION_KEY: "2"})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd")
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        next(read_records(tmp_path / "a.parquet"))


@pytest.mark.parametrize("options", [{}, DELTA])
def test_well_compressed_parquet_is_read(tmp_path, options):
    """One long text among many short ones must not count for them all."""
    texts = [LONG, *random.Random(0).choices(["Ada sang in Oslo."] * 9 + ["Tom left."], k=200_000)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", compression="zstd", **options)
    assert next(read(tmp_path / "a.parquet", ReadOptions(annotated=False))).text == LONG


def test_files_of_rules_are_read_in_the_same_way(inbox):
    assert len(read_rules(inbox.put("a.xlsx", workbook([["label", "pattern"], ["PER", "Ada"]], XFD2="x")))) == 1
    pq.write_table(pa.table({"pattern": repeated(LONG, 300)}), inbox.folder / "a.parquet", compression="zstd")
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read_rules(inbox.folder / "a.parquet")
