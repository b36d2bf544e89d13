"""Decoding, plain text, folders, standard input, streaming and limits."""

import gzip
import io
import json
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from fffner.errors import ConfigError, InputError
from fffner.formats import Notes, ReadOptions, read, write
from fffner.formats.options import MAX_RECORD_CHARACTERS
from fffner.formats.parsing.source import SAMPLE_BYTES, read_text

ROOT = Path(__file__).parents[2]
RAW = ReadOptions(annotated=False)
LINES = ReadOptions(annotated=False, lines=True)


class Pipe(io.RawIOBase):
    """Gives `content`, over and over if `endless`, and cannot seek."""

    def __init__(self, content, endless):
        self.content, self.rest, self.endless = content, content, endless

    def readable(self):
        return True

    def readinto(self, buffer):
        self.rest = self.rest or self.content * self.endless
        part, self.rest = self.rest[: len(buffer)], self.rest[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)


@pytest.fixture
def pipe(monkeypatch):
    def fill(content, endless=False):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe(content, endless))))

    return fill


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_decoding(inbox, pipe, encoding):
    text = "a" * 200_000 + "\r\nZoë’s café é"
    notes = Notes()
    assert read_text(inbox.put("a.txt", text.encode(encoding)), notes) == text
    assert bool(notes.warnings) == (encoding == "cp1252")
    pipe(text.encode(encoding))
    assert [record.text for record in read("-", RAW)] == [text]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Żaneta Kołodziej sprzedała wczoraj łódź swojemu sąsiadowi z Gdańska, bo już nie pływa."),
        ("cp1251", "Вчера Марфа Лукина уехала из Твери на поезде и вернётся только весной."),
        ("gb18030", "昨天下午，林晓岚从杭州坐火车回到了家乡，准备过春节。"),
        ("cp932", "昨日の午後、森田さんは京都から電車で実家へ帰りました。"),
        ("cp949", "어제 오후에 박서연은 대전에서 기차를 타고 고향으로 돌아갔다."),
    ],
)
def test_legacy_encodings_are_detected_and_named(inbox, encoding, text):
    assert inbox.records("a.txt", text.encode(encoding), annotated=False)[0].text == text
    assert f"read as {encoding}" in inbox.said


def test_the_encoding_can_be_named(inbox):
    assert inbox.entities("a.conll", "Αθήνα B-LOC\n".encode("cp1253"), encoding="Windows-1253") == [["Αθήνα/LOC"]]
    assert not inbox.said
    assert "a.conll, line 1: the encoding is not utf-8" in inbox.error("a.conll", encoding="utf-8")
    for name in ("klingon", "base64", ""):
        with pytest.raises(ConfigError, match="Unknown encoding"):
            inbox.records("a.conll", encoding=name)


