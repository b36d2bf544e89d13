"""Opens a file or a pipe, unpacks gzip, and streams the content as bytes or as decoded text."""

import codecs
import gzip
import io
import os
import pickle
import re
import select
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, cast

from fffner.errors import InputError
from fffner.formats.options import (
    MAX_RECORD_CHARACTERS,
    MAX_UNPACKED_BYTES,
    Context,
    Notes,
    ReadOptions,
    UnrelatedError,
    too_large,
    too_large_unpacked,
)
from fffner.records import Record
from fffner.storage.files import writing_to

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
COLUMN_SUFFIXES = (".conll", ".conll03", ".conll2003", ".iob", ".iob2", ".bio", ".bioes", ".bilou", ".bmes")
PROSE_SUFFIXES = (".txt", ".text", ".md")
# A file with such a name is meant to hold records.
RECORD_SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, *COLUMN_SUFFIXES, ".conllu")
PARTNER_SUFFIXES = {".txt": ".ann", ".ann": ".txt", ".words": ".ner", ".ner": ".words"}
_UNREADABLE_KINDS = {
    (b"PK\x03\x04",): "a workbook, a document or a zip archive. Unpack it, or save it as CSV or text",
    (b"\xd0\xcf\x11\xe0",): "an old or password-protected workbook or document. Save it as xlsx, CSV or text",
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91"): "compressed in a way that fffner cannot read. Unpack it",
    (b"%PDF-",): "a PDF file. Extract its text first",
}

SAMPLE_BYTES = 16 << 20
_START_BYTES = 5
_MOST_BYTES_IN_MEMORY = 1 << 22
_CHUNK_BYTES = _HEAD_CHARACTERS = 1 << 16
# The first lines of a pipe wait this long for more, because several lines show the format better than one.
_PATIENCE_SECONDS = 0.1
# Without "ascii" in this list, chardet would report a code page for plain ASCII.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"),
)
_QUOTED = re.compile('"[^"]*"?')


class Match(IntEnum):
    """How sure a reader is that a source has its format."""

    NO = 0
    POSSIBLE = 1
    CLEAR = 2


def clear_if(condition: object) -> Match:
    return Match.CLEAR if condition else Match.NO


