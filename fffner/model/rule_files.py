"""Reads rules as users keep them: JSON Lines, a JSON array, or a table with the columns label, pattern and regex."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from fffner.errors import InputError
from fffner.formats import Notes, logged_notes
from fffner.formats.decode import TextFile, open_bytes
from fffner.formats.faults import show
from fffner.formats.json_stream import json_values
from fffner.model.rule_checks import checked_rule
from fffner.model.rules import Rule

MAX_RULES = 2_000_000

RuleSources = str | PathLike[str] | Iterable[str | PathLike[str] | Mapping[str, Any]]
# A rule as it was written, with its place for a message.
_Placed = tuple[str, Any]

_SEPARATORS = ",\t;|"
_MOST_TITLE_ROWS = 30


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
    with open_bytes(path) as stream:
        file = TextFile(stream, str(path), notes)
        if file.head.lstrip().startswith(("{", "[")):
            yield from _json_values(file)
        elif file.head.strip():
            yield from _named_cells(_text_rows(file), file.name)


def _json_values(file: TextFile) -> Iterator[_Placed]:
    try:
        yield from json_values(file)
    except InputError as error:
        if "escape" not in str(error):
            raise
        raise InputError(rf"{error} In JSON, each backslash of a regex is written twice: \\d for \d.") from None


def _text_rows(file: TextFile) -> Iterator[tuple[str, list[Any]]]:
    """The rows of CSV or TSV. The separator is the first in the line that names the columns."""
    header = next((line for line in file.head_lines(_MOST_TITLE_ROWS) if "label" in line.lower()), "")
    separator = next((mark for mark in header if mark in _SEPARATORS), ",")
    reader = csv.reader((line for _, line in file.lines(keep_ends=True)), delimiter=separator, strict=True)
    try:
        yield from ((f"line {reader.line_num}", row) for row in reader)
    except csv.Error as error:
        raise InputError(
            f"{file.name}, line {reader.line_num}: {error}. "
            'Put quotes around a cell that holds one, and write a quote inside it as "".'
        ) from None


def _named_cells(rows: Iterator[tuple[str, list[Any]]], name: str) -> Iterator[_Placed]:
    """Each row below the header, by its columns' names."""
    headers = ([str(cell).strip().lower() for cell in row] for _, row in islice(rows, _MOST_TITLE_ROWS))
    header = next((names for names in headers if "label" in names and {"pattern", "regex"} & set(names)), None)
    if header is None:
        raise InputError(
            f"{name}: expected a table whose header has 'label' and 'pattern' or 'regex', or JSON Lines such as "
            '{"label": "DRUG", "pattern": "aspirin"}.'
        )
    for place, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"{name}, {place}: expected {len(header)} cells, found {len(row)}. "
                "Put quotes around a pattern or regex that holds the separator."
            )
        if any(str(cell).strip() for cell in row if cell is not None):
            yield place, dict(zip(header, row, strict=False))
