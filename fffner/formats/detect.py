"""Tells a text file's format from its content. The extension sets how much evidence is needed, and breaks ties."""

import json
import re
from collections.abc import Iterator
from io import BufferedIOBase

from fffner.errors import InputError
from fffner.formats import conll, delimited
from fffner.formats.decode import TextFile
from fffner.formats.faults import UnrelatedError, show
from fffner.formats.fields import TEXT_KEYS, TOKEN_KEYS, plain_name
from fffner.formats.json_stream import json_values
from fffner.formats.objects import read_objects
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.shapes import starts_with_record
from fffner.records import Record

_JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".tab")
_COLUMNS = (".conll", ".conll03", ".conll2003", ".iob", ".iob2", ".bio", ".bioes", ".bilou", ".bmes")
# A file with such a name is meant to hold records.
RECORD_SUFFIXES = (*_JSON, *_TABLES, *_COLUMNS)
_PROSE = (".txt", ".text", ".md")
_OPENS_OBJECT = re.compile(r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_KEY = re.compile(r'"([^"\n]{1,40})"\s*:')
_OPENS_PAIR = re.compile(r'(?:\[\s*){1,2}"(?:[^"\\\n]|\\.)*+(?:"\s*,\s*(?:\{\s*"|\[\s*[\[\]])|\\?\Z)')
_RECORD_KEYS = frozenset((*TEXT_KEYS, *TOKEN_KEYS, "data", "annotations", "annotationid"))


def read_content(
    stream: BufferedIOBase, start: bytes, name: str, suffix: str, options: ReadOptions, notes: Notes, *, named: bool
) -> Iterator[Record]:
    """Read text in whichever format it has; `start` was already taken from `stream`.

    `named` is False for a file that was only found in a folder.
    """
    try:
        file = TextFile(stream, name, notes, start)
    except InputError as error:
        meant = suffix in (*_JSON, *_COLUMNS) or (suffix in (*_TABLES, *_PROSE) and type(error) is InputError)
        raise (InputError if meant else UnrelatedError)(str(error)) from None
    if options.as_text:
        return _plain_text(file, options)
    structured = suffix in RECORD_SUFFIXES
    strict = not (options.annotated or structured)
    head = file.head.lstrip()
    if _holds_json_records(head, strict=strict, whole=file.fits_in_head):
        return read_objects(json_values(file), file.name, options, notes)
    if options.text_column is not None and (suffix in _JSON or head.startswith(("{", "[{", "[\n", "[\r"))):
        return _other_json(file, options, notes, named=named)
    if not strict and "\n" not in head.rstrip() and "\r" in head.rstrip() and suffix not in _JSON:
        raise (InputError if structured else UnrelatedError)(
            f"{file.name}, line 1: its lines end in a carriage return alone. Save it with LF or CRLF line ends."
        )
    if table := delimited.find_token_table(file, options.text_column, strict=strict or not (structured or named)):
        return delimited.read_table(file, table, options, notes)
    if options.text_column is not None and (named or suffix in _TABLES):
        return delimited.read_table(file, delimited.find_named_column(file, options.text_column), options, notes)
    integers = bool(options.tag_names) or suffix in _COLUMNS or (named and options.annotated)
    if suffix in _TABLES and (table := delimited.find_text_table(file, strict=False)):
        return delimited.read_table(file, table, options, notes)
    if layout := conll.find_layout(file, strict=strict, integers=integers):
        return conll.read_conll(file, layout, options, notes)
    if suffix in _JSON or (options.annotated and named and head.startswith(("{", "[{", "[[", "[]", "[\n", "[\r"))):
        return _other_json(file, options, notes, named=named or suffix != ".json")
    if not strict and (table := delimited.find_headless_table(file)):
        return delimited.read_table(file, table, options, notes)
    if suffix not in _PROSE and (table := delimited.find_text_table(file, strict=True)):
        return delimited.read_table(file, table, options, notes)
    if suffix in _COLUMNS:
        return conll.read_conll(file, conll.tagless_layout(file, options), options, notes)
    if suffix in _TABLES and head:
        raise UnrelatedError(
            f"{file.name}, line 1: found no header with the columns 'token' and 'tag', or 'text', "
            f"between commas, semicolons, tabs or bars. The file starts with {show(head.splitlines()[0])}."
        )
    if not (named or suffix in _PROSE):
        raise UnrelatedError(f"{file.name} is not a text file by its name.")
    return _plain_text(file, options)


def _holds_json_records(head: str, *, strict: bool, whole: bool) -> bool:
    """Whether this starts like JSON records, whole or broken. Prose that opens with some JSON does not count."""
    if _OPENS_OBJECT.match(head):
        if not _has_record_keys(head):
            return False
    elif not _OPENS_PAIR.match(head):
        return False
    if not strict:
        return True
    try:
        value, end = json.JSONDecoder().raw_decode(head)
    except json.JSONDecodeError as error:
        runs_on = not whole and (error.msg.startswith("Unterminated") or error.pos > len(head) - 12)
        return runs_on or head.partition("\n")[0].rstrip().endswith(("{", "[", "}", "]"))
    except (ValueError, RecursionError):
        return True
    rest = head[end:].lstrip()
    return starts_with_record(value) and (not rest or rest[0] == head[0])


def _has_record_keys(head: str) -> bool:
    return not _RECORD_KEYS.isdisjoint(map(plain_name, _KEY.findall(head)))


def _other_json(file: TextFile, options: ReadOptions, notes: Notes, *, named: bool) -> Iterator[Record]:
    """JSON that shows none of the usual keys. In a folder, a fault before its first record marks it as unrelated."""
    records = read_objects(json_values(file), file.name, options, notes)
    try:
        first = next(records, None)
    except InputError as error:
        if named or _has_record_keys(file.head):
            raise
        raise UnrelatedError(str(error)) from None
    if first is not None:
        yield first
        yield from records


def _plain_text(file: TextFile, options: ReadOptions) -> Iterator[Record]:
    if options.annotated:
        if not file.head.strip():
            raise UnrelatedError(f"{file.name} is empty: it holds no annotations.")
        raise UnrelatedError(
            f"{file.name} holds no annotations: from line 1 on it reads as plain text. Expected a token and its tag "
            "on each line, JSON records, a table with a header, or a brat .ann file beside it."
        )
    if options.lines:
        for number, line in file.lines():
            yield Record(line, source=file.name, place=f"line {number}")
    else:
        yield Record(file.whole(), source=file.name, place="line 1")
