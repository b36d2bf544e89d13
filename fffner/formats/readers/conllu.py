"""CoNLL-U: ten columns between tabs, with the word second and the entity tag usually in the last, MISC."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fffner.errors import InputError
from fffner.formats.options import (
    MAX_RECORD_CHARACTERS,
    MAX_RECORD_TOKENS,
    MOST_LISTED,
    FileError,
    UnrelatedError,
    raise_faults,
    show,
    too_large,
)
from fffner.formats.parsing.source import Match, Source
from fffner.formats.parsing.tags import (
    TagReader,
    WordSpan,
    holds_chunks,
    record_from_word_spans,
    share_of_tags,
    spans_from_tags,
    tags_from_spans,
)
from fffner.formats.parsing.tokens import COMMENT_FIELD, DocumentStart, as_written, starts_in, with_document_ids
from fffner.records import Record

_MISC = 9
_MOST_WORDS_IN_TOKEN = 100
_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")
_TAG_KEYS = ("name", "ne", "ner")


@dataclass
class _Sentence:
    """`ranges` has the multiword tokens by the index of their first word, as (number of words, token, tag)."""

    place: str = ""
    raw_text: str = ""
    size: int = 0
    starts: list[DocumentStart] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    tags: list[str | None] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    ranges: dict[int, tuple[int, str, str | None]] = field(default_factory=dict)


def recognise(source: Source) -> Match:
    """Ten columns with their tags elsewhere than in MISC, and with nothing else of CoNLL-U, are plain columns."""
    rows = _sample(source)
    if not rows:
        return Match.POSSIBLE if source.suffix == ".conllu" else Match.NO
    has_ranges = any(not row[0].isdecimal() for row in rows)
    return Match.CLEAR if has_ranges or _tag_column(rows) == _MISC else Match.POSSIBLE


def read(source: Source) -> Iterator[Record]:
    return with_document_ids(_records(source))


def _records(source: Source) -> Iterator[Record | DocumentStart]:
    rows = _sample(source)
    column = _tag_column(rows) or _MISC
    reader = TagReader(source, (_tag(row[column]) for row in rows))
    must_show_tag = source.options.annotated
    if must_show_tag and rows and source.text.fits_in_head and not any(_tag(row[column]) for row in rows):
        raise UnrelatedError(_no_tags(source))
    for sentence in _sentences(source, column, reader):
        must_show_tag &= not any(sentence.tags) and not any(tag for _, _, tag in sentence.ranges.values())
        yield from sentence.starts
        with source.one_record():
            raise_faults(sentence.faults)
            tokens, spans, lines = _tokens_as_written(sentence)
            record = record_from_word_spans(
                tokens, spans, source=source.name, place=sentence.place, notes=source.notes, lines=lines
            )
            yield as_written(record, sentence.raw_text, source.notes)
    if must_show_tag:
        raise InputError(_no_tags(source))


def _no_tags(source: Source) -> str:
    return f"{source.name} holds no annotations: its tenth column, MISC, has no tag such as B-PER or name=B-PER."


def _sample(source: Source) -> list[list[str]]:
    """The first rows, if most lines have the shape of CoNLL-U."""
    lines = [line for line in source.text.head_lines(2000) if line.strip() and line[0] != "#"]
    rows = [row for line in lines if len(row := _cells(line)) > _MISC and _ID.fullmatch(row[0])]
    width = len(rows[0]) if rows and len(rows) >= len(lines) * 0.6 and rows[0][0].startswith(("0", "1")) else 0
    return [row for row in rows if len(row) == width]


def _cells(line: str) -> list[str]:
    return [cell.strip(" ") for cell in line.rstrip(" \t\r").split("\t")]


def _tag_column(rows: Sequence[list[str]]) -> int | None:
    for column in (*range(_MISC, len(rows[0]) if rows else 0), *range(2, _MISC)):
        tags = [tag for row in rows if (tag := _tag(row[column]))]
        has_key = column == _MISC and any(_tag(row[column]) and "=" in row[column] for row in rows)
        if (has_key or (share_of_tags(tags) >= 0.4 and (column >= _MISC or "O" in tags))) and not holds_chunks(tags):
            return column
    return None


def _tag(cell: str) -> str | None:
    """The tag in a cell: the item under a key such as `name=`, or else the item without a key."""
    items = [item.partition("=") for item in cell.split("|")]
    named = (value for key, equals, value in items if equals and key.lower() in _TAG_KEYS)
    tag = next(named, None) or next((key for key, equals, _ in items if not equals), None)
    return None if tag in ("", "_") else tag


def _sentences(source: Source, column: int, reader: TagReader) -> Iterator[_Sentence]:
    sentence = _Sentence()
    for number, line in source.text.lines():
        if not line.strip():
            if sentence.words or sentence.faults:
                yield sentence
                sentence = _Sentence()
        elif line[0] == "#":
            if (comment := COMMENT_FIELD.fullmatch(line)) and comment[1] == "text":
                sentence.raw_text = comment[2]
            sentence.starts = starts_in(line) or sentence.starts
        else:
            try:
                _add_row(sentence, line, f"line {number}", source, column, reader)
            except FileError:
                raise
            except InputError as error:
                if len(sentence.faults) <= MOST_LISTED:
                    sentence.faults.append(str(error))
    if sentence.words or sentence.faults:
        yield sentence


def _add_row(sentence: _Sentence, line: str, place: str, source: Source, column: int, reader: TagReader) -> None:
    where, last = source.where(place), max(column, _MISC)
    if len(cells := _cells(line)) <= last or not (match := _ID.fullmatch(cells[0])):
        raise InputError(f"{where}: expected a number and {last} more columns between tabs, found {show(line)}.")
    if match[2] == ".":  # an empty node, such as 5.1, is no word of the text
        return
    sentence.place, sentence.size = sentence.place or place, sentence.size + len(cells[1])
    tag = (written := _tag(cells[column])) and reader.read(written, where)
    if match[2]:
        sentence.ranges[len(sentence.words)] = int(match[3]) - int(match[1]) + 1, cells[1], tag
    else:
        sentence.words.append(cells[1])
        sentence.tags.append(tag)
        sentence.lines.append(place)
    if len(sentence.words) > MAX_RECORD_TOKENS or sentence.size > MAX_RECORD_CHARACTERS:
        raise too_large(source.where(sentence.place))


def _tokens_as_written(sentence: _Sentence) -> tuple[list[str], list[WordSpan], list[str]]:
    """A range's token, such as "del", replaces its words, unless an entity starts or ends between them."""
    tokens: list[str] = []
    tags: list[str] = []
    lines: list[str] = []
    word_tags = [tag or "O" for tag in sentence.tags]
    spans = spans_from_tags(word_tags)
    word_tags = tags_from_spans(spans, len(word_tags))
    edges = {edge for span in spans for edge in span[:2]}
    index = 0
    while index < len(word_tags):
        count, token, own_tag = sentence.ranges.get(index, (0, "", None))
        fits = 1 < count <= min(len(word_tags) - index, _MOST_WORDS_IN_TOKEN)
        if not (fits and edges.isdisjoint(range(index + 1, index + count))):
            count, token, own_tag = 1, sentence.words[index], None
        tokens.append(token)
        tags.append(word_tags[index] if sentence.tags[index] else own_tag or "O")
        lines.append(sentence.lines[index])
        index += count
    return tokens, spans_from_tags(tags), lines
