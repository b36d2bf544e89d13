"""Records from a table that has a token in each row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from fffner.errors import InputError
from fffner.formats.cells import unguard_cell
from fffner.formats.document_ids import DocumentStart, with_document_ids
from fffner.formats.faults import show
from fffner.formats.fields import plain_name
from fffner.formats.marks import without_marks
from fffner.formats.meta import distinct_names
from fffner.formats.options import Notes
from fffner.formats.sentences import RecordBuilder
from fffner.formats.spelling import TagReader
from fffner.formats.token_columns import Columns, is_number
from fffner.records import Record

# The header that fffner writes. Only in such a file is a leading apostrophe removed as a guard against formulas.
FFFNER_HEADER = ("record", "token", "tag", "start", "end", "score")
_SAMPLE_ROWS = 2000
_DOCSTART = ["-DOCSTART-"]


def read_token_rows(
    rows: Iterable[tuple[str, list[str]]], columns: Columns, source: str, names: Sequence[str] | None, notes: Notes
) -> Iterator[Record]:
    """Read rows, each with its place. `names` explains integer tags."""
    checked = (_checked(row, columns, source) for row in rows)
    sample = list(islice(checked, _SAMPLE_ROWS))
    tokens = (row for _, row in sample if row is not _DOCSTART)
    written = (row[columns.tag] for row in tokens if columns.tag is not None and len(row) > columns.tag)
    tags = TagReader(source, names, notes, written)
    records = with_document_ids(_records(chain(sample, checked), columns, source, tags, notes))
    return records if _is_fffners(columns) else without_marks(records, notes)


def _checked(placed: tuple[str, list[str]], columns: Columns, source: str) -> tuple[str, list[str]]:
    """The row and its place. One that ends a sentence, such as a repeat of the header, becomes empty."""
    place, row = placed
    if any(row[len(columns.header) :]):
        raise InputError(
            f"{source}, {place}: expected {len(columns.header)} cells, found {len(row)} in {show(row)}. "
            "Put quotes around a token that holds the separator."
        )
    token = row[columns.token] if columns.token < len(row) else ""
    if "\n" in token.strip() or "\r" in token.strip():
        raise InputError(f"{source}, {place}: the token {show(token)} runs over several lines. Is a quote left open?")
    is_empty = not token and (columns.tag is None or not any(row[columns.tag : columns.tag + 1]))
    is_header = token == columns.header[columns.token] and _without_blank_end(row) == _without_blank_end(columns.header)
    return place, [] if is_empty or is_header else _DOCSTART if token in _DOCSTART else row


def _records(
    rows: Iterable[tuple[str, list[str]]], columns: Columns, source: str, tags: TagReader, notes: Notes
) -> Iterator[Record | DocumentStart]:
    builder, guarded, groups = RecordBuilder(source, notes), _is_fffners(columns), frozenset(columns.groups)
    levels = () if columns.tag is None else (columns.tag, *columns.nested)
    own = range(len(FFFNER_HEADER)) if guarded else (columns.token, columns.counter, *levels)
    others = {i: name for i, name in enumerate(distinct_names(columns.header)) if i not in own and columns.header[i]}
    documents = {index for index in groups if plain_name(columns.header[index]).startswith("doc")}
    ids: dict[int, str] = {}
    count = -1
    for place, row in rows:
        if not row or row is _DOCSTART:
            yield from builder.close()
            if row:
                yield DocumentStart()
            continue
        where = f"{source}, {place}"
        cells = defaultdict(str, enumerate(map(unguard_cell, row) if guarded else row))  # a row may be far shorter
        row_ids = {index: cell for index, cell in enumerate(row) if cell and index in groups}
        changed = {index: cell for index, cell in row_ids.items() if cell != ids.get(index)}
        ids |= changed
        if not (changed or builder.tokens) and row_ids.keys() - documents:
            notes.warn(f"{where}: the empty row above started a new sentence, though the id stays the same.")
        restarted = False
        if columns.counter is not None and is_number(cells[columns.counter]):
            previous, count = count, int(cells[columns.counter])
            restarted = count < previous
        if changed or restarted:
            yield from builder.close()
        # A document's id may stand only in its first row.
        yield from (DocumentStart(cell) for index, cell in changed.items() if index in documents)
        builder.add(cells[columns.token], [tags.read(cells[level], where) for level in levels] or ["O"], place)
        builder.cells.add((others[index], cell) for index, cell in cells.items() if index in others)
    yield from builder.close()


def _is_fffners(columns: Columns) -> bool:
    return tuple(map(plain_name, columns.header[: len(FFFNER_HEADER)])) == FFFNER_HEADER


def _without_blank_end(cells: Sequence[str]) -> list[str]:
    kept = list(cells)
    while kept and not kept[-1]:
        kept.pop()
    return kept
