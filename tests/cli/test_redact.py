"""`fffner redact` on each kind of file. The model has rules for full names only, so all else goes as a repeat."""

import csv
import datetime
import gzip
import io
import json
import subprocess
import sys
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from made_documents import docx, lines, paragraph, pdf
from openpyxl import Workbook, load_workbook
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName

import fffner

RULES = [
    {"label": "PER", "pattern": "Ida Berg"},
    {"label": "PER", "pattern": "Tom Moe"},
    {"label": "TEL", "regex": r"\b\d{8}\b"},
]


@pytest.fixture
def redact(run):
    fffner.train(rules=RULES).save("rules")
    return lambda *arguments, status=0: run("redact", "rules", *arguments, status=status)


@pytest.fixture
def copy(redact):
    def redacted(name, text, *flags):
        Path(name).write_bytes(text.encode())
        redact(name, "-o", "out/", *flags)
        return Path("out", name).read_bytes().decode()

    return redacted


def test_text_keeps_its_form_and_the_count_is_told(redact, copy, monkeypatch):
    assert copy("a.txt", "\ufeff  Berg\r\n\r\n\tIda Berg é") == "\ufeff  <PER>\r\n\r\n\t<PER> é"
    assert copy("a.md", "# Ida Berg\n\n*Berg* [cv](x/berg.pdf)\n") == "# <PER>\n\n*<PER>* [cv](x/<PER>.pdf)\n"
    assert copy("b.txt", "Moe\nIda Berg\nTom Moe\n", "--lines", "--style", "number") == "<PER_1>\n<PER_2>\n<PER_1>\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Ida Berg, 12345678, Berg\n")))
    said = redact("-")
    assert (said.out, said.err) == ("<PER>, <TEL>, <PER>\n", "Replaced 3 mentions in 1 file: 2 PER, 1 TEL.\n")


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"), ("a.csv", "|")])
def test_a_table_keeps_its_separator_quotes_and_numbers(copy, name, separator):
    text = 'id/who/For Berg/n\r\n007/"Moe"/"a, ""b""\nIda Berg"/-1.50\r\n\r\n8/Tom Moe/=A1/12345678\r\n9/short'
    expected = 'id/who/For <PER>/n\r\n007/"<PER>"/"a, ""b""\n<PER>"/-1.50\r\n\r\n8/<PER>/\'=A1/<TEL>\r\n9/short'
    assert copy(name, text.replace("/", separator)) == expected.replace("/", separator)


def test_only_named_columns_are_redacted_and_what_stays_is_told(redact):
    Path("a.csv").write_text("a,b,c\nIda Berg,Tom Moe,Berg\nx,y,z,Moe\n")
    said = redact("a.csv", "--text-column", "a", "--text-column", "B")
    assert said.out == "a,b,c\n<PER>,<PER>,Berg\nx,y,z,<PER>\n" and "remain in other columns, in 1 " in said.err
    assert "has no column d" in redact("a.csv", "--column", "a", "--column", "d", status=1).err


def test_a_named_column_does_not_make_a_table_of_prose(copy):
    assert copy("a.txt", "Hello, Ida Berg", "--text-column", "body") == "Hello, <PER>"


def test_json_is_redacted_at_any_depth(copy):
    row = {"text": "Ida Berg, Tom Moe", "source": "berg.txt", "meta": {"Berg": [{"x": "Møe"}], "Moe": 12345678}}
    expected = {"text": "<PER>, <PER>", "source": "<PER>.txt", "meta": {"<PER>": [{"x": "<PER>"}], "<PER> 2": "<TEL>"}}
    other = '\n{"n":1.50, "big":1e400,"ok":null}\n'
    assert copy("a.jsonl", json.dumps(row) + other) == json.dumps(expected) + other
    named = copy("b.json", json.dumps([{"data": {"body": ["Ida Berg"], "by": "Tom Moe"}}]), "--column", "body")
    assert json.loads(named) == [{"data": {"body": ["<PER>"], "by": "Tom Moe"}}]


