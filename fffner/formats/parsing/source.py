"""One open input as each format sees it: unpacked, copied from a pipe, or paired with a second file."""

import gzip
import io
import pickle
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from io import BufferedIOBase
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, cast

from fffner.errors import InputError
from fffner.formats.options import MAX_UNPACKED_BYTES, Notes, ReadOptions, UnrelatedError, too_large_unpacked
from fffner.formats.parsing.decode import CHUNK_BYTES, TextFile
from fffner.records import Record
from fffner.storage.failures import writing_to

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
COLUMN_SUFFIXES = (".conll", ".conll03", ".conll2003", ".iob", ".iob2", ".bio", ".bioes", ".bilou", ".bmes")
PROSE_SUFFIXES = (".txt", ".text", ".md")
# A file with such a name is meant to hold records.
RECORD_SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, *COLUMN_SUFFIXES, ".conllu")
START_BYTES = 5
_UNREADABLE_KINDS = {
    (b"PK\x03\x04",): "a workbook, a document or a zip archive. Unpack it, or save it as CSV or text",
    (b"\xd0\xcf\x11\xe0",): "an old or password-protected workbook or document. Save it as xlsx, CSV or text",
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91"): "compressed in a way that fffner cannot read. Unpack it",
    (b"%PDF-",): "a PDF file. Extract its text first",
}

_GZIP_START = b"\x1f\x8b"

PARTNER_SUFFIXES = {".txt": ".ann", ".ann": ".txt", ".words": ".ner", ".ner": ".words"}

_MOST_BYTES_IN_MEMORY = 1 << 22


class Match(IntEnum):
    """How sure a format is that a file is its own."""

    NO = 0
    POSSIBLE = 1
    CLEAR = 2


@dataclass
class Source:
    """A file or standard input, which can be read once.

    Attributes:
        start: The first bytes, which have been taken from `stream`.
        path: None for standard input, and for what a gzip file holds.
        suffix: The extension in lower case, without `.gz`.
        named: False for a file that was only found in a folder.
    """

    stream: BufferedIOBase
    start: bytes
    name: str
    path: Path | None
    suffix: str
    options: ReadOptions
    notes: Notes
    named: bool

    @property
    def strict(self) -> bool:
        """Whether plain text would also do, so that a format needs evidence that prose cannot give by chance."""
        return not (self.options.annotated or self.options.format or self.suffix in RECORD_SUFFIXES)

    @cached_property
    def text(self) -> TextFile:
        try:
            for starts, kind in _UNREADABLE_KINDS.items():
                if self.start.startswith(starts):
                    raise UnrelatedError(f"{self.name} is {kind}.")
            return TextFile(self.stream, self.name, self.notes, self.options.encoding, self.start)
        except InputError as error:
            is_text = type(error) is InputError and self.suffix in (*TABLE_SUFFIXES, *PROSE_SUFFIXES)
            is_broken = is_text or self.suffix in (*JSON_SUFFIXES, *COLUMN_SUFFIXES, ".conllu")
            raise (InputError if is_broken else UnrelatedError)(str(error)) from None


@dataclass(frozen=True)
class Format:
    """A format that fffner reads.

    Attributes:
        recognise: Looks at a file's name, its first bytes or the head of its text, and reads no further.
        read: Gives the records. It is also called for any file that the user says is of this format.
        aliases: Other names for `--from`.
        has_columns: Whether `--text-column` applies.
    """

    recognise: Callable[[Source], Match]
    read: Callable[[Source], Iterator[Record]]
    aliases: tuple[str, ...] = ()
    has_columns: bool = False


def clear_if(condition: object) -> Match:
    return Match.CLEAR if condition else Match.NO


@contextmanager
def open_source(
    stream: io.BufferedIOBase, name: str, path: Path | None, options: ReadOptions, notes: Notes, *, named: bool
) -> Iterator[Source]:
    """Damage to a gzip file, whenever the block comes upon it, becomes an `InputError`."""
    start = stream.read(START_BYTES)
    inner = path.with_suffix("") if path and path.suffix.lower() in (".gz", ".gzip") else path
    suffix = inner.suffix.lower() if inner else ""
    if not start.startswith(_GZIP_START):
        yield Source(stream, start, name, path, suffix, options, notes, named)
        return
    try:
        with gzip.GzipFile(fileobj=io.BufferedReader(_Rewound(start, stream))) as file:
            unpacked = cast(io.BufferedIOBase, file)
            yield Source(unpacked, unpacked.read(START_BYTES), name, None, suffix, options, notes, named)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip file: {error}.") from None


@contextmanager
def on_disk(source: Source) -> Iterator[Path]:
    """The source as a file that can be read in any order: itself, or a temporary copy."""
    if source.path and source.stream.seekable():
        yield source.path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        with writing_to(f"a temporary copy of {source.name}"), copy.open("wb") as file:
            file.write(source.start)
            for chunk in iter(partial(source.stream.read1, CHUNK_BYTES), b""):
                file.write(chunk)
                if isinstance(source.stream, gzip.GzipFile) and file.tell() > MAX_UNPACKED_BYTES:
                    raise too_large_unpacked(source.name)
        yield copy


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back."""

    def __init__(self, start: bytes, stream: io.BufferedIOBase) -> None:
        self._start, self._stream = start, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        taken = self._start[: len(buffer)] or self._stream.read1(len(buffer))
        self._start = self._start[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


def partner(path: Path, suffix: str) -> Path | None:
    """The file beside `path` that has this other extension, if there is one."""
    return next(filter(Path.is_file, (path.with_suffix(suffix), path.with_suffix(suffix.upper()))), None)


class Spool(AbstractContextManager["Spool"]):
    """Holds records, on disk if they are many. Once all are appended, they can be read again and again."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._count = 0

    def append(self, record: Record) -> None:
        pickle.dump(record, self._file)
        self._count += 1

    def __iter__(self) -> Iterator[Record]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def __exit__(self, *error: object) -> None:
        self._file.close()
