"""CSV and TSV: finds the separator and the header."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from fffner.errors import InputError
from fffner.formats.options import MAX_RECORD_CHARACTERS, UnrelatedError, show, too_large
from fffner.formats.parsing import tables
from fffner.formats.parsing.fields import no_such_column
from fffner.formats.parsing.source import PROSE_SUFFIXES, TABLE_SUFFIXES, Match, Source, TextFile
from fffner.formats.parsing.tables import BadRow, PlacedRow, TokenColumns
from fffner.formats.parsing.tags import evident_tags, is_evident_tag, share_of_tags
from fffner.records import Record

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 300
_FENCE = re.compile(r"\s*+(?:```|~~~)[\w-]*+\s*+")
# Between tabs, spreadsheets quote only a cell that holds a quote, comma or semicolon. Other quotes belong to the token.
_QUOTED_CELL = re.compile(r'"(?=[^",;]*+[",;].*"$)((?:[^"]|"")++)"')


class _Table(NamedTuple):
    """A table whose rows start after line `skip`. With `bare_quotes`, a quote is usually part of a token."""

    skip: int
    separator: str
    header: list[str]
    columns: TokenColumns | None = None
    bare_quotes: bool = False


def recognise(source: Source) -> Match:
    match, table = _find_table(source)
    is_meant = source.suffix in TABLE_SUFFIXES or (source.options.text_column is not None and source.named)
    return Match.POSSIBLE if not table and is_meant and source.text.head.strip() else match


def read(source: Source) -> Iterator[Record]:
    table = _find_table(source)[1]
    if table is None:
        for separator in _SEPARATORS:
            tables.check_for_terms([_cells(line, separator) for line in source.text.head_lines(_SAMPLE_LINES)], source)
        raise _no_header(source)
    sample = [_cells(line, table.separator) for line in source.text.head_lines(_SAMPLE_LINES)[table.skip :]]
    tables.check_for_lost_tokens(table.header, sample, f"line {table.skip}", source)
    return tables.read_rows(
        _without_fences(_rows(source.text, table), table, source),
        table.header,
        table.columns,
        f"line {table.skip}",
        source,
    )


def _find_table(source: Source) -> tuple[Match, _Table | None]:
    lines, text_column = source.text.head_lines(_SAMPLE_LINES), source.options.text_column
    is_announced = source.suffix in TABLE_SUFFIXES or bool(source.options.format)
    strict = source.strict or not (is_announced or source.named)
    headers = list(_candidate_headers(lines))
    for table in headers:
        if len(table.header) > 1 and tables.token_column(table.header, text_column) is not None:
            sample = [_cells(line, table.separator) for line in lines[table.skip :]]
            if columns := tables.named_columns(table.header, sample, strict=strict, text_column=text_column):
                bare_quotes = table.separator == "\t" and not lines[table.skip - 1].startswith('"')
                return Match.CLEAR, table._replace(columns=columns, bare_quotes=bare_quotes)
    texts = next((table for table in headers if tables.names_a_text(table.header, text_column)), None)
    if texts and (is_announced or text_column is not None):
        only_separator = "\t" if source.suffix == ".tsv" else ","
        return Match.CLEAR, texts if len(texts.header) > 1 else texts._replace(separator=only_separator)
    # Columns between tabs are left to the CoNLL reader, unless their cells are quoted.
    separators = _SEPARATORS if lines and '"\t"' in lines[0] else _SEPARATORS[1:]
    for separator in "" if source.strict or text_column is not None else separators:
        if columns := tables.unnamed_columns([cells for line in lines if any(cells := _cells(line, separator))]):
            return Match.POSSIBLE, _Table(0, separator, list(columns.header), columns)
    if texts and source.suffix not in PROSE_SUFFIXES and _is_unlike_prose(texts, lines):
        return Match.POSSIBLE, texts
    return Match.NO, None


def _is_unlike_prose(table: _Table, lines: list[str]) -> bool:
    """Whether the first line has several one-word headings, and the second line has the same separator."""
    has_names = len(table.header) > 1 and all(re.fullmatch(r"\w*", name) for name in table.header)
    return has_names and table.skip == 1 and " " not in lines[0] and len(lines) > 1 and table.separator in lines[1]


def _no_header(source: Source) -> InputError:
    lines = source.text.head_lines(_SAMPLE_LINES)
    if (text_column := source.options.text_column) is not None:
        headers = sorted(_candidate_headers(lines), key=lambda table: sum(map(bool, table.header)) < 2)
        skip, header = (headers[0].skip, headers[0].header) if headers else (1, [])
        return InputError(no_such_column(text_column, header, f"{source.name}, line {skip}"))
    first = next((line for line in lines if line.strip()), "")
    return UnrelatedError(
        f"{source.name}, line 1: found no header with the columns 'token' and 'tag', or 'text', between commas, "
        f"semicolons, tabs or bars. The file starts with {show(first)}. --text-column names a column of texts."
    )


def _candidate_headers(lines: list[str]) -> Iterator[_Table]:
    """Each way to read each of the first lines as a header, until a line holds a tag."""
    spelled = _closing_tags(lines)
    for number, line in enumerate(lines[: tables.MOST_TITLE_ROWS], 1):
        splits = sorted(((_cells(line, mark), mark) for mark in _SEPARATORS), key=lambda split: -len(split[0]))
        words = line.split()
        if len(words) == 2 and is_evident_tag(words[-1]):
            return
        for cells, separator in splits:
            usual_places = (*cells[:1], *cells[2:3], *cells[-1:])
            if len(cells) > 1 and ("O" in cells or cells[-1] in spelled or any(map(is_evident_tag, usual_places))):
                return
            if len(cells) > 1 or len(splits[0][0]) == 1:
                yield _Table(number, separator, cells)


def _closing_tags(lines: list[str]) -> frozenset[str]:
    """The tags, in whatever spelling, of a file whose lines end in one."""
    for separator in _SEPARATORS:
        last_cells = [line.rpartition(separator)[2].strip() for line in lines if separator in line]
        if share_of_tags(last_cells) >= 0.8:
            return evident_tags(last_cells)
    return frozenset()


def _cells(line: str, separator: str) -> list[str]:
    """One line's cells, for finding the layout. Bad quotes are reported later, when the rows are read."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip(" ") for cell in cells]


