"""Opens an input as a `Source`, looking inside gzip, and copies a pipe to disk for formats that need to seek."""

import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from fffner.errors import InputError
from fffner.formats.decode import CHUNK_BYTES
from fffner.formats.faults import MAX_UNPACKED_BYTES, too_large_unpacked
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.source import START_BYTES, Source
from fffner.storage.failures import writing_to

_GZIP_START = b"\x1f\x8b"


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
