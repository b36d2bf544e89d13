"""Records from rows of strings under a header, whether a CSV file or a sheet holds them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from fffner.errors import InputError
from fffner.formats.options import Notes, ReadOptions, show
from fffner.formats.parsing.cells import parse_list
from fffner.formats.parsing.fields import (
    SPAN_KEYS,
    TAG_KEYS,
    TEXT_KEYS,
    TOKEN_KEYS,
    Fields,
    column_named,
    distinct_names,
    fields_of,
    json_value,
    plain_name,
)
from fffner.formats.parsing.objects import read_objects
from fffner.formats.parsing.token_rows import Columns, read_token_rows
from fffner.records import Record

_TEXT_NAMES = (*TEXT_KEYS, "tokens", "tokenizedtext", "annotationid")
# The columns for which a short row gets an empty cell. An empty cell in any other means nothing.
_FILLED_NAMES = frozenset((*TEXT_KEYS, *TOKEN_KEYS, *TAG_KEYS, *SPAN_KEYS, "data", "id", "annotationid"))
MOST_TITLE_ROWS = 30
PlacedRow = tuple[str, list[str]]


class Header(NamedTuple):
    """A table's header and its place. With `columns` each row is a token, and without, a record or a span."""

    place: str
    names: tuple[str, ...]
    columns: Columns | None = None


def names_a_text(cells: Sequence[str], text_column: str | None) -> bool:
    """Whether this row, as a header, has a column of texts."""
    if text_column is not None:
        return column_named(text_column, cells) is not None
    return any(plain_name(cell) in _TEXT_NAMES for cell in cells)


def read_rows(
    rows: Iterable[PlacedRow], header: Header, source: str, options: ReadOptions, notes: Notes
) -> Iterator[Record]:
    if header.columns is None:
        return read_objects(_objects(rows, header.names, source, options), source, options, notes)
    if header.columns.tag is None and options.annotated:
        raise InputError(
            f"{source}, {header.place}: no column of tags, such as 'tag' or 'label', in {show(header.names)}."
        )
    stripped = ((place, [cell.strip(" ") for cell in row]) for place, row in rows)
    return read_token_rows(stripped, header.columns, source, options.tag_names, notes)


def _objects(
    rows: Iterable[PlacedRow], header: Sequence[str], source: str, options: ReadOptions
) -> Iterator[tuple[str, Fields]]:
    width, names = len(header), distinct_names(header)
    named = column_named(options.text_column, names) if options.text_column is not None else None
    known = [name for name in names if plain_name(name) in _FILLED_NAMES or name == named]
    for place, row in rows:
        # In a table of one column, a blank line is an empty text.
        if not any(map(str.strip, row)) and (options.annotated or len(row) < 2 <= width):
            continue
        if any(row[width:]):
            raise InputError(
                f"{source}, {place}: expected {width} cells, found {len(row)}. "
                "Give each column a heading, and put quotes around a text that holds the separator."
            )
        cells = {name: cell for name, heading, cell in zip(names, header, row, strict=False) if heading or cell}
        fields = fields_of(cells | {name: "" for name in known if name not in cells} | _nested_meta(cells))
        fields.update({name: parse_list(cell) for name, cell in fields.items() if name not in (*TEXT_KEYS, "meta")})
        yield place, fields


def _nested_meta(cells: dict[str, str]) -> dict[str, Any]:
    """Label Studio's CSV export holds a task's `meta` as JSON in one cell."""
    if cells.get("meta", "").startswith("{"):
        with suppress(ValueError, RecursionError):
            return {"meta": json_value(json.loads(cells["meta"]))}
    return {}
