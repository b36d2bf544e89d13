"""Bytes to text: follow the byte-order mark, else UTF-8, else Windows-1252 with a warning."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

from fffner.errors import InputError
from fffner.formats.faults import MAX_RECORD_CHARACTERS, UnrelatedError, too_large
from fffner.formats.options import Notes
from fffner.formats.pipes import LivePipe

CHUNK_BYTES = 1 << 16
_HEAD_CHARACTERS = 1 << 16
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # starts with the mark of UTF-16, so it goes first
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_BINARY_KINDS = {
    (
        b"PK\x03\x04",
        b"\xd0\xcf\x11\xe0",
    ): "a workbook, a document or a zip archive. Unpack it, or save it as CSV or text",
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed. Unpack it first",
    (b"%PDF-",): "a PDF file. Extract its text first",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class TextFile:
    """A stream of decoded text that can be read once. `head` is its start, for telling the format."""

    def __init__(self, stream: BufferedIOBase, name: str, notes: Notes, start: bytes = b"") -> None:
        """`start` holds the bytes that were already taken from `stream`."""
        self.name = name
        self._rest = _decode(stream, start, name, notes)
        self.head = ""
        self.fits_in_head = True
        for chunk in self._rest:
            self.head += chunk
            if len(self.head) >= _HEAD_CHARACTERS or (isinstance(stream, LivePipe) and stream.is_quiet()):
                self.fits_in_head = False
                break

    def head_lines(self, most: int) -> list[str]:
        """The first whole lines, without their ends."""
        lines = self.head.split("\n", most)
        if len(lines) > most or not lines[-1] or (len(lines) > 1 and not self.fits_in_head):
            lines.pop()
        return [line.rstrip("\r") for line in lines]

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

    def lines(self, *, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """The lines with their numbers, from 1. Only LF and CRLF end a line."""
        number, size = 1, 0
        parts: list[str] = []
        for chunk in self.chunks():
            *ended, rest = chunk.split("\n")
            for part in ended:
                line = "".join([*parts, part]) if parts else part
                yield number, line + "\n" if keep_ends else line.removesuffix("\r")
                number, size, parts = number + 1, 0, []
            parts.append(rest)
            size += len(rest)
            if size > MAX_RECORD_CHARACTERS:
                raise too_large(f"{self.name}, line {number}")
        if size:
            yield number, "".join(parts)


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file; a failure to open or read it becomes an `InputError`."""
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_text(path: Path, notes: Notes | None = None) -> str:
    """A whole file as text, without its byte-order mark and with its line ends as they are."""
    with open_bytes(path) as stream:
        return TextFile(stream, str(path), notes or Notes()).whole()


def without_surrogates(text: str) -> str:
    """The text with U+FFFD for each half of a surrogate pair, which no encoding can hold. Offsets stay as they are."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _decode(stream: BufferedIOBase, start: bytes, name: str, notes: Notes) -> Iterator[str]:
    start += stream.read(CHUNK_BYTES)
    encoding, start = _evident_encoding(start, name)
    # A file is checked to its end first. A pipe cannot be, so its first chunk that is not ASCII decides.
    undecided = encoding is None
    if undecided and stream.seekable():
        position, undecided = stream.tell(), False
        if not _is_utf8(_chunks(stream, start)):
            encoding = _fall_back(name, notes)
        stream.seek(position)
    encoding = encoding or "utf-8"
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for chunk in chain(_chunks(stream, start), [b""]):
        if undecided and not chunk.isascii():
            undecided = False
            chunk += stream.read(CHUNK_BYTES)
            if not _is_utf8([chunk], final=not (more := stream.read(1))):
                encoding = _fall_back(name, notes)
                decoder = codecs.getincrementaldecoder(encoding)()
            chunk += more
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
            expected = "UTF-8 or Windows-1252" if encoding == "cp1252" else f"{encoding.upper()}, as the start is"
            raise InputError(f"{name}, line {line}: the encoding is not {expected}. Save it as UTF-8.") from None
        line += text.count("\n")
        yield text


def _chunks(stream: BufferedIOBase, start: bytes) -> Iterator[bytes]:
    return chain([start] if start else [], iter(partial(stream.read1, CHUNK_BYTES), b""))


def _evident_encoding(start: bytes, name: str) -> tuple[str | None, bytes]:
    """The encoding that the first bytes give away, if any, and those bytes without a mark."""
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            while start.startswith(mark):
                start = start.removeprefix(mark)
            return encoding, start
    for magic, kind in _BINARY_KINDS.items():
        if start.startswith(magic):
            raise UnrelatedError(f"{name} is {kind}.")
    controls = len(_CONTROL.findall(start))
    if controls > 3 and controls * 50 > len(start):
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) * 4 > len(start) and min(even, odd) * 20 < max(even, odd):
            return "utf-16-le" if odd > even else "utf-16-be", start
        if controls * 4 > len(start) or not _is_utf8([start], final=False):
            raise UnrelatedError(f"{name} holds binary data, not text. Export it as JSON Lines, CoNLL, CSV or text.")
    return None, start


def _is_utf8(chunks: Iterable[bytes], *, final: bool = True) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for chunk in chunks:
            decoder.decode(chunk)
        decoder.decode(b"", final)
    except UnicodeDecodeError:
        return False
    return True


def _fall_back(name: str, notes: Notes) -> str:
    notes.warn(f"{name} is not UTF-8, so it was read as Windows-1252. If letters look wrong, save it as UTF-8.")
    return "cp1252"
