"""A copy of an Excel workbook. It is built anew from cells and their looks, so nothing else can carry a name along."""

import re
from collections.abc import Collection, Iterator
from copy import copy
from datetime import date
from io import BytesIO
from typing import Any

from fffner.formats.copies.cells import Copy, Edit, Reading, check_columns, edit_cell, edit_heading, is_named
from fffner.formats.parsing.source import Source, on_disk
from fffner.formats.parsing.tables import MOST_TITLE_ROWS
from fffner.formats.readers.xlsx import check_archive, workbook_errors
from fffner.formats.writers.tables import excel_escaped

_LOOKS = ("font", "fill", "border", "alignment", "protection")
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NOT_IN_TITLE = re.compile(r"[\\*?:/\[\]]")
_LONGEST_TITLE = 31


def workbook_copy(source: Source, columns: Collection[str]) -> Copy:
    """A sheet that has none of `columns` is redacted in full."""
    from openpyxl import load_workbook  # slow to import

    with on_disk(source) as path, path.open("rb") as file:
        check_archive(file, source)
        with workbook_errors(source.name):
            book, formulas = (load_workbook(file, data_only=only, keep_links=False) for only in (True, False))
    for sheet in formulas.worksheets:
        _replace_formulas(sheet, book[sheet.title], source)
    headers = {sheet.title: _header(sheet, columns) for sheet in book.worksheets}
    check_columns(columns, (str(cell.value) for header in headers.values() for cell in header), source.name)
    source.notes.dropped["charts and pictures of workbooks"] += len(book.chartsheets)

    def content(edit: Edit) -> bytes:
        new = type(book)()
        new.remove(new.active)
        new.epoch, new.properties.creator = book.epoch, None
        for number, sheet in enumerate(book.worksheets, 1):
            title = edit_heading(edit, sheet.title)
            is_valid = len(title) <= _LONGEST_TITLE and not _NOT_IN_TITLE.search(title)
            new_sheet = new.create_sheet(title if is_valid else f"Sheet{number}")
            _copy_layout(sheet, new_sheet)
            _copy_cells(sheet, new_sheet, headers[sheet.title], columns, edit)
        new.active = next((at for at, sheet in enumerate(new.worksheets) if sheet.sheet_state == "visible"), 0)
        with workbook_errors(source.name):
            new.save(output := BytesIO())
        return output.getvalue()

    return Copy("xlsx", content)


def _cells(sheet: Any) -> Iterator[Any]:
    """The cells that exist, row by row. `iter_rows` would create all the others, up to the furthest."""
    return (cell for _, cell in sorted(sheet._cells.items()))


def _replace_formulas(formulas: Any, values: Any, source: Source) -> None:
    """A formula that was never calculated has no value, so it stays as text. Count all that the copy will lack."""
    dropped = source.notes.dropped
    dropped["charts and pictures of workbooks"] += len(formulas._charts) + len(formulas._images)
    for cell in _cells(formulas):
        dropped["comments of cells"] += cell.comment is not None
        dropped["links of cells"] += cell.hyperlink is not None
        if cell.data_type == "f":
            dropped["formulas, whose values stay"] += 1
            # The value of a formula that gave an empty text is None too, but its type is that of text.
            if (stored := values[cell.coordinate]).value is None and stored.data_type == "n":
                stored.value = getattr(cell.value, "text", cell.value if isinstance(cell.value, str) else None)


def _header(sheet: Any, columns: Collection[str]) -> list[Any]:
    """The cells of the first row that has one of `columns`, or else of the first row of all."""
    rows: dict[int, list[Any]] = {}
    for cell in _cells(sheet):
        if cell.value is not None and len(rows) <= MOST_TITLE_ROWS:
            rows.setdefault(cell.row, []).append(cell)
    named = (row for row in rows.values() if any(is_named(str(cell.value), columns) for cell in row))
    return next(named, next(iter(rows.values()), []))


def _copy_layout(sheet: Any, new: Any) -> None:
    new.sheet_state, new.sheet_view.pane = sheet.sheet_state, copy(sheet.sheet_view.pane)
    new.merged_cells = type(sheet.merged_cells)(str(sheet.merged_cells))
    for letter, old in sheet.column_dimensions.items():
        column = new.column_dimensions[letter]
        column.width, column.hidden, column.min, column.max = old.width, old.hidden, old.min, old.max
    for number, old in sheet.row_dimensions.items():
        new.row_dimensions[number].height, new.row_dimensions[number].hidden = old.height, old.hidden


def _copy_cells(sheet: Any, new_sheet: Any, header: list[Any], columns: Collection[str], edit: Edit) -> None:
    chosen = {cell.column for cell in header if is_named(str(cell.value), columns)}
    styles: dict[int, Any] = {}
    for cell in _cells(sheet):
        new = new_sheet.cell(cell.row, cell.column)
        if cell.style_id not in styles:
            _copy_looks(cell, new, edit)
            styles[cell.style_id] = copy(new._style)
        if (old := _text(cell)) is None:
            new.value = cell.value
        else:
            is_chosen = cell.column in chosen if chosen else None
            text = edit_heading(edit, old) if cell.row <= header[0].row else edit_cell(edit, old, is_chosen)
            new.value = cell.value if text == old else excel_escaped(text)
        new._style = copy(styles[cell.style_id])
        if isinstance(new.value, str) and cell.data_type != "e":
            new.data_type = "s"  # openpyxl takes "=A1" for a formula, and "#N/A" for an error
            new.quotePrefix = new.value.startswith(("=", "+", "-", "@"))  # it stays text when the user edits the cell


def _text(cell: Any) -> str | None:
    """None for what cannot hold a name: an empty cell, an error, a truth value or a time of day."""
    value = cell.value
    if isinstance(value, str) and cell.data_type != "e":
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value) if type(value) in (int, float) else None


def _copy_looks(cell: Any, new: Any, edit: Edit) -> None:
    for look in _LOOKS:
        setattr(new, look, copy(getattr(cell, look)))
    # A number format can show any text.
    shown = re.findall(r'"[^"]*"', cell.number_format)
    new.number_format = cell.number_format if all(edit(text, Reading.REPEATS) == text for text in shown) else "General"
