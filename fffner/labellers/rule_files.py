"""Reads and checks rules as users keep them: JSON Lines, a JSON array, or a table."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import regex

from fffner.config.labels import is_type_name
from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions, logged_notes
from fffner.formats.options import Faults, show
from fffner.formats.parsing.fields import without_surrogates
from fffner.formats.parsing.source import Source, TextFile, on_disk, open_bytes, open_source
from fffner.formats.parsing.tables import MOST_TITLE_ROWS, PlacedRow
from fffner.formats.readers import parquet, xlsx
from fffner.formats.readers.json_records import json_values
from fffner.labellers.rules import Rule

MAX_PHRASE_CHARACTERS = 1000
MAX_REGEX_CHARACTERS = 100_000
# Compiling writes out each counted repeat, so (a{1000}){1000} takes the memory of a million characters.
MAX_REGEX_EXPANSION = 200_000

# An escape, a class of characters, a counted repeat with its least count, or any other character.
_REGEX_PART = re.compile(r"\\[pPN]\{[^{}]*\}|\\.|\[\^?\]?(?:\\.|[^\[\]\\])*\]|\{\s*(\d++)[\d,\s]*\}|.", re.DOTALL)
_EXAMPLE = '{"label": "DRUG", "pattern": "aspirin"}'

MAX_RULES = 2_000_000

RuleSources = str | PathLike[str] | Iterable[str | PathLike[str] | Mapping[str, Any]]
# A rule as it was written, with its place for a message.
_Placed = tuple[str, Any]

_SEPARATORS = ",\t;|"
# The headings of a term list, in order of preference.
_OTHER_NAMES = {
    "label": ("type", "tag", "entity_type", "category", "class"),
    "pattern": ("term", "phrase", "word", "token", "name", "text", "entity"),
}


def checked_rule(value: object, where: str) -> Rule:
    """`value` is a JSON object or a table's row. Other keys, such as spaCy's `id`, are ignored."""
    if isinstance(value, InputError):  # a line that could not be parsed
        raise value
    if not isinstance(value, Mapping):
        raise InputError(f"{where}: expected a rule such as {_EXAMPLE}, found {show(value)}.")
    fields = {str(key).strip().lower(): cell for key, cell in value.items() if not _is_empty(cell)}
    label = _text(fields.get("label"))
    if label is None or not is_type_name(label := label.strip()):
        raise InputError(f"{where}: a rule needs a 'label', the name of its type; found {show(fields.get('label'))}.")
    if ("pattern" in fields) == ("regex" in fields):
        found = "both" if "regex" in fields else "neither"
        raise InputError(f"{where}: a rule needs a 'pattern', which is a phrase, or a 'regex'. This one has {found}.")
    if "regex" in fields:
        return Rule(label, "regex", _expression(fields["regex"], where))
    rule = _phrase(label, fields["pattern"], where)
    if len(rule.text) > MAX_PHRASE_CHARACTERS:
        raise InputError(f"{where}: the phrase is over the limit of {MAX_PHRASE_CHARACTERS:,} characters.")
    return rule


def _is_empty(cell: object) -> bool:
    """Also true of NaN, which is how pandas writes an empty cell."""
    return cell is None or (isinstance(cell, str) and not cell.strip()) or (isinstance(cell, float) and cell != cell)


def _text(cell: object) -> str | None:
    """JSON and data frames may hold a term such as 747 as a number."""
    is_text = isinstance(cell, str | int | float) and not isinstance(cell, bool)
    return without_surrogates(str(cell)) if is_text else None


def _phrase(label: str, pattern: Any, where: str) -> Rule:
    if isinstance(pattern, str) and pattern.startswith("[{"):  # a token pattern in a table's cell
        with suppress(ValueError, RecursionError):
            pattern = json.loads(pattern)
    if (phrase := _text(pattern)) is not None and not phrase.startswith("[{"):
        return Rule(label, "phrase", " ".join(phrase.split()))
    if isinstance(pattern, list) and all(isinstance(token, Mapping) and len(token) == 1 for token in pattern):
        keys = {str(key).upper() for token in pattern for key in token}
        words = [word for token in pattern for word in token.values()]
        is_plain = bool(words) and all(isinstance(word, str) and word.strip() for word in words)
        if is_plain and (keys == {"LOWER"} or keys <= {"ORTH", "TEXT"}):
            text = without_surrogates(" ".join(" ".join(words).split()))
            return Rule(label, "caseless" if "LOWER" in keys else "phrase", text)
    raise InputError(
        f"{where}: the pattern {show(pattern)} is not a phrase. Of spaCy's token patterns, fffner takes plain words "
        "that are all under LOWER, or all under ORTH or TEXT. Write any other as a 'regex'."
    )


def _expression(value: object, where: str) -> str:
    if (text := _text(value)) is None:
        raise InputError(f"{where}: a regex is a string, found {show(value)}.")
    if "\b" in text:
        raise InputError(rf"{where}: the regex {show(text)} holds a backspace. In JSON, write a word boundary as \\b.")
    if len(text) > MAX_REGEX_CHARACTERS or _expansion(text) > MAX_REGEX_EXPANSION:
        raise InputError(
            f"{where}: the regex {show(text)} is over the limit of {MAX_REGEX_CHARACTERS:,} characters, or of "
            f"{MAX_REGEX_EXPANSION:,} with its counted repeats written out. List terms as patterns, one a rule."
        )
    try:
        regex.compile(text)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{where}: the regex {show(text)} is not valid: {error}.") from None
    return text


def _expansion(expression: str) -> int:
    """About how many parts the expression has once its counted repeats are written out."""
    open_groups, last = [0], 0
    for part in _REGEX_PART.finditer(expression):
        if part[1]:
            repeated = last * max(1, int(part[1][:12]))
            open_groups[-1] += repeated - last
            last = repeated
        elif part[0] == "(":
            open_groups.append(0)
        elif not part[0].isspace():
            last = open_groups.pop() if part[0] == ")" and len(open_groups) > 1 else 1
            open_groups[-1] += last
        if last > MAX_REGEX_EXPANSION:
            return last
    return sum(open_groups)


def read_rules(sources: RuleSources) -> list[Rule]:
    """The rules of a file, or of a list of files and dicts, in order. A repeat of a phrase or expression is left out.

    Raises:
        InputError: A file cannot be read, or a rule is not valid. The message names the file and the place.
    """
    if isinstance(sources, str | PathLike | Mapping) or not isinstance(sources, Iterable):
        sources = [sources]
    rules: dict[tuple[str, str], Rule] = {}
    faults = Faults()
    with logged_notes() as notes:
        for count, (where, value) in enumerate(_placed_values(sources, notes, faults), 1):
            if count > MAX_RULES:
                raise InputError(f"{where}: that is over the limit of {MAX_RULES:,} rules.")
            try:
                rule = checked_rule(value, where)
            except InputError as error:
                faults.add_record(str(error))
                continue
            if (first := rules.setdefault((rule.kind, rule.text), rule)).label != rule.label:
                notes.warn(f"{where}: {show(rule.text)} stays {first.label}, as in an earlier rule, not {rule.label}.")
        if faults.count:
            raise InputError(str(faults.error()))  # a plain error, since bad rules are never skipped
    return list(rules.values())


def _placed_values(sources: Iterable[Any], notes: Notes, faults: Faults) -> Iterator[_Placed]:
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | PathLike):
            yield f"Rule {number}", source
            continue
        with faults.collecting():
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
    def with_advice(error: InputError) -> InputError:
        advice = r"In JSON, each backslash of a regex is written twice: \\d for \d."
        return InputError(f"{error} {advice}") if "escape" in str(error) else error

    try:
        for place, value in json_values(file):
            yield place, with_advice(value) if isinstance(value, InputError) else value
    except InputError as error:
        raise with_advice(error) from None


def _text_rows(file: TextFile) -> Iterator[PlacedRow]:
    """The rows of CSV or TSV. The separator is that of the line that names the columns."""
    splits = (
        (mark, line.replace('"', "").split(mark)) for line in file.head_lines(MOST_TITLE_ROWS) for mark in _SEPARATORS
    )
    separator = next((mark for mark, cells in splits if _column_names(cells)), ",")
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
    return next(filter(None, (_column_names(row) for _, row in islice(rows, MOST_TITLE_ROWS))), None)


def _column_names(row: list[str]) -> list[str] | None:
    """The names of a rule's fields, if this row is a header."""
    names = [cell.strip().lower() for cell in row]
    for name, others in _OTHER_NAMES.items():
        is_missing = name not in names and (name == "label" or "regex" not in names)
        if is_missing and (other := next((other for other in others if other in names), None)):
            names[names.index(other)] = name
    return names if "label" in names and {"pattern", "regex"} & set(names) else None


def _no_header(name: str) -> InputError:
    return InputError(
        f"{name}: expected a table whose header has 'label' and 'pattern' or 'regex', or JSON Lines such as "
        '{"label": "DRUG", "pattern": "aspirin"}.'
    )


def _named_cells(rows: Iterator[PlacedRow], header: list[str], name: str) -> Iterator[_Placed]:
    for place, row in rows:
        if any(row[len(header) :]):
            advice = "Put quotes around a pattern or regex that holds the separator."
            yield place, InputError(f"{name}, {place}: expected {len(header)} cells, found {len(row)}. {advice}")
        elif any(map(str.strip, row)):
            yield place, dict(zip(header, row, strict=False))
