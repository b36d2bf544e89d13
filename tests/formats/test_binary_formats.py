"""Workbooks and spaCy's DocBin."""

import datetime
import gzip
import io
import struct
import sys
import zipfile

import pytest
from openpyxl import Workbook

from fffner.formats.options import MAX_UNPACKED_BYTES

TOKEN_ROWS = [
    ["Round 2"],
    [],
    [None, "Sentence", "Word", "Tag"],
    [None, 1, "Pier", "B-LOC"],
    [None, None, 9.0, "I-LOC"],
    [None, None, True, 0],
    [None, 2, 2.5, "B-SIZE"],
]


def workbook(**sheets):
    book = Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def test_each_sheet_is_a_table(inbox):
    spans = [["text", "start", "end", "label"], ["To Oslo", 3, 7, "LOC"]]
    content = workbook(Guide=[["Mark every place"]], Words=TOKEN_ROWS, Spans=spans)
    for name, packed in (("a.xlsx", content), ("a.gz", gzip.compress(content))):
        assert inbox.entities(name, packed) == [["Pier 9/LOC"], ["2.5/SIZE"], ["Oslo/LOC"]]
        assert "sheet 'Guide'" in inbox.said
    first = inbox.records("a.xlsx")[0]
    assert (first.text, first.place) == ("Pier 9 TRUE", "sheet 'Words', row 4")


def test_a_sheet_of_texts_gives_a_record_for_each_row(inbox):
    rows = [["Day", "Review"], [datetime.date(2025, 3, 4), "Good"], [], [7, None], [], [None]]
    records = inbox.records("a.xlsx", workbook(May=rows), annotated=False, text_column="Review")
    assert [(r.text, r.meta["Day"]) for r in records] == [("Good", "2025-03-04"), ("", ""), ("", "7")]
    assert "'Day', 'Review'" in inbox.error("a.xlsx", annotated=False, text_column="Body")
    assert "no header" in inbox.error("a.xlsx", annotated=False)


def with_sheet(change):
    with zipfile.ZipFile(io.BytesIO(workbook(Words=TOKEN_ROWS))) as old:
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
            for name in old.namelist():
                new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return stream.getvalue()


def test_broken_workbooks_are_named(inbox):
    assert "sheet 'W', row 8: a token has no tag" in inbox.error("a.xlsx", workbook(W=[*TOKEN_ROWS, [None, 2, "m"]]))
    assert "damaged" in inbox.error("a.xlsx", workbook(W=TOKEN_ROWS)[:-50])
    assert "cannot be read as a workbook" in inbox.error("a.xlsx", with_sheet(lambda xml: xml[:-90]))


def test_the_limits_hold_for_what_a_workbook_unpacks_to(inbox):
    long_cell = with_sheet(lambda xml: xml.replace(b"<v>1</v>", b"<v>" + b"1" * 85_000_000 + b"</v>", 1))
    assert "over the limit" in inbox.error("a.xlsx", long_cell)
    content = bytearray(workbook(W=TOKEN_ROWS))
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, MAX_UNPACKED_BYTES)  # a part's unpacked size
    assert "unpacks to more than the limit" in inbox.error("a.xlsx", bytes(content))


def test_docbin(inbox, monkeypatch):
    spacy = pytest.importorskip("spacy")
    vocab, tokens = spacy.vocab.Vocab(), spacy.tokens
    named = tokens.Doc(vocab, ["Ada", "'s", "kayak"], [False, True, False], ents=["B-PERSON", "O", "B-Boat Kind"])
    grouped = tokens.Doc(vocab, ["Oslo", "Rowers"])
    grouped.spans["sc"] = [tokens.Span(grouped, 0, 2, "ORG"), tokens.Span(grouped, 0, 1, "LOC")]
    content = tokens.DocBin(docs=[named, grouped]).to_bytes()
    assert inbox.entities("a.bin", content) == [["Ada/PERSON", "kayak/Boat Kind"], ["Oslo/LOC", "Oslo Rowers/ORG"]]
    assert inbox.records("a.bin")[0].text == "Ada's kayak"
    assert "a.spacy is not a whole spaCy DocBin" in inbox.error("a.spacy", content[:-9])
    monkeypatch.setitem(sys.modules, "spacy.tokens", None)  # as if spaCy were not installed
    assert "fffner[spacy]" in inbox.error("a.bin")
