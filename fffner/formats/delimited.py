"""Reads CSV and TSV: finds the separator and the header, for a token or a whole text in each row."""

import ast
import csv
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fffner.errors import InputError
from fffner.formats.decode import TextFile
from fffner.formats.faults import MAX_RECORD_CHARACTERS, show, too_large
from fffner.formats.fields import (
    SPAN_KEYS,
    TAG_KEYS,
    TEXT_KEYS,
    TOKEN_KEYS,
    column_named,
    fields_of,
    no_such_column,
    plain_name,
)
from fffner.formats.meta import distinct_names
from fffner.formats.objects import read_objects
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.tags import is_evident_tag
from fffner.formats.token_rows import Columns, named_columns, read_token_rows, unnamed_columns
from fffner.records import Record

_SEPARATORS = "\t,;|"
_MOST_TITLE_LINES = 30
_SAMPLE_LINES = 300
_TEXT_NAMES = (*TEXT_KEYS, "tokens", "tokenizedtext", "annotationid")
# The columns for which a short row gets an empty cell. An empty cell in any other means nothing.
_FILLED_NAMES = frozenset((*TEXT_KEYS, *TOKEN_KEYS, *TAG_KEYS, *SPAN_KEYS, "data", "id", "annotationid"))
# Between tabs, spreadsheets quote only a cell that holds a quote, comma or semicolon. Other quotes belong to the token.
_QUOTED_CELL = re.compile(r'"(?=[^",;]*+[",;].*"$)((?:[^"]|"")++)"')


@dataclass(frozen=True)
class TableLayout:
    """How to read a table whose rows start after line `skip`. With no `columns`, each row is a whole record."""

    separator: str
    skip: int
    header: tuple[str, ...]
    columns: Columns | None
    bare_quotes: bool = False


def find_token_table(file: TextFile, text_column: str | None, *, strict: bool) -> TableLayout | None:
    """A table whose header names a token column."""
    lines = file.head_lines(_SAMPLE_LINES)
    for number, separator, header in _candidate_headers(lines):
        bare_quotes = separator == "\t" and not lines[number - 1].startswith('"')
        sample = [_cells(line, separator) for line in lines[number:]]
        if len(header) > 1 and (columns := named_columns(header, sample, strict=strict, text_column=text_column)):
            return TableLayout(separator, number, columns.header, columns, bare_quotes)
    return None


def find_headless_table(file: TextFile) -> TableLayout | None:
    """Tokens and tags between commas or the like, with no header."""
    lines = file.head_lines(_SAMPLE_LINES)
    for separator in _SEPARATORS[1:]:
        sample = [cells for line in lines if any(cells := _cells(line, separator))]
        if columns := unnamed_columns(sample):
            return TableLayout(separator, 0, columns.header, columns)
    return None


def find_text_table(file: TextFile, *, strict: bool) -> TableLayout | None:
    """A table with a column of texts. `strict` asks for a first line that prose would not start with."""
    lines = file.head_lines(_SAMPLE_LINES)
    for number, separator, header in _candidate_headers(lines):
        if not any(plain_name(cell) in _TEXT_NAMES for cell in header):
            continue
        if strict:
            bare_names = number == 1 and all(re.fullmatch(r"\w*", name) for name in header) and " " not in lines[0]
            if not (bare_names and len(header) > 1 and len(lines) > 1 and separator in lines[1]):
                return None
        if len(header) == 1:
            separator = "\t" if file.name.lower().endswith(".tsv") else ","
        return TableLayout(separator, number, tuple(header), None)
    return None


def find_named_column(file: TextFile, text_column: str) -> TableLayout:
    """The table whose header has the column that the user named."""
    candidates = list(_candidate_headers(file.head_lines(_SAMPLE_LINES)))
    for number, separator, header in candidates:
        if column_named(text_column, header) is not None:
            single = "\t" if file.name.lower().endswith(".tsv") else ","
            return TableLayout(separator if len(header) > 1 else single, number, tuple(header), None)
    number, _, header = next((found for found in candidates if sum(map(bool, found[2])) > 1), None) or next(
        iter(candidates), (1, "", [])
    )
    raise InputError(no_such_column(text_column, header, f"{file.name}, line {number}"))