def _without_fences(rows: Iterator[PlacedRow], table: _Table, source: Source) -> Iterator[PlacedRow]:
    """A table that was pasted from a chat or a web page may stand in a Markdown code block, with prose below it."""
    is_fenced, is_inside = any(map(_FENCE.fullmatch, source.text.head_lines(table.skip))), True
    for place, row in rows:
        if (is_fenced or source.options.annotated) and len(row) == 1 and _FENCE.fullmatch(row[0]):
            is_inside = not (is_fenced and is_inside)
        elif is_inside or len(row) == len(table.header) > 1:
            yield place, row
        elif any(row):
            source.notes.dropped["lines of prose below a table's closing Markdown fence"] += 1


def _rows(file: TextFile, table: _Table) -> Iterator[PlacedRow]:
    lines = islice(file.lines(keep_ends=not table.bare_quotes), table.skip, None)
    if table.bare_quotes:
        for number, line in lines:
            yield f"line {number}", [_unquoted(cell) for cell in line.rstrip("\r").split("\t")]
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    taken: list[tuple[int, str]] = []  # the lines of the row that is being read

    def texts() -> Iterator[str]:
        for numbered in lines:
            taken.append(numbered)
            yield numbered[1]

    reader = csv.reader(texts(), delimiter=table.separator, skipinitialspace=table.columns is not None, strict=True)
    while True:
        taken.clear()
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            where = f"{file.name}, line {taken[0][0]}"
            if "field limit" in str(error):
                raise too_large(where) from None
            runs_on = f", and runs on to line {taken[-1][0]}" if len(taken) > 1 else ""
            fault = (
                f"{where}: the row has a stray quote or carriage return{runs_on}. "
                'Put quotes around such a cell, and write a quote inside it as "".'
            )
            row = BadRow(_cells(taken[0][1], table.separator) or [""], fault, swallows_rows=bool(runs_on))
        yield f"line {taken[0][0]}", row


def _unquoted(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell) if cell[:1] == '"' else None
    return match[1].replace('""', '"') if match else cell
