"""Reads rows of strings under a header, from CSV, a sheet or Parquet. A row is a token, a span or a record."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise, zip_longest
from typing import Any, NamedTuple

from fffner.errors import InputError
from fffner.formats.options import Context, FileError, show
from fffner.formats.parsing.fields import (
    SPAN_KEYS,
    TAG_KEYS,
    TEXT_KEYS,
    TOKEN_KEYS,
    Fields,
    column_named,
    fields_of,
    json_value,
    plain_name,
)
from fffner.formats.parsing.literals import cell_value
from fffner.formats.parsing.objects import records_from_objects
from fffner.formats.parsing.shapes import has_offset_columns
from fffner.formats.parsing.tags import (
    STOPS,
    TagReader,
    evident_tags,
    find_tag_columns,
    holds_chunks,
    is_heading,
    nested_columns,
    outside_tag,
    refuse_term_list,
    share_of_tags,
    with_standard_outside,
)
from fffner.formats.parsing.tokens import DocumentStart, RecordBuilder, same_id, with_document_ids, without_marks
from fffner.records import Record

PlacedRow = tuple[str, list[str]]

MOST_TITLE_ROWS = 30
# The header that fffner writes. Only in such a file is a leading apostrophe removed as a guard against formulas.
FFFNER_HEADER = ("record", "token", "tag", "start", "end", "score")
_SAMPLE_ROWS = 2000
_DOCSTART = ["-DOCSTART-"]

_TOKEN_NAMES = ("token", "word", "tokens", "words", "form", "tokentext", "wordform")
_TAG_NAME = re.compile(r"(?!pos|upos|xpos|chunk).*(?:ner|tag|label|bio|iob|entity|class|type|annotation)")
_NESTED_NAME = re.compile(r"nest|inner|outer|embed|level|layer|[1-9]$")
_GROUP_NAME = re.compile(r"(?:sent|sentence|doc|document|record)(?:id|ids|idx|index|no|nr|num|number)?")
_TEXT_NAMES = (*TEXT_KEYS, "tokens", "tokenizedtext", "annotationid")
# The columns for which a short row gets an empty cell. An empty cell in any other means nothing.
_FILLED_NAMES = frozenset((*TEXT_KEYS, *TOKEN_KEYS, *TAG_KEYS, *SPAN_KEYS, "data", "id", "annotationid"))
# An id such as 7, s7 or "Sentence: 7".
_SENTENCE_ID = re.compile(r"(?i)(?:(?:sent|doc)[a-z]*+\W*+)?[^\s\d]*+\d\S*+")

# A formula that already has apostrophes gets one more, so that `unguard_cell` can always remove exactly one.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


class BadRow(list[str]):
    """A row that cannot be read, with a guess at its cells, which tells the record that it belongs to.

    Attributes:
        swallows_rows: It runs over several lines, so the row after it may not be the first of its sentence.
    """

    def __init__(self, cells: Iterable[str], fault: str, *, swallows_rows: bool = False) -> None:
        super().__init__(cells)
        self.fault, self.swallows_rows = fault, swallows_rows


class TokenColumns(NamedTuple):
    """The layout of a table with a token in each row.

    Attributes:
        groups: The columns of sentence and document ids. A new value in one of them starts a record.
        counter: The column that numbers the tokens. A lower number starts a record.
        nested: The columns that tag entities inside those of `tag`.
    """

    header: tuple[str, ...]
    token: int
    tag: int | None
    groups: tuple[int, ...] = ()
    counter: int | None = None
    nested: tuple[int, ...] = ()


def names_a_text(cells: Sequence[str], text_column: str | None) -> bool:
    """Whether this row, as a header, has a column of texts."""
    if text_column is not None:
        return column_named(text_column, cells) is not None
    return any(plain_name(cell) in _TEXT_NAMES for cell in cells)


def token_column(header: Sequence[str], text_column: str | None) -> int | None:
    """The column whose name says that it may hold tokens."""
    if text_column is not None:
        return None if (found := column_named(text_column, header)) is None else header.index(found)
    names = [plain_name(cell) for cell in header]
    return next((names.index(name) for name in (*_TOKEN_NAMES, "text") if name in names), None)


def named_columns(
    header: Sequence[str], sample: Sequence[Sequence[str]], *, strict: bool, text_column: str | None = None
) -> TokenColumns | None:
    """The columns of a table with this header, or None if its rows are not tokens.

    With `strict`, a header that names a tag column is not enough: the rows must hold tags too.
    """
    token = token_column(header, text_column)
    if token is None:
        return None
    names = [plain_name(cell) for cell in header]
    columns = with_standard_outside(_transposed(sample, len(names)), token)
    if not _holds_tokens(columns[token]):
        return None
    candidates = [index for index in _tag_candidates(names) if index != token or names[index] in TAG_KEYS]
    showing = [index for index in candidates if share_of_tags(columns[index]) >= 0.2]
    tag = next(iter([index for index in showing if not holds_chunks(columns[index])] or showing or candidates), None)
    is_span_table = has_offset_columns(names) and any(name in TEXT_KEYS for name in names)
    if not showing and (strict or is_span_table or names[token] not in _TOKEN_NAMES):
        return None
    is_level = tag is not None and _NESTED_NAME.search(names[tag])
    inner = (
        i for i, name in enumerate(names) if i != tag and (_NESTED_NAME.search(name) or (is_level and i in showing))
    )
    nested = () if tag is None else nested_columns(columns, tag, (i for i in inner if share_of_tags(columns[i]) > 0.8))
    others = [index for index in range(len(names)) if index not in (token, tag)]
    groups = [index for index in others if _GROUP_NAME.fullmatch(names[index])]
    ids = [index for index in others if re.search(r"(?:id|idx|no|nr|index)$", names[index])]
    if not groups:
        groups = [index for index in ids or others[:1] if index < token and _is_grouping(columns[index])]
    counters = [index for index in ids if not groups and all(_is_number(cell) for cell in columns[index])]
    if tag is None and not groups:
        return None
    return TokenColumns(tuple(header), token, tag, tuple(groups), counters[-1] if counters else None, nested)


def unnamed_columns(sample: Sequence[Sequence[str]]) -> TokenColumns | None:
    """The columns of a table whose header is missing or unknown: perhaps a sentence id, then the token, then tags."""
    rows = [row for row in sample if row != sample[0]]  # files that were joined repeat their header
    below = _headless_columns(rows)
    if below and below.tag is not None:
        heading, *tags = _transposed([sample[0], *rows], below.tag + 1)[-1]
        if is_heading(heading, tags) and ("O" in tags or outside_tag(tags)):
            return below._replace(header=tuple(sample[0]))
    return _headless_columns(sample)


def _headless_columns(sample: Sequence[Sequence[str]]) -> TokenColumns | None:
    width = max((index + 1 for row in sample[:1] for index, cell in enumerate(row) if cell), default=0)
    if width < 2:
        return None
    columns = with_standard_outside(_transposed(sample, width))
    found = find_tag_columns(columns, width - 1)
    if found is None or found.outer == 0:
        return None
    tags, blank = columns[found.outer], ("",) * width
    has_bare_types = tags.count("O") * 2 >= len(tags) and any(cell in STOPS for cell in chain(*columns[:2]))
    if not has_bare_types and (tags[0] not in evident_tags(tags) or share_of_tags(tags) < 0.8):
        return None
    if found.outer > 1 and _is_grouping(columns[0]):
        return TokenColumns(blank, 1, found.outer, groups=(0,), nested=found.nested)
    if found.outer > 1 and all(map(_is_number, columns[0])):
        return TokenColumns(blank, 1, found.outer, counter=0, nested=found.nested)
    return TokenColumns(blank, 0, found.outer, nested=found.nested)


def check_for_lost_tokens(header: Sequence[str], sample: Sequence[Sequence[str]], place: str, context: Context) -> None:
    """Refuse a table of tokens that lacks its token column, since its sentence ids would be read as texts."""
    names = [plain_name(cell) for cell in header]
    text = next((name for name in TEXT_KEYS if name in names), "")
    is_other_table = has_offset_columns(names) or token_column(header, None) is not None
    if is_other_table or context.options.text_column is not None or not _GROUP_NAME.fullmatch(text):
        return
    columns = _transposed(sample, len(names))
    ids, tags = columns[names.index(text)], [columns[index] for index in _tag_candidates(names)]
    are_ids = any(ids) and all(_SENTENCE_ID.fullmatch(cell) for cell in ids if cell)
    if are_ids and tags and (_is_grouping(ids) or any(share_of_tags(column) >= 0.2 for column in tags)):
        raise InputError(
            f"{context.where(place)}: no column of tokens, such as 'token' or 'word', in {show(tuple(header))}. "
            f"The column {show(header[names.index(text)])} holds ids, not texts. "
            "Add the tokens, or name their column with --text-column."
        )


def check_for_terms(sample: Sequence[Sequence[str]], context: Context) -> None:
    """Refuse two columns of short phrases and their types, with a header or without one."""
    rows = [row for row in sample if any(row)]
    if context.options.annotated and all(len(row) == 2 for row in rows):
        terms, types = sorted(_transposed(rows, 2), key=lambda column: -len(set(column)))
        if sum(term.count(" ") for term in terms) <= 2 * len(terms) and all(name.count(" ") < 3 for name in types):
            refuse_term_list(list(zip(terms, types, strict=True)), 1, context.name)


def _tag_candidates(names: list[str]) -> list[int]:
    """The columns whose names suggest tags, likeliest first."""
    usual = [names.index(name) for name in TAG_KEYS if name in names]
    return usual + [index for index, name in enumerate(names) if _TAG_NAME.match(name)]


def _transposed(rows: Sequence[Sequence[str]], width: int) -> list[tuple[str, ...]]:
    filled = [[*row[:width], *[""] * (width - len(row))] for row in rows if any(row)]
    return list(zip(*filled, strict=True)) or [()] * width


def _holds_tokens(cells: Sequence[str]) -> bool:
    """Whether these are single tokens, and not texts or lists."""
    if cells and re.match(r"""\[['"].""", cells[0]):
        return False
    return sum(" " in cell or (cell[:1] == "[" and len(cell) > 8) for cell in cells) * 2 <= len(cells)


def _is_grouping(cells: Sequence[str]) -> bool:
    """Whether these look like sentence ids: they hold a digit, and mostly repeat, or repeat and never fall."""
    repeats = sum(not later or same_id(earlier, later) for earlier, later in pairwise(cells))
    only_rise = all(map(_is_number, cells)) and all(int(earlier) <= int(later) for earlier, later in pairwise(cells))
    return bool(repeats) and any(map(str.isdigit, cells[0])) and (repeats * 2 >= len(cells) or only_rise)


def _is_number(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 16


def read_token_rows(
    rows: Iterable[PlacedRow], columns: TokenColumns, context: Context, tag_names: Sequence[str] | None = None
) -> Iterator[Record]:
    """Read a table with a token in each row. `tag_names` are the file's own names for integer tags."""
    checked = ((place, _checked(row, columns, context.where(place))) for place, row in rows)
    sample = list(islice(checked, _SAMPLE_ROWS))
    good = [row for _, row in sample if row is not _DOCSTART and not isinstance(row, BadRow)]
    cells = _transposed(good, len(columns.header))
    if len(cells[columns.token]) > 1 and not any(map(str.strip, cells[columns.token])):
        raise FileError(
            f"{context.where(sample[0][0])}: the column of tokens is empty. "
            "Fill it, or name the column that holds the tokens with --text-column."
        )
    if columns.tag is not None and context.options.annotated and not columns.groups and not _is_fffners(columns):
        refuse_term_list(good, columns.tag, context.name)
    tags = TagReader(context, () if columns.tag is None else cells[columns.tag], tag_names, cells[columns.token])
    records = with_document_ids(_sentences(chain(sample, checked), columns, tags, context))
    return records if _is_fffners(columns) else without_marks(records, context.notes)


def _checked(row: list[str], columns: TokenColumns, where: str) -> list[str]:
    """Check a row. A row that ends a sentence, such as a repeat of the header, becomes empty."""
    header = columns.header
    if isinstance(row, BadRow):
        return row
    if any(row[len(header) :]):
        return BadRow(
            [*row[: columns.token], *row[columns.token + len(row) - len(header) :]],
            f"{where}: expected {len(header)} cells, found {len(row)} in {show(row)}. "
            "Put quotes around a token that holds the separator.",
        )
    token = row[columns.token] if columns.token < len(row) else ""
    if "\n" in token.strip() or "\r" in token.strip():
        fault = f"{where}: the token {show(token)} runs over several lines. Is a quote left open?"
        return BadRow(row, fault, swallows_rows=True)
    is_empty = not token and (columns.tag is None or not any(row[columns.tag : columns.tag + 1]))
    is_header = token == header[columns.token] and all(a == b for a, b in zip_longest(row, header, fillvalue=""))
    return [] if is_empty or is_header else _DOCSTART if token in _DOCSTART else row


def _sentences(
    rows: Iterable[PlacedRow], columns: TokenColumns, tags: TagReader, context: Context
) -> Iterator[Record | DocumentStart]:
    builder, guarded, groups = RecordBuilder(context), _is_fffners(columns), frozenset(columns.groups)
    levels = () if columns.tag is None else (columns.tag, *columns.nested)
    own = range(len(FFFNER_HEADER)) if guarded else (columns.token, columns.counter, *levels)
    others = {i: name for i, name in enumerate(_distinct_names(columns.header)) if i not in own and columns.header[i]}
    documents = {index for index in groups if plain_name(columns.header[index]).startswith("doc")}
    ids: dict[int, str] = {}
    count, after_gap = -1, False
    for place, row in rows:
        if not row or row is _DOCSTART:
            yield from builder.close()
            if row:
                yield DocumentStart()
            continue
        where = context.where(place)
        cells = defaultdict(str, enumerate(map(unguard_cell, row) if guarded else row))  # a row may be far shorter
        row_ids = {index: cell for index, cell in enumerate(row) if cell and index in groups}
        changed = {index: cell for index, cell in row_ids.items() if not same_id(cell, ids.get(index, ""))}
        ids |= changed
        cells |= {index: ids[index] for index, cell in row_ids.items() if cell != ids[index]}  # one spelling for `meta`
        if not (changed or builder.tokens) and row_ids.keys() - documents:
            context.notes.warn(f"{where}: the empty row above started a new sentence, though the id stays the same.")
        previous = count
        if columns.counter is not None and _is_number(cells[columns.counter]):
            count = int(cells[columns.counter])
        if (changed or count < previous) and not after_gap:
            yield from builder.close()
        after_gap = isinstance(row, BadRow) and row.swallows_rows
        # A document's id may stand only in its first row.
        yield from (DocumentStart(cell) for index, cell in changed.items() if index in documents)
        try:
            if isinstance(row, BadRow):
                raise InputError(row.fault)
            builder.add(cells[columns.token], [tags.read(cells[level], where) for level in levels] or ["O"], place)
        except InputError as error:
            builder.add_fault(error, place)
        builder.cells.add((others[index], cell) for index, cell in cells.items() if index in others)
    yield from builder.close()


def _is_fffners(columns: TokenColumns) -> bool:
    return tuple(map(plain_name, columns.header[: len(FFFNER_HEADER)])) == FFFNER_HEADER


def read_rows(
    rows: Iterable[PlacedRow], header: Sequence[str], columns: TokenColumns | None, place: str, context: Context
) -> Iterator[Record]:
    """Read the rows below the header at `place`. With `columns` each is a token, and without, a record or a span."""
    if columns is None:
        sample = list(islice(rest := iter(rows), _SAMPLE_ROWS if context.options.annotated else 0))
        check_for_terms([row for _, row in sample], context)
        return records_from_objects(_objects(chain(sample, rest), header, context), context)
    if columns.tag is None and context.options.annotated:
        raise InputError(
            f"{context.where(place)}: no column of tags, such as 'tag' or 'label', in {show(columns.header)}."
        )
    trimmed = ((place, row if isinstance(row, BadRow) else [cell.strip(" ") for cell in row]) for place, row in rows)
    return read_token_rows(trimmed, columns, context)


def _objects(rows: Iterable[PlacedRow], header: Sequence[str], context: Context) -> Iterator[tuple[str, Fields]]:
    width, names, options = len(header), _distinct_names(header), context.options
    named = column_named(options.text_column, names) if options.text_column is not None else None
    known = [name for name in names if plain_name(name) in _FILLED_NAMES or name == named]
    for place, row in rows:
        # In a table of one column, a blank line is an empty text.
        if not any(map(str.strip, row)) and (options.annotated or len(row) < 2 <= width):
            continue
        cells: dict[str, Any] = {
            name: cell for name, heading, cell in zip(names, header, row, strict=False) if heading or cell
        }
        if cells.get("meta", "").startswith("{"):  # Label Studio's CSV export holds a task's `meta` as JSON
            with suppress(ValueError, RecursionError):
                cells["meta"] = json_value(json.loads(cells["meta"]))
        fields = fields_of(cells | {name: "" for name in known if name not in cells})
        fields.update({name: _parsed(name, cell) for name, cell in fields.items() if name not in (*TEXT_KEYS, "meta")})
        if isinstance(row, BadRow):
            fields.fault = row.fault
        elif any(row[width:]):
            fields.fault = (
                f"{context.where(place)}: expected {width} cells, found {len(row)}. "
                "Give each column a heading, and put quotes around a text that holds the separator."
            )
        yield place, fields


def _distinct_names(header: Iterable[str]) -> list[str]:
    """A name for each column. One that is missing or repeated gets the column's number: `column_1`, `date_4`."""
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        while not name or name in names:
            name = f"{name or 'column'}_{number}"
        names[name] = None
    return list(names)


def _parsed(name: str, cell: str) -> Any:
    """The list in a cell. Only spans are taken from an object or a tuple: elsewhere those stay as they are written."""
    may_hold_spans = name in SPAN_KEYS or "entities" in cell[:20]
    return cell_value(cell) if may_hold_spans or cell.lstrip().startswith("[") else cell


def guard_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
