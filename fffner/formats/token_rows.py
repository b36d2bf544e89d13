"""Records from a table that has a token in each row."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fffner.errors import InputError
from fffner.formats.cells import unguard_cell
from fffner.formats.faults import show
from fffner.formats.fields import TAG_KEYS, column_named, plain_name
from fffner.formats.meta import distinct_names
from fffner.formats.options import Notes
from fffner.formats.tags import RecordBuilder, is_evident_tag, tag_name
from fffner.records import Record

# The header that fffner writes. Only in such a file is a leading apostrophe removed as a guard against formulas.
FFFNER_HEADER = ("record", "token", "tag", "start", "end", "score")
_TOKEN_NAMES = ("token", "word", "tokens", "words", "form", "tokentext", "wordform", "text")
_TAG_NAME = re.compile(r"(?!pos|upos|xpos|chunk).*(?:ner|tag|label|bio|iob|entity|class|type|annotation)")
_GROUP_NAME = re.compile(r"(?:sent|sentence|doc|document|record)(?:id|ids|idx|index|no|nr|num|number)?")


@dataclass(frozen=True)
class Columns:
    """Where a table has its tokens and tags. A change in one of `groups`, or a fall in `counter`, starts a record."""

    header: tuple[str, ...]
    token: int
    tag: int | None
    groups: tuple[int, ...] = ()
    counter: int | None = None


def named_columns(
    header: Sequence[str], sample: Sequence[Sequence[str]], *, strict: bool, text_column: str | None = None
) -> Columns | None:
    """The columns of a table with this header, or None if it has not a token in each row.

    `strict` asks that the rows show evident tags, as well as the header naming them.
    """
    names = [plain_name(cell) for cell in header]
    token = next((names.index(name) for name in _TOKEN_NAMES if name in names), None)
    if text_column is not None:
        token = None if (found := column_named(text_column, header)) is None else header.index(found)
    if token is None:
        return None
    columns = _transposed(sample, len(names))
    tokens = columns[token]
    if sum(" " in cell or (cell[:1] == "[" and len(cell) > 8) for cell in tokens) * 2 > len(tokens):
        return None
    candidates = [names.index(name) for name in TAG_KEYS if name in names]
    candidates += [index for index, name in enumerate(names) if _TAG_NAME.match(name) and index != token]
    tag = max(candidates, key=lambda index: _share_of_tags(columns[index]) >= 0.2, default=None)
    evident = tag is not None and _share_of_tags(columns[tag]) >= 0.2
    if not evident and (strict or names[token] not in _TOKEN_NAMES[:-1]):
        return None
    others = [index for index in range(len(names)) if index not in (token, tag)]
    groups = [index for index in others if _GROUP_NAME.fullmatch(names[index])]
    ids = [index for index in others if re.search(r"(?:id|idx|no|nr|index)$", names[index])]
    if not groups:
        groups = [index for index in ids or others[:1] if index < token and _is_grouping(columns[index])]
    counters = [index for index in ids if not groups and all(_is_number(cell) for cell in columns[index])]
    if tag is None and not groups:
        return None
    return Columns(tuple(header), token, tag, tuple(groups), counters[-1] if counters else None)


def unnamed_columns(sample: Sequence[Sequence[str]]) -> Columns | None:
    """The columns of a table with no header: perhaps a sentence id, then the token, and the tag last."""
    width = max((index + 1 for row in sample[:1] for index, cell in enumerate(row) if cell), default=0)
    columns = _transposed(sample, width)
    if width < 2 or not is_evident_tag(columns[-1][0]) or _share_of_tags(columns[-1]) < 0.8:
        return None
    if width > 2 and _is_grouping(columns[0]):
        return Columns(("",) * width, 1, width - 1, groups=(0,))
    if width > 2 and all(map(_is_number, columns[0])):
        return Columns(("",) * width, 1, width - 1, counter=0)
    return Columns(("",) * width, 0, width - 1)


def read_token_rows(
    rows: Iterable[tuple[str, list[str]]], columns: Columns, source: str, names: Sequence[str] | None, notes: Notes
) -> Iterator[Record]:
    """Read rows, each with its place. `names` explains integer tags."""
    builder = RecordBuilder(source, notes)
    width, guarded = len(columns.header), tuple(map(plain_name, columns.header[:6])) == FFFNER_HEADER
    header, groups = _without_blank_end(columns.header), frozenset(columns.groups)
    own = range(len(FFFNER_HEADER)) if guarded else (columns.token, columns.tag, columns.counter)
    others = {i: name for i, name in enumerate(distinct_names(columns.header)) if i not in own and columns.header[i]}
    ids: dict[int, str] = {}
    count = -1
    for place, row in rows:
        where = f"{source}, {place}"
        cells = defaultdict(str, enumerate(row))  # a row may be far shorter than the header
        token = cells[columns.token]
        if any(row[width:]):
            raise InputError(
                f"{where}: expected {width} cells, found {len(row)} in {show(row)}. "
                "Put quotes around a token that holds the separator."
            )
        empty = not token and (columns.tag is None or not cells[columns.tag])
        if empty or token == "-DOCSTART-" or _without_blank_end(row) == header:
            yield from builder.close()
            continue
        if "\n" in token.strip():
            raise InputError(f"{where}: the token {show(token)} runs over several lines. Is a quote left open?")
        tag = "O" if columns.tag is None else tag_name(cells[columns.tag], names, where)
        row_ids = {index: cell for index, cell in enumerate(row) if cell and index in groups}
        changed = {index: cell for index, cell in row_ids.items() if cell != ids.get(index)}
        ids |= changed
        if not (changed or builder.tokens) and row_ids:
            notes.warn(f"{where}: the empty row above started a new sentence, though the id stays the same.")
        restarted = False
        if columns.counter is not None and _is_number(cells[columns.counter]):
            previous, count = count, int(cells[columns.counter])
            restarted = count < previous
        if changed or restarted:
            yield from builder.close()
        builder.add(unguard_cell(token) if guarded else token, tag, place)
        if others:
            shown = map(unguard_cell, row) if guarded else row
            builder.cells.add((others[index], cell) for index, cell in enumerate(shown) if index in others)
    yield from builder.close()


def _transposed(rows: Sequence[Sequence[str]], width: int) -> list[tuple[str, ...]]:
    filled = [[*row[:width], *[""] * (width - len(row))] for row in rows if any(row)]
    return list(zip(*filled, strict=True)) or [()] * width


def _without_blank_end(cells: Sequence[str]) -> list[str]:
    kept = list(cells)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _share_of_tags(cells: Sequence[str]) -> float:
    return sum(map(is_evident_tag, cells)) / max(len(cells), 1)


def _is_number(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 16


def _is_grouping(cells: Sequence[str]) -> bool:
    """Whether these look like sentence ids: they hold a digit, and most rows repeat the one above or are empty."""
    repeats = sum(later in ("", earlier) for earlier, later in pairwise(cells))
    return bool(cells) and any(map(str.isdigit, cells[0])) and repeats * 2 >= len(cells)
