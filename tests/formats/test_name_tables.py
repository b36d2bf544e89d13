"""`--to entities` and `--to corpus`."""

import csv
import pickle
import re
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from openpyxl import load_workbook

from fffner import Entity, Record
from fffner.formats import write
from fffner.formats.writers.names import add_up, tallies

NAMES = re.compile(r"(?i)(?P<DIS>myotonic\sdystroph\w+|\bDM\b|tumours?)|(?P<PER>Williams?|=Ida)|(?P<LOC>Ida)")


def found(text, source="a.txt", place="line 1", **meta):
    entities = (Entity(*match.span(), match.lastgroup, match[0], match.end() / 1000) for match in NAMES.finditer(text))
    return Record(text, tuple(entities), source=source, place=place, meta=meta)


@pytest.fixture
def table(tmp_path):
    def written(records, to, columns, suffix=".parquet"):
        write(records, to, path := tmp_path / f"out{suffix}")
        if suffix == ".parquet":
            rows = pq.read_table(path).to_pylist()
        else:
            header, *cells = load_workbook(path)[to].values if suffix == ".xlsx" else csv.reader(path.open())
            rows = [dict(zip(header, row, strict=True)) for row in cells]
        return [tuple(row[column] for column in columns.split()) for row in rows]

    return written


def test_case_plurals_and_defined_abbreviations_are_one_name(table):
    record = found("DM. Myotonic\ndystrophy (DM), tumours, MYOTONIC DYSTROPHIES, Tumour, tumours, William, Williams")
    assert table([record], "entities", "document name count score start spellings") == [
        ("a.txt", "Myotonic dystrophy", 4, 0.058, 0, "DM; Myotonic dystrophy; MYOTONIC DYSTROPHIES"),
        ("a.txt", "tumours", 3, 0.075, 29, "tumours; Tumour"),
        ("a.txt", "William", 1, 0.084, 77, "William"),
        ("a.txt", "Williams", 1, 0.094, 86, "Williams"),
    ]


def test_records_with_one_id_are_one_document_and_any_other_is_its_own(table):
    ids = [7, None, 8, "7"]
    records = [found("Ida", "t.csv", f"line {n}", doc_id=name, by=f"u{n}") for n, name in enumerate(ids, 2)]
    assert table([*records, found("Ida", "u.csv", doc_id=7)], "entities", "document source place count by") == [
        ("t.csv, line 3", "t.csv", "line 3", 1, "u3"),
        ("7", "t.csv", "line 2", 2, "u2"),
        ("8", "t.csv", "line 4", 1, "u4"),
        ("7", "u.csv", "line 1", 1, None),
    ]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_the_corpus_adds_up_all_documents(table, suffix):
    records = [found("=Ida, DM"), found("myotonic dystrophy (DM), DM", "b.txt"), found("Myotonic Dystrophies", "c.txt")]
    rows = [tuple(map(str, row)) for row in table(records, "corpus", "name count documents score document", suffix)]
    assert rows == [
        ("myotonic dystrophy", "4", "2", "0.027", "b.txt"),
        ("'=Ida" if suffix == ".csv" else "=Ida", "1", "1", "0.004", "a.txt"),
        ("DM", "1", "1", "0.008", "a.txt"),
    ]
    assert table([], "corpus", "name", suffix) == table([found("")], "entities", "name", suffix) == []
    apart = [pickle.loads(pickle.dumps(tally)) for record in records for tally in tallies([record])]
    assert add_up(apart) == add_up(tallies(records))


def test_a_pdf_gives_pages(table):
    pdf = replace(found("x\fIda\fIda", "a.pdf", "document"), pages=(0, 2, 6))
    assert table([pdf, found("Ida")], "spans", "text page") == [("Ida", 2), ("Ida", 3), ("Ida", None)]
    assert table([pdf], "entities", "count page") == table([pdf], "corpus", "count page") == [(2, 2)]
    assert table([found("Ida", page="iv")], "spans", "page") == [("iv",)]
