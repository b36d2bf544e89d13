"""Records that wait for the end of their input."""

import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager
from tempfile import SpooledTemporaryFile

from fffner.records import Record

_MOST_BYTES_IN_MEMORY = 1 << 22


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
