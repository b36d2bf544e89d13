"""Reading standard input by lines, as they come."""

import os
import sys

import pytest

from fffner.formats import Notes, ReadOptions, read, write
from fffner.formats.reading import read_with_pauses

LINES = ReadOptions(annotated=False, lines=True)


@pytest.fixture
def sender(monkeypatch):
    """The writing end of a pipe that is standard input."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", 0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield pipe


def bursts():
    """Returns a function that gives the texts up to the next pause."""
    items = read_with_pauses("-", LINES, Notes())
    assert next(items) is None
    return lambda: [record.text for record in iter(lambda: next(items, None), None)]


def test_lines_that_are_there_come_together_and_half_a_line_holds_none_back(sender):
    burst = bursts()
    sender.write(b"a\n" * 5000 + "Zoë".encode()[:-1])
    assert burst() == ["a"] * 5000
    sender.write("ë\r\nb\nla".encode()[1:])
    assert burst() == ["Zoë", "b"]
    sender.write(b"st")
    sender.close()
    assert burst() == ["last"]


def test_a_file_on_standard_input_has_no_pause(inbox, monkeypatch):
    with inbox.put("a.txt", "some words\n" * 20_000).open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert all(read_with_pauses("-", LINES, Notes()))


@pytest.mark.parametrize("kind", ["conll", "csv", "jsonl", "parquet", "utf-16", "utf-8-sig", "cp1252"])
def test_formats_and_encodings_are_read_as_from_a_file(kind, inbox, sender):
    path = inbox.put("a", "Zoë B-PER\nsang O\nwell O\n\n" * 20)
    if kind.startswith(("utf", "cp")):
        inbox.put("a", "Zoë sang\nin a café\n".encode(kind))
    else:
        write(list(read(path)), kind, path)
    sender.write(path.read_bytes())
    sender.close()
    assert list(filter(None, read_with_pauses("-", LINES, Notes()))) == list(read(path, LINES))
