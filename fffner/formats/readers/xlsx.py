"""Excel workbooks: each sheet is a table."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from fffner.errors import InputError
from fffner.formats.faults import (
    MAX_RECORD_CHARACTERS,
    MAX_UNPACKED_BYTES,
    UnrelatedError,
    show,
    too_large,
    too_large_unpacked,
)
from fffner.formats.fields import no_such_column
from fffner.formats.meta import json_value
from fffner.formats.source import Match, Source, clear_if
from fffner.formats.table_rows import MOST_TITLE_ROWS, Header, PlacedRow, names_a_text, read_rows
from fffner.formats.tags import is_evident_tag
from fffner.formats.token_columns import named_columns
from fffner.formats.unpack import on_disk
from fffner.records import Record

_START = b"PK\x03\x04"
_SAMPLE_ROWS = 300
_MOST_ROWS = 1 << 20  # Excel's own limit
_MOST_CELL_BYTES = 4 * MAX_RECORD_CHARACTERS


def recognise(source: Source) -> Match:
    return clear_if(source.start.startswith(_START))


def read(source: Source) -> Iterator[Record]:
    with on_disk(source) as path, path.open("rb") as file:
        _check_archive(file, source)
        from openpyxl import load_workbook  # slow to import

        with _reading(source.name):
            workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            faults = {}
            for sheet in workbook.worksheets:
                try:
                    yield from _read_sheet(sheet, source)
                except UnrelatedError as error:
                    faults[sheet.title] = str(error)
            if len(faults) == len(workbook.worksheets):
                raise UnrelatedError(" ".join(islice(faults.values(), 5)) or f"{source.name} has no sheet.")
    for title in faults:
        source.notes.pass_over(f"{source.name}, sheet {show(title)}")


def _check_archive(file: IO[bytes], source: Source) -> None:
    """Refuse what is no workbook, or unpacks to more than the limits, before any of it is parsed."""
    if not zipfile.is_zipfile(file):
        raise (InputError if source.suffix == ".xlsx" else UnrelatedError)(
            f"{source.name} is not a workbook, or is damaged or incomplete."
        )
    with _reading(source.name), zipfile.ZipFile(file) as archive:
        if not any(name.startswith("xl/workbook") and name.endswith(".xml") for name in archive.namelist()):
            raise UnrelatedError(
                f"{source.name} is a document or a zip archive. Unpack it, or save it as xlsx or text."
            )
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise too_large_unpacked(source.name)
        for part in archive.infolist():
            if part.file_size > _MOST_CELL_BYTES and part.filename.endswith(".xml"):
                with archive.open(part) as xml:
                    cell_bytes = 0
                    for chunk in iter(partial(xml.read, 1 << 20), b""):
                        cell_bytes = 0 if b"<" in chunk else cell_bytes + len(chunk)
                        if cell_bytes > _MOST_CELL_BYTES:
                            raise too_large(source.name)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """openpyxl warns of features that it skips, and reports damage with whatever error its parsers meet."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        SyntaxError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from error


def _read_sheet(sheet: Any, source: Source) -> Iterator[Record]:
    rows = _rows(sheet, source.name)
    sample = list(islice(rows, _SAMPLE_ROWS))
    index, header = _find_header(sample, f"{source.name}, sheet {show(sheet.title)}", source.options.text_column)
    padded = ((place, row + [""] * (len(header.names) - len(row))) for place, row in chain(sample[index + 1 :], rows))
    return read_rows(padded, header, source.name, source.options, source.notes)


def _find_header(sample: Sequence[PlacedRow], where: str, text_column: str | None) -> tuple[int, Header]:
    """The header with its index. A row of one cell may be a title, so wider ones are tried first."""
    rows = [[cell.strip() for cell in row] for _, row in sample]
    top = next((index for index, row in enumerate(rows) if any(map(is_evident_tag, row))), len(rows))
    candidates = sorted(range(min(top, MOST_TITLE_ROWS)), key=lambda index: sum(map(bool, rows[index])) < 2)
    for index in candidates:
        columns = named_columns(rows[index], rows[index + 1 :], strict=False, text_column=text_column)
        if columns or names_a_text(rows[index], text_column):
            return index, Header(sample[index][0], tuple(rows[index]), columns)
    if text_column is not None:
        raise UnrelatedError(no_such_column(text_column, rows[candidates[0]] if candidates else [], where))
    raise UnrelatedError(f"{where}: found no header with the columns 'token' and 'tag', or 'text'.")


def _rows(sheet: Any, name: str) -> Iterator[PlacedRow]:
    """The rows down to the last that holds a value, each without the empty cells at its end."""
    sheet.reset_dimensions()  # the stored size may be wrong, and would cut rows off
    values, title, given = sheet.iter_rows(values_only=True), show(sheet.title), 0
    for number in range(1, _MOST_ROWS + 2):
        with _reading(name):
            if (row := next(values, None)) is None:
                return
        cells = [_cell(value) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if sum(map(len, cells)) > MAX_RECORD_CHARACTERS:
            raise too_large(f"{name}, sheet {title}, row {number}")
        if cells:
            yield from ((f"sheet {title}, row {empty}", []) for empty in range(given + 1, number))
            yield f"sheet {title}, row {number}", cells
            given = number
    raise InputError(f"{name}, sheet {title} is over the limit of {_MOST_ROWS:,} rows.")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # how Excel stores a carriage return
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else str(json_value(value))