def test_past_a_sample_of_ascii_the_text_is_utf8(inbox):
    lines = (b"a" * 1023 + b"\n") * (SAMPLE_BYTES // 1024)
    assert read_text(inbox.put("a.txt", lines + "Zoë".encode()))[-3:] == "Zoë"
    with pytest.raises(InputError, match=f"line {SAMPLE_BYTES // 1024 + 2}: the encoding"):
        read_text(inbox.put("a.txt", lines + b"\nZo\xeb sang"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a\n\x81", "line 2: the encoding"),
        (b"PK\x03\x04a", "workbook"),
        (b"%PDF-1.7", "PDF"),
        (bytes(range(256)), "binary"),
    ],
)
def test_what_is_not_text_is_named(inbox, content, cause):
    assert cause in inbox.error("a.txt", content, annotated=False)


def test_gzip_is_read_as_the_file_inside(inbox, pipe):
    members = gzip.compress(b"id,text\n1,Ada sang\n") + gzip.compress(b"2,Oslo slept\n")
    for name in ("a.csv.gz", "a.dat"):
        assert [record.text for record in inbox.records(name, members, annotated=False)] == ["Ada sang", "Oslo slept"]
    pipe(members)
    assert [record.meta for record in read("-", RAW)] == [{"id": "1"}, {"id": "2"}]
    assert "a.csv.gz is a damaged or incomplete gzip" in inbox.error("a.csv.gz", members[:-9], annotated=False)
    assert "a.jsonl.gz, line 2" in inbox.error("a.jsonl.gz", gzip.compress(b'{"text": "a", "label": []}\n{'))


def test_the_limits_hold_inside_gzip(inbox):
    assert "over the limit" in inbox.error("a.txt.gz", gzip.compress(b"a" * 1_000_000) * 5000, annotated=False)


def test_a_missing_file_is_named(inbox):
    assert "absent.txt" in inbox.error("absent.txt")
    with pytest.raises(InputError, match=r"absent\.yaml"):
        read_text(inbox.folder / "absent.yaml")


@pytest.mark.parametrize(
    "prose",
    [
        "",
        "One\nword\nO\na\nline\n",
        "Dear Ada,\r\n\r\nyes, no, maybe\r\nred, green, blue\r\n",
        "[Applause] Thank you.",
        "[1]\n",
        '["Hello," she said.',
        '["a", "b"]',
        "{name} has joined",
        '{"text": "hi"} is what the server sent.',
        '{"text": and so on, is how it starts',
        '{"status": 200, "data": 7}\n',
        "text\nis the first word\n",
        "id,text\n1,quoted in a note\n",
        "word, tag, label\nare, three, nouns\n",
        "Route I-95\nRoute I-80\nVitamin B-12\n",
        "Ada O\nBen A\nCy O\n",
        "closed - today\n" * 12 + "take I-95 north\n",
        "Room 1\nRoom 2\nRoom 0\n",
        "PAR1 is a receptor.",
        "old\rline\rends",
    ],
)
def test_prose_is_read_as_it_is(inbox, prose):
    assert [(r.text, r.words) for r in inbox.records("a.txt", "\ufeff" + prose, annotated=False)] == [(prose, None)]
    assert [record.text for record in inbox.records("a.txt", prose, annotated=False)] == [prose]


def test_lines_and_as_text(inbox):
    records = inbox.records("a.txt", "a\r\n\nb\u2028c\n", annotated=False, lines=True)
    assert [(r.place, r.text) for r in records] == [("line 1", "a"), ("line 2", ""), ("line 3", "b\u2028c")]
    content = "Ada B-PER\nsang O\nwell O\n"
    assert inbox.entities("a.txt", content, annotated=False) == [["Ada/PER"]]
    assert inbox.records("a.txt", annotated=False, as_text=True)[0].text == content
    assert "no annotations" in inbox.error("a.txt", "Only prose here.\n")


def test_folders(inbox):
    inbox.put("b/one.conll", "Oslo B-LOC\n")
    inbox.put("a.txt", "Ada sang")
    inbox.put("a.ann", "T1\tPER 0 3\tAda\n")
    inbox.put(".hidden/broken.jsonl", "{")
    unrelated = {"c.md": "# Notes\n", "d.json": '{"entities": 3}', "e.png": bytes(200), "f.csv": "x,y\n1,2\n"}
    for name, content in unrelated.items():
        inbox.put(name, content)
    (inbox.folder / "b" / "loop").symlink_to(inbox.folder)
    assert inbox.entities(".") == [["Ada/PER"], ["Oslo/LOC"]]
    assert [Path(name).name for name in inbox.notes.passed_over] == ["loop", *unrelated]
    assert [record.text for record in inbox.records(".", annotated=False)] == ["Ada sang", "Oslo", "# Notes\n"]


@pytest.mark.parametrize(
    ("name", "content"), [("b.json", '[{"text": "a'), ("b.jsonl", bytes(99)), ("b.txt", "a O\nb\nc O\n")]
)
def test_a_broken_file_in_a_folder_is_an_error(inbox, name, content):
    inbox.put("a.conll", "Oslo B-LOC\n")
    inbox.put(name, content)
    assert name in inbox.error(".")


def test_a_folder_with_nothing_to_read(inbox):
    inbox.put("a.txt", "Prose.")
    assert "no annotation files" in inbox.error(".")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"A line.\n", LINES),
        (b'{"text": "a"}\n', RAW),
        (b'{"text": "a", "label": []}\n', ReadOptions()),
        (b"Ada B-PER\nsang O\n\n", ReadOptions()),
        (b"token,tag\nAda,B-PER\nsang,O\n\n", ReadOptions()),
        (b"id,text\n1,Ada sang\n", RAW),
    ],
)
def test_an_endless_pipe_streams(pipe, content, options):
    pipe(content * 1000, endless=True)
    assert len(list(islice(read("-", options), 100))) == 100


def test_parquet_from_a_pipe(inbox, pipe):
    records = inbox.records("a.conll", "Oslo B-LOC\n")
    write(records, "parquet", inbox.folder / "a.parquet")
    pipe((inbox.folder / "a.parquet").read_bytes())
    assert list(read("-")) == records


@pytest.mark.parametrize("options", [RAW, LINES])
def test_an_endless_record_is_refused(pipe, options):
    pipe(b"word " * 10_000, endless=True)
    with pytest.raises(InputError, match="over the limit"):
        list(read("-", options))


def test_record_size(inbox):
    assert "over the limit" in inbox.error("a.jsonl", '{"text": "' + "a" * (MAX_RECORD_CHARACTERS + 1))
    assert len(inbox.records("a.conll", "word O\n" * 100_000)[0].words) == 100_000
    assert len(inbox.records("a.csv", "text\n" + "word " * 100_000, annotated=False)[0].text) == 500_000


def test_notes_stay_small():
    notes = Notes()
    for number in range(500):
        notes.warn(f"Warning {number}.")
        notes.pass_over(f"{number}.png")
    assert len(notes.warnings) == len(notes.passed_over) == 50
    assert ["450" in message for message in notes.messages()[-2:]] == [True, True]


def test_converting_imports_nothing_heavy(inbox):
    code = (
        "import sys; from fffner.formats import read, write; write(read(sys.argv[1]), 'jsonl');"
        "assert not {'torch', 'pyarrow', 'polars', 'pandas', 'pydantic', 'numpy'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, inbox.put("a.csv", "token,tag\n白沙,B-LOC\n")]
    run = subprocess.run(command, cwd=ROOT, env={**os.environ, "PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["text"] == "白沙"
