"""Finds the columns of a table that has a token in each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fffner.formats.fields import TAG_KEYS, TEXT_KEYS, column_named, plain_name
from fffner.formats.span_rows import has_offset_columns
from fffner.formats.spelling import evident_tags, share_of_tags
from fffner.formats.tag_columns import find_tag_columns, holds_chunks, nested_columns

_TOKEN_NAMES = ("token", "word", "tokens", "words", "form", "tokentext", "wordform")
_TAG_NAME = re.compile(r"(?!pos|upos|xpos|chunk).*(?:ner|tag|label|bio|iob|entity|class|type|annotation)")
_NESTED_NAME = re.compile(r"nest|inner|embed|[2-9]$")
_GROUP_NAME = re.compile(r"(?:sent|sentence|doc|document|record)(?:id|ids|idx|index|no|nr|num|number)?")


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