def read_table(file: TextFile, table: TableLayout, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    rows = _rows(file, table)
    if table.columns is None:
        return read_objects(_objects(rows, table, file.name, options), file.name, options, notes)
    if table.columns.tag is None and options.annotated:
        raise InputError(
            f"{file.name}, line {table.skip}: no column of tags, such as 'tag' or 'label', in {show(table.header)}."
        )
    stripped = ((place, [cell.strip(" ") for cell in row]) for place, row in rows)
    return read_token_rows(stripped, table.columns, file.name, options.tag_names, notes)


def _candidate_headers(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each way to read each of the first lines as a header, until a line holds a tag."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        splits = sorted(((_cells(line, mark), mark) for mark in _SEPARATORS), key=lambda split: -len(split[0]))
        words = line.split()
        if len(words) == 2 and is_evident_tag(words[-1]):
            return
        for cells, separator in splits:
            if len(cells) > 1 and ("O" in cells or any(map(is_evident_tag, (cells[0], *cells[2:3], cells[-1])))):
                return
            if len(cells) > 1 or len(splits[0][0]) == 1:
                yield number, separator, cells


def _cells(line: str, separator: str) -> list[str]:
    """One line's cells, for telling the layout: faults are left to the reading."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip(" ") for cell in cells]


def _rows(file: TextFile, table: TableLayout) -> Iterator[tuple[str, list[str]]]:
    lines = islice(file.lines(keep_ends=not table.bare_quotes), table.skip, None)
    if table.bare_quotes:
        for number, line in lines:
            yield f"line {number}", [_unquoted(cell) for cell in line.rstrip("\r").split("\t")]
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    reader = csv.reader(
        (line for _, line in lines),
        delimiter=table.separator,
        skipinitialspace=table.columns is not None,
        strict=True,
    )
    while True:
        place = f"line {table.skip + reader.line_num + 1}"
        try:
            row = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_large(f"{file.name}, {place}") from None
            raise InputError(
                f"{file.name}, {place}: the row has a stray quote or carriage return. "
                'Put quotes around such a cell, and write a quote inside it as "".'
            ) from None
        if row is None:
            return
        yield place, row


def _unquoted(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell) if cell[:1] == '"' else None
    return match[1].replace('""', '"') if match else cell


def _objects(
    rows: Iterable[tuple[str, list[str]]], table: TableLayout, source: str, options: ReadOptions
) -> Iterator[tuple[str, dict[str, Any]]]:
    width = len(table.header)
    names = distinct_names(table.header)
    named = column_named(options.text_column, names) if options.text_column is not None else None
    known = [name for name in names if plain_name(name) in _FILLED_NAMES or name == named]
    for place, row in rows:
        # In a table of one column, a blank line is an empty text.
        if not any(row) and (options.annotated or (not row and width > 1)):
            continue
        if any(row[width:]):
            raise InputError(
                f"{source}, {place}: expected {width} cells, found {len(row)}. "
                f"Put quotes around a text that holds {show(table.separator)}."
            )
        cells = {name: cell for name, heading, cell in zip(names, table.header, row, strict=False) if heading or cell}
        fields = fields_of(cells | {name: "" for name in known if name not in cells})
        fields.update({name: _as_list(cell) for name, cell in fields.items() if name not in TEXT_KEYS})
        yield place, fields


def _as_list(cell: str) -> Any:
    """The list in a cell, as JSON or a data frame writes it, or else the cell."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # NumPy prints ['a' 'b'], which Python would read as ['ab'], so that form is left as text.
        if "," in cell and not re.search(r"""[^\[\s,]['"]\s+['"]""", cell):
            return ast.literal_eval(cell)
    return cell
