"""Excel workbooks: each sheet is a table."""

import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import chain, islice, pairwise
from typing import IO, Any

from fffner.errors import FffnerError, InputError
from fffner.formats.options import (
    MAX_RECORD_CHARACTERS,
    MAX_UNPACKED_BYTES,
    UnrelatedError,
    show,
    too_large,
    too_large_unpacked,
)
from fffner.formats.parsing import tables
from fffner.formats.parsing.fields import json_value, no_such_column
from fffner.formats.parsing.source import Match, Source, clear_if, on_disk
from fffner.formats.parsing.tables import PlacedRow
from fffner.formats.parsing.tags import is_evident_tag
from fffner.records import Record

_START = b"PK\x03\x04"
_SAMPLE_ROWS = 300
_MOST_ROWS = 1 << 20  # Excel's own limit
_MOST_CELL_BYTES = 4 * MAX_RECORD_CHARACTERS
# A cell that is further than this from the others is no part of the table.
_FAR_ROWS, _FAR_COLUMNS = 1000, 100
_STYLES = "xl/styles.xml"

# A row's number, and its cells that are not empty, by column number.
_FilledRow = tuple[int, dict[int, str]]


def recognise(source: Source) -> Match:
    return clear_if(source.start.startswith(_START))


def read(source: Source) -> Iterator[Record]:
    faults = {}
    with open_sheets(source) as sheets:
        for title, rows in sheets.items():
            try:
                yield from _read_sheet(title, rows, source)
            except UnrelatedError as error:
                faults[title] = str(error)
    if len(faults) == len(sheets):
        raise UnrelatedError(" ".join(islice(faults.values(), 5)) or f"{source.name} has no sheet.")
    for title in faults:
        source.notes.pass_over(f"{source.name}, sheet {show(title)}")


@contextmanager
def open_sheets(source: Source) -> Iterator[dict[str, Iterator[PlacedRow]]]:
    """The rows of each sheet, by its title.

    `load_workbook` would build every style and fill in every empty cell, so openpyxl's parts are used one by one.
    """
    with on_disk(source) as path, path.open("rb") as file:
        check_archive(file, source)
        from openpyxl.reader.excel import ExcelReader  # slow to import
        from openpyxl.worksheet._reader import WorkSheetParser

        with workbook_errors(source.name):
            book = ExcelReader(file, keep_links=False)
            book.read_manifest()
            book.read_strings()
            book.read_workbook()
            parser = partial(WorkSheetParser, None, book.shared_strings, True, book.wb.epoch, *_time_styles(book))
            parts = {
                sheet.name: link.target
                for sheet, link in book.parser.find_sheets()
                if link.target in book.valid_files and "chartsheet" not in link.Type
            }
        yield {
            title: _table_rows(_filled_rows(book, part, parser(), source.name), f"sheet {show(title)}", source)
            for title, part in parts.items()
        }


