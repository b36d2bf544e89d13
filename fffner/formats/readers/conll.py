"""A token a line, in columns: CoNLL, MIT, GermEval, Universal NER, WikiANN and others."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from fffner.errors import InputError
from fffner.formats.corrections import TASK_KEYS
from fffner.formats.options import Notes, show
from fffner.formats.parsing.document_ids import DocumentStart, starts_in, with_document_ids
from fffner.formats.parsing.source import COLUMN_SUFFIXES, Match, Source
from fffner.formats.parsing.tags import OUTSIDE, TagReader, evident_tags, is_evident_tag, share_of_tags
from fffner.formats.parsing.tokens import (
    COMMENT_FIELD,
    RecordBuilder,
    TagColumns,
    as_written,
    find_tag_columns,
    holds_chunks,
    without_marks,
)
from fffner.records import Record

DOCSTART = re.compile(r"(?:O[ \t]+)?-DOCSTART-(?:[ \t]|$)")
LABEL_STUDIO_LINE = re.compile(r"(.*?)[ \t]-X-[ \t]_(?:[ \t]+(.*))?")
_MOST_COLUMNS = 16
_GAP = re.compile(r"[ \t]+")
_TAG_HEADING = re.compile(r"(?i)ner|ner_?tags?|tags?|labels?")

_SAMPLE_LINES = 2000


@dataclass(frozen=True)
class ColumnLayout:
    """Which columns hold what.

    Attributes:
        tags: None for tokens alone.
        grouped: Whether the first column is a sentence id.
        sampled: The tags on the first lines.
    """

    width: int
    token: int
    tags: TagColumns | None
    tabs: bool = False
    grouped: bool = False
    sampled: frozenset[str] = frozenset()

    def cells(self, line: str) -> list[str]:
        cells = split_line(line, self.tabs)
        if self.tabs and len(cells) != self.width and len(spaced := split_line(line, tabs=False)) == self.width:
            return spaced
        if self.token == 0 and len(cells) == self.width - 1 and line[0] in " \t" and self.is_tag(cells[-1]):
            return ["", *cells]  # the token is a space
        return cells

    def is_tag(self, cell: str) -> bool:
        return is_evident_tag(cell) or cell in self.sampled


def split_line(line: str, tabs: bool) -> list[str]:
    if tabs:
        return [cell.strip(" ") for cell in line.strip(" \t").split("\t") if cell]
    return _GAP.split(line.strip(" \t"))


def is_header(line: str) -> bool:
    """Whether a first line names the columns, as `word pos tag` does."""
    first, *others = line.split() or [""]
    names_tags = any(map(_TAG_HEADING.fullmatch, others)) and not any(map(is_evident_tag, others))
    return first.lower() in ("token", "tokens", "word", "words") and names_tags


def find_layout(head: Sequence[str], *, strict: bool, integers: bool) -> ColumnLayout | None:
    """The columns of a file with these first lines, or None if it has no tags.

    `strict` asks for evidence that prose cannot give by chance; `integers` lets a column of numbers count as tags.
    """
    lines = [line for line in head if line.strip(" \t") and not DOCSTART.match(line)]
    lines = [line for line in lines if line[0] != "#" or _ends_in_tag(line)]
    lines = lines[1:] if lines and is_header(lines[0]) else lines
    if not lines:
        return None
    exported = [match[2] or "" for line in lines if "-X-" in line and (match := LABEL_STUDIO_LINE.fullmatch(line))]
    if len(exported) * 2 > len(lines):
        return ColumnLayout(2, 0, TagColumns(1), sampled=frozenset(exported))
    # Tabs alone separate the columns if most lines have one, with no space in their first cell.
    tabs = sum("\t" in line and " " not in split_line(line, tabs=True)[0] for line in lines) * 2 > len(lines)
    choices = dict.fromkeys((tabs, False))
    layouts = (_layout([split_line(line, choice) for line in lines], choice, strict, integers) for choice in choices)
    return next(filter(None, layouts), None)


def tagless_layout(head: Sequence[str], *, annotated: bool) -> ColumnLayout:
    """The layout of a file that is named as columns but shows no evident tag."""
    rows = [split_line(line, tabs=False) for line in head if line.strip() and line[0] != "#"]
    if not annotated and all(len(row) == 1 for row in rows):
        return ColumnLayout(1, 0, None)
    return ColumnLayout(2, 0, TagColumns(1), sampled=frozenset(row[-1] for row in rows if len(row) == 2))


def _ends_in_tag(line: str) -> bool:
    last = split_line(line, "\t" in line)[-1]
    return is_evident_tag(last) and not COMMENT_FIELD.fullmatch(line)


def _layout(all_rows: Sequence[list[str]], tabs: bool, strict: bool, integers: bool) -> ColumnLayout | None:
    tagged = [row for row in all_rows if len(row) > 1 and any(map(is_evident_tag, row))]
    width = Counter(map(len, tagged or all_rows)).most_common(1)[0][0]
    rows = [row for row in all_rows if len(row) == width]
    if not 2 <= width <= _MOST_COLUMNS or len(rows) < len(all_rows) * (0.8 if strict else 0.5):
        return None
    columns = list(zip(*rows, strict=True))
    numbers = [all(cell.isdecimal() for cell in column) for column in columns]
    numbered = width > 2 and numbers[0] and (tabs or len(rows) > 1)
    tags = find_tag_columns(columns, usual=2 if numbered else width - 1)
    has_integer_tags = integers and numbers[-1] and (tags is None or holds_chunks(columns[tags.outer]))
    if has_integer_tags or (tags is None and not strict and _has_other_outside(columns[-1])):
        tags = TagColumns(width - 1)
    elif tags is None or (strict and not _is_beyond_chance(columns[tags.outer])):
        return None
    others = [index for index in range(width) if index not in (tags.outer, *tags.nested)]
    if not others:
        return None
    # After the running number may come a second: the token's place in its sentence.
    skipped = numbered + (numbered and len(rows) > 2 and tags.outer > 2 and numbers[1])
    grouped = numbered and sum(one == other for one, other in pairwise(columns[0])) * 2 >= len(rows)
    token = others[min(skipped, len(others) - 1)]
    return ColumnLayout(width, token, tags, tabs, grouped, frozenset(columns[tags.outer]))


def _has_other_outside(tags: Sequence[str]) -> bool:
    """Whether these are bare types among which `o`, `0` or `-` marks the tokens outside entities."""
    types = set(tags) - OUTSIDE
    is_mostly_outside = sum(tag in OUTSIDE for tag in tags) * 2 >= len(tags)
    return is_mostly_outside and bool(types) and all(tag[:1].isalpha() for tag in types)


def _is_beyond_chance(tags: Sequence[str]) -> bool:
    evident = evident_tags(tags)
    has_outside = "O" in evident or (evident == set(tags) and len(evident - OUTSIDE) > 1 and bool(evident & OUTSIDE))
    if share_of_tags(tags) < 0.4 or not has_outside:
        return False
    return len(tags) >= 10 or (len(tags) > 2 and evident == set(tags) and any(len(tag) > 1 for tag in evident))


def recognise(source: Source) -> Match:
    if _tagged_layout(source):
        return Match.CLEAR
    return Match.POSSIBLE if source.suffix in COLUMN_SUFFIXES else Match.NO


def read(source: Source) -> Iterator[Record]:
    head = source.text.head_lines(_SAMPLE_LINES)
    layout = _tagged_layout(source) or tagless_layout(head, annotated=source.options.annotated)
    if layout.tags and layout.tags.has_rival:
        source.notes.warn(
            f"{source.name} has several columns of entity tags that do not nest. "
            f"Only column {layout.tags.outer + 1} was read."
        )
    return without_marks(with_document_ids(_records(source, layout)), source.notes)


def _tagged_layout(source: Source) -> ColumnLayout | None:
    options = source.options
    integers = (
        options.tag_names or options.format or source.suffix in COLUMN_SUFFIXES or (source.named and options.annotated)
    )
    return find_layout(source.text.head_lines(_SAMPLE_LINES), strict=source.strict, integers=bool(integers))


def _records(source: Source, layout: ColumnLayout) -> Iterator[Record | DocumentStart]:
    notes = source.notes
    builder = RecordBuilder(source.name, notes)
    reader = TagReader(source.name, source.options.tag_names, notes, layout.sampled)
    levels = (layout.tags.outer, *layout.tags.nested) if layout.tags else ()
    evident = evident_tags(layout.sampled)
    has_bare_types = len(evident - OUTSIDE) <= len(layout.sampled - evident)
    comments: dict[str, str] = {}
    group, started = "", False
    for number, line in source.text.lines():
        line = line.rstrip("\r")
        if not line.strip(" \t\x0c\x1a") or DOCSTART.match(line):
            if builder.tokens:
                yield _with_comments(builder.close()[0], comments, notes)
                comments = {}
            if DOCSTART.match(line):
                yield DocumentStart()
            continue
        export = LABEL_STUDIO_LINE.fullmatch(line) if "-X-" in line and len(levels) < 2 else None
        cells = [export[1], export[2] or ""] if export else layout.cells(line)
        if line[0] == "#" and not export and not _is_token_line(line, cells, layout, reader, has_bare_types):
            if (comment := COMMENT_FIELD.fullmatch(line)) and comment[1] in ("text", *TASK_KEYS):
                comments[comment[1]] = comment[2]
            for start in starts_in(line):
                yield from builder.close()
                yield start
            continue
        first, started = not started, True
        if first and is_header(line):
            continue
        place = f"line {number}"
        where = f"{source.name}, {place}"
        if export:
            token, tags = cells[0], [reader.read(cells[1], where)]
        elif len(cells) == layout.width:
            token, tags = cells[layout.token], [reader.read(cells[level], where) for level in levels] or ["O"]
        else:
            raise InputError(
                f"{where}: expected {layout.width} columns with a token and its tag, "
                f"found {len(cells)} in {show(line)}."
            )
        if layout.grouped and cells[0] != group:
            group = cells[0]
            yield from builder.close()
        builder.add(token, tags, place)
    for record in builder.close():
        yield _with_comments(record, comments, notes)


def _with_comments(record: Record, comments: dict[str, str], notes: Notes) -> Record:
    meta = {key: comments[key] for key in TASK_KEYS if key in comments}
    return as_written(replace(record, meta=meta) if meta else record, comments.get("text", ""), notes)


def _is_token_line(line: str, cells: list[str], layout: ColumnLayout, reader: TagReader, has_bare_types: bool) -> bool:
    """Whether a line that starts with # has the file's columns."""
    if len(cells) != layout.width or layout.token != 0 or COMMENT_FIELD.fullmatch(line):
        return False
    if layout.tags is None or (layout.tabs and "\t" in line):
        return True
    tag = cells[layout.tags.outer]
    return layout.is_tag(tag) or reader.has_position(tag) or (has_bare_types and cells[0] != "#")