@dataclass
class Source(Context):
    """An open file or standard input. It can be read once, either from `stream` or from `text`.

    Attributes:
        start: The first bytes, which have already been taken from `stream`.
        path: None for standard input, and for the content of a gzip file.
        suffix: The extension in lower case, without `.gz`.
        named: True if the user named this file, and False if it was found in a folder.
    """

    stream: BufferedIOBase
    start: bytes
    path: Path | None
    suffix: str
    named: bool

    @property
    def strict(self) -> bool:
        """Whether the input may be plain text. A reader then needs evidence that prose cannot give by chance."""
        return not (self.options.annotated or self.options.format or self.suffix in RECORD_SUFFIXES)

    @cached_property
    def text(self) -> "TextFile":
        """The decoded content. If it cannot be decoded, the extension decides whether it is broken or unrelated."""
        try:
            for starts, kind in _UNREADABLE_KINDS.items():
                if self.start.startswith(starts):
                    raise UnrelatedError(f"{self.name} is {kind}.")
            return TextFile(self.stream, self.name, self.notes, self.options.encoding, self.start)
        except InputError as error:
            is_text = type(error) is InputError and self.suffix in (*TABLE_SUFFIXES, *PROSE_SUFFIXES)
            is_broken = is_text or self.suffix in (*JSON_SUFFIXES, *COLUMN_SUFFIXES, ".conllu")
            raise (InputError if is_broken else UnrelatedError)(str(error)) from None


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file; a failure to open or read it becomes an `InputError`."""
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


@contextmanager
def open_source(
    stream: BufferedIOBase, name: str, path: Path | None, options: ReadOptions, notes: Notes, *, named: bool
) -> Iterator[Source]:
    """Make a source of a stream. If the block meets damage in a gzip file, that becomes an `InputError`."""
    start = stream.read(_START_BYTES)
    inner = path.with_suffix("") if path and path.suffix.lower() in (".gz", ".gzip") else path
    suffix = inner.suffix.lower() if inner else ""
    if not start.startswith(b"\x1f\x8b"):
        yield Source(name, options, notes, stream, start, path, suffix, named)
        return
    try:
        with cast(BufferedIOBase, gzip.GzipFile(fileobj=io.BufferedReader(_Rewound(start, stream)))) as unpacked:
            yield Source(name, options, notes, unpacked, unpacked.read(_START_BYTES), None, suffix, named)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip file: {error}.") from None


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back."""

    def __init__(self, start: bytes, stream: BufferedIOBase) -> None:
        self._start, self._stream = start, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        taken = self._start[: len(buffer)] or self._stream.read1(len(buffer))
        self._start = self._start[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


@contextmanager
def on_disk(source: Source) -> Iterator[Path]:
    """A seekable file with the source's content: the file itself, or a temporary copy."""
    if source.path and source.stream.seekable():
        yield source.path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        with writing_to(f"a temporary copy of {source.name}"), copy.open("wb") as file:
            file.write(source.start)
            for chunk in iter(partial(source.stream.read1, _CHUNK_BYTES), b""):
                file.write(chunk)
                if isinstance(source.stream, gzip.GzipFile) and file.tell() > MAX_UNPACKED_BYTES:
                    raise too_large_unpacked(source.name)
        yield copy


class Spool(AbstractContextManager["Spool"]):
    """Holds records, on disk if they are many. Once all are appended, they can be read again and again."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._count = 0

    def append(self, record: Record) -> None:
        pickle.dump(record, self._file)
        self._count += 1

    def __iter__(self) -> Iterator[Record]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def __exit__(self, *error: object) -> None:
        self._file.close()


def partner(path: Path, suffix: str) -> Path | None:
    """The file beside `path` that has this other extension, if there is one."""
    return next(filter(Path.is_file, (path.with_suffix(suffix), path.with_suffix(suffix.upper()))), None)


@contextmanager
def open_text(path: Path, notes: Notes, encoding: str | None) -> Iterator["TextFile"]:
    with open_bytes(path) as stream:
        yield TextFile(stream, str(path), notes, encoding)


def read_text(path: Path, notes: Notes | None = None, encoding: str | None = None) -> str:
    """A whole file as text, without its byte-order mark and with its line ends as they are."""
    with open_text(path, notes or Notes(), encoding) as file:
        return file.whole()


class TextFile:
    """A stream of decoded text that can be read once.

    Attributes:
        head: The start of the text, from which the format is recognised.
        fits_in_head: Whether `head` is the whole text.
        line_end: CR if the lines of the head end only in CR, else LF.
    """

    def __init__(
        self, stream: BufferedIOBase, name: str, notes: Notes, encoding: str | None = None, start: bytes = b""
    ) -> None:
        """`start` holds the bytes that were already taken from `stream`."""
        self.name = name
        self._rest = _decode(stream, start, name, encoding, notes)
        self.head = ""
        self.fits_in_head = True
        for chunk in self._rest:
            self.head = (self.head + chunk).lstrip("\ufeff")
            if len(self.head) >= _HEAD_CHARACTERS or (isinstance(stream, LivePipe) and stream.is_quiet()):
                self.fits_in_head = False
                break
        filled = self.head.rstrip()
        # A table with CR line ends still has LF inside its quoted cells.
        parts = filled, _QUOTED.sub("", filled)
        self.line_end = "\r" if any("\r" in part and "\n" not in part for part in parts) else "\n"

    def head_lines(self, most: int) -> list[str]:
        """The first whole lines, without their ends."""
        lines = self.head.split(self.line_end, most)
        if len(lines) > most or not lines[-1] or (len(lines) > 1 and not self.fits_in_head):
            lines.pop()
        return [line.rstrip("\r\n") for line in lines]

    def chunks(self) -> Iterator[str]:
        return chain([self.head], self._rest)

    def whole(self) -> str:
        chunks, size = [], 0
        for chunk in self.chunks():
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_RECORD_CHARACTERS:
                raise too_large(self.name)
        return "".join(chunks)

    def lines(self, *, keep_ends: bool = False, end: str | None = None) -> Iterator[tuple[int, str]]:
        """The lines with their numbers, from 1. `end` overrides `line_end`."""
        end = end or self.line_end
        number, size = 1, 0
        parts: list[str] = []
        for chunk in self.chunks():
            *ended, rest = chunk.split(end)
            for part in ended:
                line = "".join([*parts, part]) if parts else part
                yield number, line + end if keep_ends else line.strip("\n") if end == "\r" else line.removesuffix("\r")
                number, size, parts = number + 1, 0, []
            parts.append(rest)
            size += len(rest)
            if size > MAX_RECORD_CHARACTERS:
                raise too_large(f"{self.name}, line {number}")
        if size:
            yield number, "".join(parts) if keep_ends else "".join(parts).strip("\n")


def _decode(stream: BufferedIOBase, start: bytes, name: str, encoding: str | None, notes: Notes) -> Iterator[str]:
    """Stream the text in chunks. chardet names the encoding, unless the user does or is typing the lines."""
    sample = start + stream.read(SAMPLE_BYTES - len(start))
    is_typed = isinstance(stream, LivePipe) and len(sample) < _CHUNK_BYTES and stream.is_quiet()
    encoding = encoding or ("utf-8" if is_typed else _detect_encoding(sample, name, notes))
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    sampled = (sample[index : index + _CHUNK_BYTES] for index in range(0, len(sample), _CHUNK_BYTES))
    for chunk in chain(sampled, iter(partial(stream.read1, _CHUNK_BYTES), b""), [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(encoding, "replace").count("\n")
            raise InputError(
                f"{name}, line {line}: the encoding is not {encoding}. "
                "Name the right one with --encoding, or save the file as UTF-8."
            ) from None
        line += text.count("\n")
        yield text


def _detect_encoding(sample: bytes, name: str, notes: Notes) -> str:
    import chardet  # slow to import

    found = chardet.detect(sample, max_bytes=SAMPLE_BYTES, compat_names=False, include_encodings=_ENCODINGS)["encoding"]
    if found is None:  # chardet also takes UTF-8 with a few control characters for binary data
        with suppress(UnicodeError):
            text = codecs.utf_8_decode(sample[:_CHUNK_BYTES])[0]
            if text.count("\0") * 4 <= len(text):
                return "utf-8"
        raise UnrelatedError(
            f"{name} holds binary data, not text. Export it as JSON Lines, CoNLL, CSV or text, or give its --encoding."
        )
    if not found.startswith(("ascii", "utf")):
        notes.warn(f"{name} is not UTF-8, and was read as {found}. If letters look wrong, give --encoding.")
    return "utf-8" if found == "ascii" else found


class LivePipe(BufferedIOBase):
    """A pipe that is read in whole lines, so that each line can be answered before the next one arrives.

    After the end of a line, `read` returns only the lines that have already arrived, which may be none.
    Only an empty result of `read1` means that the pipe has ended.

    Attributes:
        lines: The number of line ends that have been read.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting = bytearray()
        self._ended = self._at_line_end = False
        self.lines = 0

    def read(self, size: int | None = -1) -> bytes:
        size = _CHUNK_BYTES if size is None or size < 0 else size
        if not self._at_line_end:
            self._wait_for_line(size, None)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(self._waiting) < size and self._receive(max(0, deadline - time.monotonic())):
            pass
        return b"" if self._at_line_end and b"\n" not in self._waiting[:size] else self._take(size)

    def read1(self, size: int = _CHUNK_BYTES) -> bytes:
        self._wait_for_line(size, None)
        return self._take(size)

    def is_quiet(self) -> bool:
        """Whether only whole lines have been read so far, and the next line has not arrived yet."""
        return not self._wait_for_line(_CHUNK_BYTES, 0) and self._at_line_end and not self._ended

    def _wait_for_line(self, most: int, seconds: float | None) -> bool:
        """Receive until a line end or `most` bytes are waiting, and return whether they are."""
        while len(self._waiting) < most and b"\n" not in self._waiting:
            if not self._receive(seconds):
                return False
        return True

    def _receive(self, seconds: float | None) -> bool:
        """Whether more bytes arrived in time. Windows cannot poll a pipe, so there it needs `seconds` to be None."""
        if self._ended or (seconds is not None and sys.platform == "win32"):
            return False
        if sys.platform != "win32" and not select.select([self._descriptor], [], [], seconds)[0]:
            return False
        received = os.read(self._descriptor, _CHUNK_BYTES)
        self._waiting += received
        self._ended = not received
        return bool(received)

    def _take(self, most: int) -> bytes:
        count = self._waiting.rfind(b"\n", 0, most) + 1
        if self._ended or (not count and len(self._waiting) >= most):
            count = most
        taken = bytes(self._waiting[:count])
        del self._waiting[:count]
        if taken:
            self.lines += taken.count(b"\n")
            self._at_line_end = taken.endswith(b"\n")
        return taken