def test_no_part_of_a_workbook_keeps_a_name(redact):
    book, day = Workbook(), datetime.datetime(2024, 5, 1)
    sheet, hidden = book.active, book.create_sheet("Berg")
    for row in (["id", "note", "Berg's"], [1, "Ida Berg", day], [2.5, '="Berg"&A2', 12345678], [True, "=1+1", "#N/A"]):
        sheet.append(row)
    sheet["B4"].data_type, sheet["A1"].font, sheet.column_dimensions["B"].width = "s", Font(bold=True), 40
    sheet["B2"].comment, sheet["B2"].hyperlink = Comment("Ask Berg", "Berg"), "mailto:berg@x.no"
    sheet["A2"].number_format, sheet.oddHeader.center.text = '0 "Berg"', "Berg"
    sheet.merge_cells("A6:B6")
    hidden["XFD1048576"], hidden.sheet_state = "Berg", "hidden"
    book.properties.creator = book.properties.title = "Berg"
    book.defined_names["Berg"] = DefinedName("Berg", attr_text="Berg!$A$1")
    book.save("a.xlsx")
    said = redact("a.xlsx", "-o", "b.xlsx")
    with zipfile.ZipFile("b.xlsx") as archive:
        parts = b"".join(map(archive.read, archive.namelist())).lower()
    assert b"berg" not in parts and b"<f>" not in parts and "comments of cells: 1" in said.err
    sheet, hidden = load_workbook("b.xlsx")
    rows = [("id", "note", "<PER>'s"), (1, "<PER>", day), (2.5, '="<PER>"&A2', "<TEL>"), (True, "=1+1", "#N/A")]
    assert list(sheet.values)[:4] == rows and str(sheet.merged_cells) == "A6:B6"
    assert sheet["A1"].font.bold and sheet.column_dimensions["B"].width == 40
    assert (hidden.title, hidden.sheet_state, hidden["XFD1048576"].value) == ("<PER>", "hidden", "<PER>")


def test_parquet_keeps_its_types(redact):
    columns = {
        "id": pa.array([1, 12345678], pa.int32()),
        "who": pa.array(["Ida Berg", None]).dictionary_encode(),
        "Berg": [{"to": ["Berg"], "n": 1.5}, None],
        "tags": pa.array([[("Berg", b"Berg")], [("x", b"\xffBerg")]], pa.map_(pa.string(), pa.binary())),
        "at": pa.array([1, 2], pa.timestamp("ns")),
    }
    pq.write_table(pa.table(columns, metadata={"author": "Berg"}), "a.parquet")
    redact("a.parquet", "-o", "b.parquet")
    table = pq.read_table("b.parquet")
    assert table.schema.types == pq.read_schema("a.parquet").types and not table.schema.metadata
    assert table["at"].combine_chunks() == columns["at"]
    assert table.drop_columns("at").to_pydict() == {
        "id": [1, None],
        "who": ["<PER>", None],
        "<PER>": [{"to": ["<PER>"], "n": 1.5}, None],
        "tags": [[("<PER>", b"<PER>")], [("x", bytes(5))]],
    }


