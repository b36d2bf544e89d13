"""Copies of plain text, CSV and JSON. All that lies between their texts stays as it is."""

import codecs
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice

from fffner.errors import InputError
from fffner.formats.copies.cells import Copy, Edit, Reading, check_columns, distinct, edit_cell, edit_heading, is_named
from fffner.formats.parsing.source import Source, TextFile
from fffner.formats.parsing.tables import MOST_TITLE_ROWS
from fffner.formats.readers.json_records import json_values

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SEPARATORS = ",;\t|"
_LINE = re.compile(r"[^\r\n]+")
# A telephone number or a negative number starts like a formula too, but runs nothing.
_FORMULA = re.compile(r"\s*(?:[=＝]|[-+@＋－＠](?![\d.,]+[eE][-+]?\d+$).*[^\W\d])", re.DOTALL)
_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|(?P<number>-?\d[\d.eE+-]*+)|[][{}]')


def text_copy(source: Source, kind: str) -> Copy:
    text = "".join(source.text.chunks()) if source.options.lines else source.text.whole()

    def content(edit: Edit) -> bytes:
        if source.options.lines:
            return _encoded(_LINE.sub(lambda line: edit(line[0], Reading.MODEL), text), source)
        return _encoded(edit(text, Reading.MODEL), source)

    return Copy(kind, content)


def _encoded(text: str, source: Source) -> bytes:
    """UTF-8, with a byte-order mark if the input had one. Excel needs it to read a CSV file's accents."""
    return text.encode("utf-8-sig" if source.start.startswith(_MARKS) else "utf-8", "backslashreplace")


def table_copy(source: Source, columns: Collection[str]) -> Copy:
    """The header is the first row that has one of `columns`, or else the first of all."""
    text = "".join(source.text.chunks())
    separator = _separator(text, source.suffix)
    top = [[_value(cell) for cell in row] for row in islice(_rows(text, separator), MOST_TITLE_ROWS)]
    header = next((number for number, row in enumerate(top) if any(is_named(cell, columns) for cell in row)), 0)
    check_columns(columns, top[header] if top else [], source.name)
    chosen = {index: is_named(heading, columns) for index, heading in enumerate(top[header] if columns else [])}

    def content(edit: Edit) -> bytes:
        parts: list[str] = []
        for number, row in enumerate(_rows(text, separator)):
            # In a row with too many cells, nobody knows which is in which column.
            fits = not any(map(_value, row[len(chosen) :]))
            for index, cell in enumerate(row):
                if number <= header:
                    value = edit_heading(edit, _value(cell))
                else:
                    value = edit_cell(edit, _value(cell), chosen.get(index) if fits else None)
                parts += _written(value, cell, separator), cell["end"]
        return _encoded("".join(parts), source)

    return Copy("table", content)


def _rows(text: str, separator: str) -> Iterator[list[re.Match[str]]]:
    """A quote that does not enclose its whole cell is an ordinary character."""
    mark = re.escape(separator)
    cell = rf'(?P<cell>[ ]*+"(?P<quoted>(?:[^"]++|"")*+)"[ ]*+|[^{mark}\r\n]*+)(?P<end>{mark}|\r\n?|\n|\Z)'
    row = []
    for match in re.finditer(cell, text):
        row.append(match)
        if match["end"] != separator:
            yield row
            row = []


def _separator(text: str, suffix: str) -> str:
    """The one that parts the most of the first rows into equally many cells."""

    def fit(separator: str) -> tuple[int, int]:
        widths = [len(row) for row in islice(_rows(text[: 1 << 16], separator), 100) if len(row) > 1]
        return max(((widths.count(width), width) for width in widths), default=(0, 0))

    return "\t" if suffix in (".tsv", ".tab") else max(_SEPARATORS, key=fit)


def _value(cell: re.Match[str]) -> str:
    return cell["cell"] if cell["quoted"] is None else cell["quoted"].replace('""', '"')


def _written(value: str, cell: re.Match[str], separator: str) -> str:
    value = f"'{value}" if _FORMULA.match(value) else value
    if value == _value(cell):
        return cell["cell"]
    needs_quotes = cell["quoted"] is not None or separator in value or value.startswith('"')
    return '"{}"'.format(value.replace('"', '""')) if needs_quotes else value


@dataclass
class _Level:
    """An open object or array. `is_chosen` says whether its current value lies under a key that the user named."""

    is_chosen: bool
    keys: dict[str, int] = field(default_factory=dict)


def json_copy(source: Source, columns: Collection[str]) -> Copy:
    """Keys and values at any depth. A key among `columns` stands for all that lies under it."""
    text = "".join(source.text.chunks())
    for _, value in json_values(TextFile(BytesIO(text.encode(errors="replace")), source.name, source.notes, "utf-8")):
        if isinstance(value, InputError):  # a name in a broken record might stand outside any string
            raise value
    keys = (json.loads(token["string"]) for token in _JSON_TOKEN.finditer(text) if token["colon"])
    check_columns(columns, keys if columns else (), source.name)

    def content(edit: Edit) -> bytes:
        levels = [_Level(False)]

        def replaced(token: re.Match[str]) -> str:
            if token[0] in "[{":
                levels.append(_Level(levels[-1].is_chosen))
            elif token[0] in "]}":
                levels.pop()
            else:
                old = json.loads(token["string"]) if token["string"] else token[0]
                if token["colon"]:
                    levels[-1].is_chosen = levels[-2].is_chosen or is_named(old, columns)
                    new = distinct(edit_heading(edit, old), levels[-1].keys)
                else:
                    new = edit_cell(edit, old, levels[-1].is_chosen if columns else None)
                if new != old:
                    return json.dumps(new, ensure_ascii=False) + (token["colon"] or "")
            return token[0]

        return _encoded(_JSON_TOKEN.sub(replaced, text), source)

    return Copy("json", content)
