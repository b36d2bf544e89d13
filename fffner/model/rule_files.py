"""Reads rules as users keep them: JSON Lines, a JSON array, or a table with the columns label, pattern and regex."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions, logged_notes
from fffner.formats.decode import TextFile, open_bytes
from fffner.formats.faults import show
from fffner.formats.json_stream import json_values
from fffner.formats.readers import parquet, xlsx
from fffner.formats.source import Source
from fffner.formats.table_rows import MOST_TITLE_ROWS, PlacedRow
from fffner.formats.unpack import on_disk, open_source
from fffner.model.rule_checks import checked_rule
from fffner.model.rules import Rule

MAX_RULES = 2_000_000

RuleSources = str | PathLike[str] | Iterable[str | PathLike[str] | Mapping[str, Any]]
# A rule as it was written, with its place for a message.
_Placed = tuple[str, Any]

_SEPARATORS = ",\t;|"


def read_rules(sources: RuleSources) -> list[Rule]:
    """The rules of a file, or of a list of files and dicts, in order. A repeat of a phrase or expression is left out.

    Raises:
        InputError: A file cannot be read, or a rule is not valid. The message names the file and the place.
    """
    if isinstance(sources, str | PathLike | Mapping) or not isinstance(sources, Iterable):
        sources = [sources]
    rules: dict[tuple[str, str], Rule] = {}
    with logged_notes() as notes:
        for count, (where, value) in enumerate(_placed_values(sources, notes), 1):
            if count > MAX_RULES:
                raise InputError(f"{where}: that is over the limit of {MAX_RULES:,} rules.")
            rule = checked_rule(value, where)
            if (first := rules.setdefault((rule.kind, rule.text), rule)).label != rule.label:
                notes.warn(f"{where}: {show(rule.text)} stays {first.label}, as in an earlier rule, not {rule.label}.")
    return list(rules.values())


def _placed_values(sources: Iterable[Any], notes: Notes) -> Iterator[_Placed]:
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | PathLike):
            yield f"Rule {number}", source
            continue
        place = None
        for place, value in _file_values(Path(source), notes):
            yield f"{source}, {place}", value
        if place is None:
            notes.warn(f"{source} holds no rules.")


def _file_values(path: Path, notes: Notes) -> Iterator[_Placed]:
    with open_bytes(path) as stream, open_source(stream, str(path), path, ReadOptions(), notes, named=True) as source:
        if xlsx.recognise(source):
            yield from _workbook_values(source)
        elif parquet.recognise(source):
            yield from _parquet_values(source)
        elif source.text.head.lstrip().startswith(("{", "[")):
            yield from _json_values(source.text)
        elif source.text.head.strip():
            rows = _text_rows(source.text)
            if (header := _header(rows)) is None:
                raise _no_header(source.name)
            yield from _named_cells(rows, header, source.name)


def _workbook_values(source: Source) -> Iterator[_Placed]:
    """The rules of every sheet that has their header."""
    with xlsx.open_sheets(source) as sheets:
        headers = {title: _header(rows) for title, rows in sheets.items()}
        if not any(headers.values()):
            raise _no_header(source.name)
        for title, header in headers.items():
            if header:
                yield from _named_cells(sheets[title], header, source.name)
            else:
                source.notes.pass_over(f"{source.name}, sheet {show(title)}")


def _parquet_values(source: Source) -> Iterator[_Placed]:
    from fffner.storage.tables import open_parquet  # pyarrow is slow to import

    with on_disk(source) as path, open_parquet(path, source.name) as (_, rows):
        yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _json_values(file: TextFile) -> Iterator[_Placed]:
    try:
        yield from json_values(file)
    except InputError as error:
        if "escape" not in str(error):
            raise
        raise InputError(rf"{error} In JSON, each backslash of a regex is written twice: \\d for \d.") from None


def _text_rows(file: TextFile) -> Iterator[PlacedRow]:
    """The rows of CSV or TSV. The separator is the first in the line that names the columns."""
    header = next((line for line in file.head_lines(MOST_TITLE_ROWS) if "label" in line.lower()), "")
    separator = next((mark for mark in header if mark in _SEPARATORS), ",")
    reader = csv.reader((line for _, line in file.lines(keep_ends=True)), delimiter=separator, strict=True)
    try:
        yield from ((f"line {reader.line_num}", row) for row in reader)
    except csv.Error as error:
        raise InputError(
            f"{file.name}, line {reader.line_num}: {error}. "
            'Put quotes around a cell that holds one, and write a quote inside it as "".'
        ) from None


def _header(rows: Iterator[PlacedRow]) -> list[str] | None:
    """The columns' names. This takes the rows down to the header from `rows`."""
    first_rows = ([cell.strip().lower() for cell in row] for _, row in islice(rows, MOST_TITLE_ROWS))
    return next((names for names in first_rows if "label" in names and {"pattern", "regex"} & set(names)), None)


def _no_header(name: str) -> InputError:
    return InputError(
        f"{name}: expected a table whose header has 'label' and 'pattern' or 'regex', or JSON Lines such as "
        '{"label": "DRUG", "pattern": "aspirin"}.'
    )


def _named_cells(rows: Iterator[PlacedRow], header: list[str], name: str) -> Iterator[_Placed]:
    for place, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"{name}, {place}: expected {len(header)} cells, found {len(row)}. "
                "Put quotes around a pattern or regex that holds the separator."
            )
        if any(map(str.strip, row)):
            yield place, dict(zip(header, row, strict=False))
