"""A span table as an Excel workbook, in which text stays text."""

import re
from collections.abc import Iterable
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from fffner.errors import OutputError
from fffner.formats.options import Notes, show
from fffner.formats.writers.spans import as_text, span_table
from fffner.records import Record
from fffner.storage.files import atomic_file

# Excel's limits. One row of a sheet is the header.
_MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_LONGEST_CELL = 32_767
_MOST_DIGITS = 15
_ADVICE = "Write .csv or .parquet, which have no such limit."
# What XML cannot hold or would change, and the underscore of text that looks like Excel's escape for such a character.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def write_workbook(records: Iterable[Record], path: Path, notes: Notes, rows_per_sheet: int = _MOST_ROWS) -> None:
    """Rows that do not fit one sheet go on in another, with a warning."""
    with span_table(map(_fitting, records), notes) as (columns, rows), atomic_file(path) as temporary:
        if len(columns) > _MOST_COLUMNS:
            raise OutputError(f"The table has {len(columns):,} columns, and Excel holds {_MOST_COLUMNS:,}. {_ADVICE}")
        workbook = Workbook(write_only=True)
        for number in count(1):
            sheet = workbook.create_sheet("spans" if number == 1 else f"spans {number}")
            sheet.freeze_panes = "A2"
            for row in chain([list(columns)], islice(rows, rows_per_sheet)):
                sheet.append([_cell(sheet, value) for value in row])
            if (following := next(rows, None)) is None:
                break
            rows = chain([following], rows)
        if number > 1:
            notes.warn(f"The rows fill {number} sheets, since one holds {rows_per_sheet:,}. {_ADVICE}")
        workbook.save(temporary)


def _fitting(record: Record) -> Record:
    """Refuse text that openpyxl would cut short, as soon as its record arrives."""
    texts = [("the name of a column", key) for key in record.meta]
    if record.entities:
        texts += [(f"the column {show(key)}", as_text(value)) for key, value in record.meta.items()]
        texts += [("an entity", text) for entity in record.entities for text in (entity.text, entity.label)]
    for name, text in texts:
        if len(_escaped(text).encode("utf-16-le")) > 2 * _LONGEST_CELL:
            raise OutputError(
                f"{record.where}: {name} is longer than the {_LONGEST_CELL:,} characters of an Excel cell. {_ADVICE}"
            )
    return record


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS:  # Excel would round such an id
        value = str(value)
    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, _escaped(value))
    cell.data_type = "s"  # openpyxl takes "=A1" for a formula, and "#N/A" for an error
    cell.quotePrefix = True  # it stays text when the user edits the cell
    return cell


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
