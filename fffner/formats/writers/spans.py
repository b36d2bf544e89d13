"""A table with a row for each entity, and with the other columns of its record."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

from fffner.errors import OutputError
from fffner.formats.options import Notes, show
from fffner.formats.writers.tables import Columns, Row, Table, all_columns, waiting_rows, with_meta
from fffner.records import Record

# The columns of every span table.
SPAN_COLUMNS: Columns = {"record": int, "start": int, "end": int, "label": str, "text": str, "score": float}
_COLUMNS: Columns = {**SPAN_COLUMNS, "source": str, "place": str}


def span_rows(record: Record, number: int) -> list[Row]:
    """The values of `SPAN_COLUMNS` for each entity. `number` is the record's, counted from 1."""
    return [[number, entity.start, entity.end, entity.label, entity.text, entity.score] for entity in record.entities]


@contextmanager
def span_table(records: Iterable[Record], notes: Notes) -> Iterator[Table]:
    """It has the column `page` if any entity has one."""
    has_pages = False

    def groups() -> Iterator[tuple[list[Row], Mapping[str, Any]]]:
        nonlocal has_pages
        for record, rows in _with_rows(records):
            has_pages = has_pages or _has_pages(record)
            yield rows, record.meta

    with waiting_rows(groups()) as (of_meta, rows):
        yield _table(of_meta, rows, has_pages, notes)


@contextmanager
def live_span_table(records: Iterable[Record], notes: Notes) -> Iterator[Table]:
    """For a pipe that waits for each answer. The first record decides the columns."""
    remaining = iter(records)
    first = next(remaining, Record(""))
    types: Columns = dict.fromkeys(first.meta, str)

    def joined() -> Iterator[Row]:
        for record, rows in _with_rows(chain([first], remaining)):
            if late := [key for key in record.meta if key not in types]:
                raise OutputError(
                    f"{record.where}: the key {show(late[0])} comes after the table's header was written. "
                    "Name a file with -o, or give the first record every key."
                )
            yield from with_meta(rows, record.meta, types)

    yield _table(types, joined(), _has_pages(first), notes)


def _table(of_meta: Columns, rows: Iterator[Row], has_pages: bool, notes: Notes) -> Table:
    if has_pages:
        return Table("spans", all_columns(_COLUMNS | {"page": int}, of_meta, notes), rows)
    page = len(_COLUMNS)
    return Table("spans", all_columns(_COLUMNS, of_meta, notes), (row[:page] + row[page + 1 :] for row in rows))


def _has_pages(record: Record) -> bool:
    return any(entity.page is not None for entity in record.entities)


def _with_rows(records: Iterable[Record]) -> Iterator[tuple[Record, list[Row]]]:
    """Records are counted within their file, so that the number is a row's in the input table."""
    counts: Counter[str] = Counter()
    for record in records:
        counts[record.source] += 1
        rows = zip(span_rows(record, counts[record.source]), record.entities, strict=True)
        yield record, [[*row, record.source, record.place, entity.page] for row, entity in rows]
