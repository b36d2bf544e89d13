"""Tables with one token in each row."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from fffner.errors import InputError
from fffner.formats.options import Notes, show
from fffner.formats.parsing.cells import unguard_cell
from fffner.formats.parsing.document_ids import DocumentStart, with_document_ids
from fffner.formats.parsing.fields import TAG_KEYS, TEXT_KEYS, column_named, distinct_names, plain_name
from fffner.formats.parsing.span_rows import has_offset_columns
from fffner.formats.parsing.tags import TagReader, evident_tags, share_of_tags
from fffner.formats.parsing.tokens import RecordBuilder, find_tag_columns, holds_chunks, nested_columns, without_marks
from fffner.records import Record

_TOKEN_NAMES = ("token", "word", "tokens", "words", "form", "tokentext", "wordform")
_TAG_NAME = re.compile(r"(?!pos|upos|xpos|chunk).*(?:ner|tag|label|bio|iob|entity|class|type|annotation)")
_NESTED_NAME = re.compile(r"nest|inner|embed|[2-9]$")
_GROUP_NAME = re.compile(r"(?:sent|sentence|doc|document|record)(?:id|ids|idx|index|no|nr|num|number)?")

# The header that fffner writes. Only in such a file is a leading apostrophe removed as a guard against formulas.
FFFNER_HEADER = ("record", "token", "tag", "start", "end", "score")
_SAMPLE_ROWS = 2000
_DOCSTART = ["-DOCSTART-"]


@dataclass(frozen=True)
class Columns:
    """Where a table has its tokens and tags. A change in one of `groups`, or a fall in `counter`, starts a record.

    `nested` has the columns of entities inside those of `tag`.
    """

    header: tuple[str, ...]
    token: int
    tag: int | None
    groups: tuple[int, ...] = ()
    counter: int | None = None
    nested: tuple[int, ...] = ()


def token_column(header: Sequence[str], text_column: str | None) -> int | None:
    """The column whose name says that it may hold tokens."""
    if text_column is not None:
        return None if (found := column_named(text_column, header)) is None else header.index(found)
    names = [plain_name(cell) for cell in header]
    return next((names.index(name) for name in (*_TOKEN_NAMES, "text") if name in names), None)


def named_columns(
    header: Sequence[str], sample: Sequence[Sequence[str]], *, strict: bool, text_column: str | None = None
) -> Columns | None:
    """The columns of a table with this header, or None if it has not a token in each row.

    `strict` asks that the rows show evident tags, as well as the header naming them.
    """
    token = token_column(header, text_column)
    if token is None:
        return None
    names = [plain_name(cell) for cell in header]
    columns = _transposed(sample, len(names))
    if not _holds_tokens(columns[token]):
        return None
    candidates = [names.index(name) for name in TAG_KEYS if name in names]
    candidates += [index for index, name in enumerate(names) if _TAG_NAME.match(name) and index != token]
    showing = [index for index in candidates if share_of_tags(columns[index]) >= 0.2]
    tag = next(iter([index for index in showing if not holds_chunks(columns[index])] or showing or candidates), None)
    is_span_table = has_offset_columns(names) and any(name in TEXT_KEYS for name in names)
    if not showing and (strict or is_span_table or names[token] not in _TOKEN_NAMES):
        return None
    inner = (i for i, name in enumerate(names) if i != tag and _NESTED_NAME.search(name))
    nested = () if tag is None else nested_columns(columns, tag, (i for i in inner if share_of_tags(columns[i]) > 0.8))
    others = [index for index in range(len(names)) if index not in (token, tag)]
    groups = [index for index in others if _GROUP_NAME.fullmatch(names[index])]
    ids = [index for index in others if re.search(r"(?:id|idx|no|nr|index)$", names[index])]
    if not groups:
        groups = [index for index in ids or others[:1] if index < token and _is_grouping(columns[index])]
    counters = [index for index in ids if not groups and all(is_number(cell) for cell in columns[index])]
    if tag is None and not groups:
        return None
    return Columns(tuple(header), token, tag, tuple(groups), counters[-1] if counters else None, nested)


def unnamed_columns(sample: Sequence[Sequence[str]]) -> Columns | None:
    """The columns of a table with no header: perhaps a sentence id, then the token, and tags after it."""
    width = max((index + 1 for row in sample[:1] for index, cell in enumerate(row) if cell), default=0)
    columns = _transposed(sample, width)
    found = find_tag_columns(columns, width - 1) if width > 1 else None
    if found is None or found.outer == 0:
        return None
    tags, blank = columns[found.outer], ("",) * width
    if tags[0] not in evident_tags(tags) or share_of_tags(tags) < 0.8:
        return None
    if found.outer > 1 and _is_grouping(columns[0]):
        return Columns(blank, 1, found.outer, groups=(0,), nested=found.nested)
    if found.outer > 1 and all(map(is_number, columns[0])):
        return Columns(blank, 1, found.outer, counter=0, nested=found.nested)
    return Columns(blank, 0, found.outer, nested=found.nested)


def is_number(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 16


def _holds_tokens(cells: Sequence[str]) -> bool:
    """Whether these are single tokens, and not texts or lists."""
    if cells and re.match(r"""\[['"].""", cells[0]):
        return False
    return sum(" " in cell or (cell[:1] == "[" and len(cell) > 8) for cell in cells) * 2 <= len(cells)


def _transposed(rows: Sequence[Sequence[str]], width: int) -> list[tuple[str, ...]]:
    filled = [[*row[:width], *[""] * (width - len(row))] for row in rows if any(row)]
    return list(zip(*filled, strict=True)) or [()] * width


def _is_grouping(cells: Sequence[str]) -> bool:
    """Whether these look like sentence ids: they hold a digit, and mostly repeat, or repeat and never fall."""
    repeats = sum(later in ("", earlier) for earlier, later in pairwise(cells))
    only_rise = all(map(is_number, cells)) and all(int(earlier) <= int(later) for earlier, later in pairwise(cells))
    return bool(repeats) and any(map(str.isdigit, cells[0])) and (repeats * 2 >= len(cells) or only_rise)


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
