"""Streams records, in any of the output formats, to a file, a pipe or standard output."""

import math
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from fffner.errors import UNPRINTABLE, OutputError, printable
from fffner.formats.options import Notes
from fffner.formats.parsing.decode import without_surrogates
from fffner.formats.writers import spans
from fffner.formats.writers.html import html_page
from fffner.formats.writers.tokens import conll_lines, token_csv
from fffner.formats.writers.tools import STOCK_NAMES, StudioNames, doccano_lines, json_escape, json_line, tasks
from fffner.records import Record
from fffner.storage.failures import writing_to
from fffner.storage.files import atomic_file, is_stream

FORMATS = ("jsonl", "conll", "csv", "parquet", "spans", "label-studio", "doccano", "html")
_EXTENSIONS = {
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".conll", ".iob", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".csv": "csv",
    ".parquet": "parquet",
    ".xlsx": "spans",
    ".json": "label-studio",
}
_SPAN_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")


def format_for(path: Path) -> str | None:
    """The format that a file's extension stands for, if any."""
    return _EXTENSIONS.get(path.suffix.lower())


def write(
    records: Iterable[Record],
    to: str,
    path: Path | None = None,
    notes: Notes | None = None,
    *,
    sources: bool = False,
    unbuffered: bool = False,
    studio_names: StudioNames = STOCK_NAMES,
    suffix: str | None = None,
) -> None:
    """Stream records to `path`, atomically, or to standard output. What a format cannot hold is counted in `notes`.

    With `sources`, JSON Lines also name the file that each record came from, as Parquet, spans and HTML always do.
    With `unbuffered`, a pipe or terminal gets each record before the next is asked for.
    `suffix` picks the kind of file that spans are written as. By default it is that of `path`.

    Raises:
        OutputError: The format is unknown, or the place cannot be written.
        BrokenPipeError: The reader of standard output has left, as `head` does.
    """
    if to not in FORMATS:
        raise OutputError(f"Unknown format '{to}'. Expected one of: {', '.join(FORMATS)}.")
    records, notes = map(_encodable, records), notes or Notes()
    if to == "jsonl" and not sources:
        records = (replace(record, source="") for record in records)
    suffix = ((path.suffix if path else "") if suffix is None else suffix).lower()
    if to == "spans" and suffix and suffix not in _SPAN_SUFFIXES:
        notes.warn(f"The spans are written as CSV, since {suffix} is none of {', '.join(_SPAN_SUFFIXES)}.")
    writer = _Writer(to, suffix, studio_names, notes, unbuffered and (path is None or is_stream(path)))
    if path is None:
        with writing_to("to standard output"):
            _write_standard_output(records, writer)
    elif is_stream(path):
        with writing_to(path), path.open("ab") as stream:
            _write_stream(records, writer, stream)
    elif path.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder.")
    elif writer.is_binary:
        with writing_to(path):
            writer.write_binary(records, path)
    else:
        with atomic_file(path) as temporary, temporary.open("wb") as stream:
            _write_stream(records, writer, stream)


@dataclass(frozen=True)
class _Writer:
    """A format with its options. A binary one writes a file, and the others yield text."""

    to: str
    suffix: str
    studio_names: StudioNames
    notes: Notes
    unbuffered: bool

    @property
    def is_binary(self) -> bool:
        return self.to == "parquet" or (self.to == "spans" and self.suffix in (".parquet", ".xlsx"))

    def write_binary(self, records: Iterable[Record], path: Path) -> None:
        # pyarrow and openpyxl are slow to import.
        if self.to == "parquet":
            from fffner.storage.tables import write_records

            write_records(path, records)
        elif self.suffix == ".xlsx":
            from fffner.formats.writers.workbook import write_workbook

            write_workbook(records, path, self.notes)
        else:
            with spans.span_table(records, self.notes) as table:
                spans.write_parquet(table, path)

    def text(self, records: Iterable[Record]) -> Iterator[str]:
        match self.to:
            case "conll":
                return conll_lines(records, self.notes)
            case "csv":
                return token_csv(records, self.notes)
            case "spans":
                return spans.csv_lines(records, self.notes, "\t" if self.suffix == ".tsv" else ",", self.unbuffered)
            case "label-studio":
                return tasks(records, self.studio_names)
            case "doccano":
                return doccano_lines(records, self.notes)
            case "html":
                return html_page(records)
        return map(_jsonl, records)


def _write_standard_output(records: Iterable[Record], writer: _Writer) -> None:
    if sys.stdout is None:
        raise OutputError("Standard output is closed. Name a file with -o.")
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        _write_stream(records, writer, sys.stdout.buffer)
    elif writer.is_binary:
        raise OutputError("The format is binary, and standard output takes only text here. Name a file.")
    else:  # a notebook
        sys.stdout.writelines(writer.text(records))
    sys.stdout.flush()


def _write_stream(records: Iterable[Record], writer: _Writer, stream: BinaryIO) -> None:
    terminal = stream.isatty()
    if not writer.is_binary:
        for part in writer.text(records):
            stream.write((_for_terminal(part, writer.to) if terminal else part).encode())
            if writer.unbuffered:
                stream.flush()
        return
    if terminal:
        raise OutputError("The format is binary, and the output is a terminal. Name a file with -o.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"records{writer.suffix or '.parquet'}")
        writer.write_binary(records, path)
        with path.open("rb") as file:
            shutil.copyfileobj(file, stream)


def _for_terminal(part: str, to: str) -> str:
    """Control characters as escapes. JSON stays valid, and tabs and line ends keep the layout of the other formats."""
    if to in ("jsonl", "label-studio", "doccano"):
        return UNPRINTABLE.sub(json_escape, part)
    return "\t".join(map(printable, part.replace("\r\n", "\n").split("\t")))


def _encodable(record: Record) -> Record:
    clean = without_surrogates
    entities = tuple(replace(entity, label=clean(entity.label), text=clean(entity.text)) for entity in record.entities)
    return Record(clean(record.text), entities, record.words, clean(record.source), record.place, _valid(record.meta))


def _valid(value: Any) -> Any:
    """The value without what Python's JSON parser lets in and others refuse: NaN, and half of a surrogate pair."""
    if isinstance(value, Mapping):
        return {_valid(key): _valid(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_valid, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return without_surrogates(value) if isinstance(value, str) else value


def _jsonl(record: Record) -> str:
    return json_line(record.to_dict() | ({"source": record.source} if record.source else {})) + "\n"