def check_archive(file: IO[bytes], source: Source) -> None:
    """Refuse what is no workbook, or unpacks to more than the limits, before any of it is parsed."""
    if not zipfile.is_zipfile(file):
        raise (InputError if source.suffix == ".xlsx" else UnrelatedError)(
            f"{source.name} is not a workbook, or is damaged or incomplete."
        )
    with workbook_errors(source.name), zipfile.ZipFile(file) as archive:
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
def workbook_errors(name: str) -> Iterator[None]:
    """openpyxl warns of features that it skips, and reports damage with whatever error its parsers meet."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (FffnerError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from error


def _read_sheet(title: str, rows: Iterator[PlacedRow], source: Source) -> Iterator[Record]:
    """Find the header, and read the rows below it. A row of one cell may be a title, so wider ones are tried first."""
    sample, text_column = list(islice(rows, _SAMPLE_ROWS)), source.options.text_column
    cells = [[cell.strip() for cell in row] for _, row in sample]
    top = next((index for index, row in enumerate(cells) if any(map(is_evident_tag, row))), len(cells))
    candidates = sorted(range(min(top, tables.MOST_TITLE_ROWS)), key=lambda index: sum(map(bool, cells[index])) < 2)
    for index in candidates:
        header, below = cells[index], cells[index + 1 :]
        columns = tables.named_columns(header, below, strict=False, text_column=text_column)
        if columns or tables.names_a_text(header, text_column):
            tables.check_for_lost_tokens(header, below, sample[index][0], source)
            padded = ((place, row + [""] * (len(header) - len(row))) for place, row in chain(sample[index + 1 :], rows))
            return tables.read_rows(padded, header, columns, sample[index][0], source)
    where, filled = source.where(f"sheet {show(title)}"), [row for row in cells if any(row)]
    if text_column is None and any("O" in row for row in filled) and (columns := tables.unnamed_columns(filled)):
        return tables.read_rows(chain(sample, rows), columns.header, columns, sample[0][0], source)
    tables.check_for_terms(filled, source)
    if text_column is not None:
        raise UnrelatedError(no_such_column(text_column, cells[candidates[0]] if candidates else [], where))
    raise UnrelatedError(f"{where}: found no header with the columns 'token' and 'tag', or 'text'.")


def _items(book: Any, part: str) -> Iterator[tuple[str, Any]]:
    """Stream an XML part's third level, such as its rows or styles. Each element comes with its parent's name."""
    from openpyxl.xml.functions import iterparse

    above = []
    with book.archive.open(part) as xml:
        for event, element in iterparse(xml, ("start", "end")):
            if event == "start":
                above.append(element)
                continue
            above.pop()
            if len(above) == 2:
                yield above[1].tag.rpartition("}")[2], element
            if 0 < len(above) <= 2:
                above[-1].clear()


def _time_styles(book: Any) -> tuple[set[int], set[int]]:
    """The cell styles that make a number a date, and those that make it a duration."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format

    codes, styles = dict(BUILTIN_FORMATS), []
    for parent, item in _items(book, _STYLES) if _STYLES in book.valid_files else ():
        if parent == "numFmts":
            codes[int(item.get("numFmtId"))] = item.get("formatCode")
        elif parent == "cellXfs":
            styles.append(int(item.get("numFmtId", 0)))

    def showing(is_shown: Callable[[str], bool]) -> set[int]:
        formats = {number for number, code in codes.items() if is_shown(code)}
        return {index for index, number in enumerate(styles) if number in formats}

    return showing(is_date_format), showing(is_timedelta_format)


def _filled_rows(book: Any, part: str, parser: Any, name: str) -> Iterator[_FilledRow]:
    rows = (item for parent, item in _items(book, part) if parent == "sheetData")
    while True:
        with workbook_errors(name):
            if (row := next(rows, None)) is None:
                return
            number, cells = parser.parse_row(row)
        parser.row_dimensions.clear()  # It would keep the style of every row.
        if filled := {cell["column"]: value for cell in cells if (value := _cell(cell["value"]))}:
            yield number, filled


def _table_rows(rows: Iterator[_FilledRow], sheet: str, source: Source) -> Iterator[PlacedRow]:
    """The rows down to the last that holds a value, without stray cells. A long gap counts as one empty row."""
    from openpyxl.utils import get_column_letter

    width = given = 0
    for (number, filled), (following, _) in pairwise(chain(rows, [(sys.maxsize, dict[int, str]())])):
        if number > _MOST_ROWS:
            raise InputError(f"{source.name}, {sheet} is over the limit of {_MOST_ROWS:,} rows.")
        if sum(map(len, filled.values())) > MAX_RECORD_CHARACTERS:
            raise too_large(f"{source.name}, {sheet}, row {number}")
        is_alone = len(filled) == 1 and min(number - given, following - number) > _FAR_ROWS
        cells: list[str] = []
        for column, value in sorted(filled.items()):
            if is_alone or column > width + _FAR_COLUMNS:
                with workbook_errors(source.name):
                    where = f"{source.name}, {sheet}, cell {get_column_letter(column)}{number}"
                source.notes.warn(f"{where}: {show(value)} lies far from the table, and was left out.")
            else:
                cells += [""] * (column - len(cells) - 1) + [value]
                width = max(width, column)
        if cells:
            gap = range(given + 1, number if number - given <= _FAR_ROWS else given + 2)
            yield from ((f"{sheet}, row {empty}", []) for empty in gap)
            yield f"{sheet}, row {number}", cells
            given = number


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
