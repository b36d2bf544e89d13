"""One open input, as each format sees it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path

from fffner.errors import InputError
from fffner.formats.decode import TextFile
from fffner.formats.faults import UnrelatedError
from fffner.formats.options import Notes, ReadOptions
from fffner.records import Record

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
