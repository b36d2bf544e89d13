"""Bytes to text, as a stream, from a file or a pipe. chardet names the encoding, unless the user does."""

import codecs
import os
import re
import select
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

from fffner.errors import InputError
from fffner.formats.options import MAX_RECORD_CHARACTERS, Notes, UnrelatedError, too_large

_CHUNK_BYTES = 1 << 16
# How long the first lines wait for others, so that the format is told from several where several are on their way.
_PATIENCE_SECONDS = 0.1

CHUNK_BYTES = 1 << 16
SAMPLE_BYTES = 16 << 20
_HEAD_CHARACTERS = 1 << 16
# Without "ascii" among them, chardet would name a code page for a sample that gives no reason to.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"),
)
_QUOTED = re.compile('"[^"]*"?')
_SURROGATE = re.compile("[\ud800-\udfff]")


class LivePipe(BufferedIOBase):
    """Hands out whole lines.

    After a line's end, `read` gives only the lines that have come, which may be none.
    Only an empty `read1` means the end.

    Attributes:
        lines: How many line ends have been handed out.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting = bytearray()
        self._ended = self._at_line_end = False
        self.lines = 0

    @classmethod
    def around(cls, stream: BufferedIOBase) -> "LivePipe | None":
        """None for a file, or a stream in memory, whose content is all there."""
        try:
            return None if stat.S_ISREG(os.fstat(stream.fileno()).st_mode) else cls(stream.fileno())
        except OSError:
            return None

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        size = _CHUNK_BYTES if size is None or size < 0 else size
        if not self._at_line_end:
            self._wait_for_line(size)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(self._waiting) < size and self._receive(max(0, deadline - time.monotonic())):
            pass
        return b"" if self._at_line_end and b"\n" not in self._waiting[:size] else self._take(size)

    def read1(self, size: int = -1) -> bytes:
        size = _CHUNK_BYTES if size < 0 else size
        self._wait_for_line(size)
        return self._take(size)

    def is_quiet(self) -> bool:
        """Whether all that was handed out is whole lines, and the next line has yet to come."""
        while not self._has_line(_CHUNK_BYTES) and self._receive(0):
            pass
        return self._at_line_end and not (self._ended or self._has_line(_CHUNK_BYTES))

    def _has_line(self, most: int) -> bool:
        return len(self._waiting) >= most or b"\n" in self._waiting

    def _wait_for_line(self, most: int) -> None:
        while not self._has_line(most) and self._receive(None):
            pass

    def _receive(self, seconds: float | None) -> bool:
        """Whether more has come within that time. Windows cannot ask a pipe that, so there only waiting gets more."""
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


class TextFile:
    """A stream of decoded text that can be read once.

    Attributes:
        head: The start of the text, for telling the format.
        line_end: CR if that is all that ends the lines of the head, else LF.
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
        """The lines with their numbers, from 1. `end` takes the place of `line_end`."""
        end = end or self.line_end
        other = "\r" if end == "\n" else "\n"
        number, size = 1, 0
        parts: list[str] = []
        for chunk in self.chunks():
            *ended, rest = chunk.split(end)
            for part in ended:
                line = "".join([*parts, part]) if parts else part
                yield (
                    number,
                    line + end if keep_ends else line.strip(other) if end == "\r" else line.removesuffix(other),
                )
                number, size, parts = number + 1, 0, []
            parts.append(rest)
            size += len(rest)
            if size > MAX_RECORD_CHARACTERS:
                raise too_large(f"{self.name}, line {number}")
        if size:
            yield number, "".join(parts) if keep_ends else "".join(parts).strip("\n")


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file; a failure to open or read it becomes an `InputError`."""
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_text(path: Path, notes: Notes | None = None, encoding: str | None = None) -> str:
    """A whole file as text, without its byte-order mark and with its line ends as they are."""
    with open_bytes(path) as stream:
        return TextFile(stream, str(path), notes or Notes(), encoding).whole()


def without_surrogates(text: str) -> str:
    """The text with U+FFFD for each half of a surrogate pair, which no encoding can hold. Offsets stay as they are."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _decode(stream: BufferedIOBase, start: bytes, name: str, encoding: str | None, notes: Notes) -> Iterator[str]:
    sample = start + stream.read(SAMPLE_BYTES - len(start))
    is_typed = isinstance(stream, LivePipe) and len(sample) < CHUNK_BYTES and stream.is_quiet()
    encoding = encoding or ("utf-8" if is_typed else _detected_encoding(sample, name, notes))
    may_be_binary, encoding = encoding is None, encoding or "utf-8"
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    sampled = (sample[index : index + CHUNK_BYTES] for index in range(0, len(sample), CHUNK_BYTES))
    for chunk in chain(sampled, iter(partial(stream.read1, CHUNK_BYTES), b""), [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            if may_be_binary:
                raise _not_text(name) from None
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(encoding, "replace").count("\n")
            raise InputError(
                f"{name}, line {line}: the encoding is not {encoding}. "
                "Name the right one with --encoding, or save the file as UTF-8."
            ) from None
        if may_be_binary and text.count("\0") * 4 > len(text):
            raise _not_text(name)
        may_be_binary, line = False, line + text.count("\n")
        yield text


def _detected_encoding(sample: bytes, name: str, notes: Notes) -> str | None:
    import chardet  # slow to import

    found = chardet.detect(sample, max_bytes=SAMPLE_BYTES, compat_names=False, include_encodings=_ENCODINGS)["encoding"]
    if found and not found.startswith(("ascii", "utf")):
        notes.warn(f"{name} is not UTF-8, and was read as {found}. If letters look wrong, give --encoding.")
    return "utf-8" if found == "ascii" else found


def _not_text(name: str) -> UnrelatedError:
    return UnrelatedError(
        f"{name} holds binary data, not text. Export it as JSON Lines, CoNLL, CSV or text, or give its --encoding."
    )
