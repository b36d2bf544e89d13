"""Tables of results, with the other columns of their records, as CSV, Parquet or Excel."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

from fffner.errors import OutputError
from fffner.formats.options import Notes, show
from fffner.formats.parsing.tables import guard_cell
from fffner.records import Record
from fffner.storage.files import atomic_file

Row = list[Any]
# Each column's name and type: bool, int, float or str.
Columns = dict[str, type]

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")

# Excel's limits. One row of a sheet is the header.
_MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_LONGEST_CELL = 32_767
_MOST_DIGITS = 15
_ADVICE = "Write .csv or .parquet, which have no such limit."
# What XML cannot hold or would change, and the underscore of text that looks like Excel's escape for such a character.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


class Table(NamedTuple):
    """`title` names its sheet in a workbook. Any value of a row may be None."""

    title: str
    columns: Columns
    rows: Iterator[Row]


def free_names(names: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """A name for each of a user's columns: its own, or else one with `meta_` before it, if fffner has taken that."""
    used = {*names, *taken}
    renamed = {}
    for name in names:
        free = name
        while name in taken and free in used:
            free = f"meta_{free}"
        used.add(free)
        renamed[name] = free
    return renamed


@contextmanager
def waiting_rows(groups: Iterable[tuple[list[Row], Mapping[str, Any]]]) -> Iterator[tuple[Columns, Iterator[Row]]]:
    """Yield the columns of the records' `meta`, and each row with those after its own values.

    The last record can still bring a new column, so the rows wait in a temporary file until then.
    """
    kinds: dict[str, set[str]] = {}
    with tempfile.TemporaryFile("w+", encoding="ascii") as waiting:
        for rows, meta in groups:
            for key, value in meta.items():
                kinds.setdefault(key, set()).add(_kind(value))
            if rows:
                waiting.write(json.dumps([rows, meta]) + "\n")
        waiting.seek(0)
        types = {key: _column_type(found) for key, found in kinds.items()}
        yield types, (row for rows, meta in map(json.loads, waiting) for row in with_meta(rows, meta, types))


def with_meta(rows: list[Row], meta: Mapping[str, Any], types: Mapping[str, type]) -> list[Row]:
    cells = ((meta.get(key), column_type) for key, column_type in types.items())
    values = [_as_text(value) if column_type is str and value is not None else value for value, column_type in cells]
    return [row + values for row in rows]


def _as_text(value: Any) -> str:
    """A value in a column of text. Lists and objects become JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def all_columns(own: Columns, of_meta: Columns, notes: Notes) -> Columns:
    """fffner's columns, and then the user's under free names."""
    names = free_names(of_meta, own)
    for key, name in names.items():
        if key != name:
            notes.warn(f"The input's column '{key}' is written as '{name}', since the table has one of that name.")
    return own | {names[key]: column_type for key, column_type in of_meta.items()}


def _kind(value: Any) -> str:
    """The name of a value's type. An integer that a float cannot hold exactly is a "long"."""
    if type(value) is int and abs(value) > 2**53:
        return "long" if -(2**63) <= value < 2**63 else "str"
    return type(value).__name__


def _column_type(kinds: set[str]) -> type:
    """The type that holds all of a column's values without loss."""
    present = kinds - {"NoneType"}
    fitting = {bool: {"bool"}, int: {"int", "long"}, float: {"int", "float"}}
    return next((column_type for column_type, held in fitting.items() if present and present <= held), str)


def csv_lines(table: Table, delimiter: str) -> Iterator[str]:
    for row in chain([list(table.columns)], table.rows):
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(map(_csv_cell, row))
        yield line.getvalue()


def _csv_cell(value: Any) -> Any:
    """A negative number runs nothing, and an apostrophe before it would break a join."""
    return guard_cell(value) if isinstance(value, str) and not _NEGATIVE_NUMBER.fullmatch(value) else value


def write_parquet(table: Table, path: Path) -> None:
    import pyarrow as pa  # slow to import

    from fffner.storage.tables import write_parquet_rows

    arrow_types = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
    schema = pa.schema((name, arrow_types[kind]) for name, kind in table.columns.items())
    write_parquet_rows(path, schema, (dict(zip(table.columns, row, strict=True)) for row in table.rows))


def write_workbook(table: Table, path: Path, notes: Notes, rows_per_sheet: int = _MOST_ROWS) -> None:
    """Rows that do not fit one sheet go on in another, with a warning."""
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell

    def cell(sheet: Any, value: Any) -> Any:
        is_long_id = isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS  # Excel would round it
        if not (is_long_id or isinstance(value, str)):
            return value
        text = WriteOnlyCell(sheet, excel_escaped(str(value)))
        text.data_type = "s"  # openpyxl takes "=A1" for a formula, and "#N/A" for an error
        text.quotePrefix = True  # it stays text when the user edits the cell
        return text

    title, columns, rows = table
    with atomic_file(path) as temporary:
        if len(columns) > _MOST_COLUMNS:
            raise OutputError(f"The table has {len(columns):,} columns, and Excel holds {_MOST_COLUMNS:,}. {_ADVICE}")
        workbook = Workbook(write_only=True)
        for number in count(1):
            sheet = workbook.create_sheet(title if number == 1 else f"{title} {number}")
            sheet.freeze_panes = "A2"
            for row in chain([list(columns)], islice(rows, rows_per_sheet)):
                sheet.append([cell(sheet, value) for value in row])
            if (following := next(rows, None)) is None:
                break
            rows = chain([following], rows)
        if number > 1:
            notes.warn(f"The rows fill {number} sheets, since one holds {rows_per_sheet:,}. {_ADVICE}")
        workbook.save(temporary)


def checked_for_excel(record: Record) -> Record:
    """Refuse text that openpyxl would cut short, as soon as its record arrives."""
    texts = [("the name of a column", key) for key in record.meta]
    if record.entities:
        texts += [(f"the column {show(key)}", _as_text(value)) for key, value in record.meta.items()]
        texts += [("an entity", text) for entity in record.entities for text in (entity.text, entity.label)]
    for name, text in texts:
        if len(excel_escaped(text).encode("utf-16-le")) > 2 * _LONGEST_CELL:
            raise OutputError(
                f"{record.where}: {name} is longer than the {_LONGEST_CELL:,} characters of an Excel cell. {_ADVICE}"
            )
    return record


def excel_escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
