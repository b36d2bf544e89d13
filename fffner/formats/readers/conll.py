"""A token a line, in columns: CoNLL, MIT, GermEval, Universal NER, WikiANN and Label Studio's CoNLL export."""

from collections.abc import Iterator
from dataclasses import replace

from fffner.errors import InputError
from fffner.formats.corrections import TASK_KEYS
from fffner.formats.document_ids import DocumentStart, starts_in, with_document_ids
from fffner.formats.faults import show
from fffner.formats.marks import without_marks
from fffner.formats.options import Notes
from fffner.formats.readers.conll_layout import (
    DOCSTART,
    LABEL_STUDIO_LINE,
    ColumnLayout,
    find_layout,
    is_header,
    tagless_layout,
)
from fffner.formats.sentences import COMMENT_FIELD, RecordBuilder, as_written
from fffner.formats.source import COLUMN_SUFFIXES, Match, Source
from fffner.formats.spelling import OUTSIDE, TagReader, evident_tags
from fffner.records import Record

_SAMPLE_LINES = 2000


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