def test_a_folder_gives_a_folder_with_documents_as_text_and_nothing_unread(redact):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Ida Berg <iberg@x.no>", "Hello"
    mail.set_content("See the note.")
    mail.add_attachment("Berg agrees.", filename="berg.txt")
    Path("in/Moe files").mkdir(parents=True)
    files = {
        "a.eml": bytes(mail),
        "ida_berg.html": b'<html><meta name="author" content="Berg"><p>Tom Moe</p><!-- Moe --></html>',
        "Moe files/b.txt.gz": gzip.compress(b"Tom Moe"),
        "iceberg.txt": b"",
        "bad.jsonl": b'{"text": "x"}\n{"text": Ida Berg}\n',
        "c.bin": b"Ida Berg",
    }
    for name, content in files.items():
        Path("in", name).write_bytes(content)
    said = redact("in", "-o", "out", status=1).err
    found = {str(path.relative_to("out")): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert found.keys() == {"a.eml.txt", "ida_berg.html.txt", "Moe files/b.txt.gz", "iceberg.txt"}
    assert gzip.decompress(found["Moe files/b.txt.gz"]) == b"<PER>" and found["ida_berg.html.txt"] == b"<PER>\n"
    assert b"<PER> agrees." in found["a.eml.txt"] and b"berg" not in found["a.eml.txt"].lower()
    warned = [line.split(" holds ")[0].split(" name ")[1] for line in said.splitlines() if "file name" in line]
    assert warned == ["Moe files/b.txt.gz", "ida_berg.html.txt"]
    assert "bad.jsonl, line 2" in said and "c.bin" in said and "Ida Berg" not in said
    assert "bad.jsonl" in redact("in", "-o", "out", "--skip-bad").err


def test_pdf_and_word_come_out_as_text_and_give_a_table_of_names(redact, run):
    Path("in").mkdir()
    Path("in/a.pdf").write_bytes(
        pdf(lines("First page."), lines("We all met Ida", "Berg there. Later Be-", "rg left."))
    )
    Path("in/a.docx").write_bytes(docx(paragraph("To", "m Moe"), footer=paragraph("Moe, page 1")))
    redact("in", "-o", "out")
    assert Path("out/a.pdf.txt").read_text().split()[2:] == "We all met <PER> there. Later <PER> left.".split()  # noqa: SIM905
    assert Path("out/a.docx.txt").read_text() == "<PER>\n\n<PER>, page 1\n"
    rows = csv.DictReader(run("predict", "rules", "in", "--to", "entities").out.splitlines())
    names = [(row["document"], row["name"], row["page"]) for row in rows]
    assert names == [("in/a.docx", "Tom Moe", ""), ("in/a.pdf", "Ida Berg", "2")]


def test_it_needs_only_the_libraries_of_the_runtime(redact):
    book = Workbook()
    book.active.append(["Ida Berg"])
    book.save("a.xlsx")
    Path("a.txt").write_text("Tom Moe, Ida Berg")
    absent = "torch transformers pyarrow pandas scipy sklearn".split()  # noqa: SIM905
    program = f"import sys; sys.modules |= dict.fromkeys({absent}); from fffner.cli import main; main()"
    command = [sys.executable, "-c", program, "redact", "rules", "a.xlsx", "a.txt", "-o", "out"]
    assert "Replaced 3 mentions in 2 files" in subprocess.run(command, capture_output=True, text=True).stderr


def test_no_input_is_replaced_and_no_file_gets_a_wrong_extension(redact):
    for name in ("in/a.txt", "other/a.txt", "page.html"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("<p>Ida Berg")
    Path("out").mkdir()
    Path("out/a.txt").hardlink_to("in/a.txt")
    refusals = {
        "in/a.txt -o in/a.txt": "also the input",
        "in -o in/copies": "also the input",
        "in/a.txt -o in": "replace an input",
        "in -o out": "replace an input",
        "in -o page.html": "it is a file",
        "in/a.txt other/a.txt -o new": "Two inputs",
        "page.html -o new.html": "Name a .txt file",
        "in/a.txt -o new.xlsx": "Name a .txt file",
        "in/a.txt -o new.pdf": "Name a .txt file",
        "in/a.txt --type NAME": "NAME",
    }
    for arguments, message in refusals.items():
        assert message in redact(*arguments.split(), status=1).err
    assert "need -o" in redact("in", status=2).err
    assert Path("in/a.txt").read_text() == "<p>Ida Berg" and not list(Path().glob("new.*"))


def test_evaluate_tells_what_redaction_would_leave(redact, run):
    Path("gold.jsonl").write_text(json.dumps({"text": "Ida Berg, Eva", "entities": [[0, 8, "PER"], [10, 13, "PER"]]}))
    assert "Redaction would leave 30.0% of" in run("evaluate", "rules", "gold.jsonl").out
