"""Entities that are marked inside the text, as MUC and OpenNLP write them. A line is a record, less its markup."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fffner.errors import InputError
from fffner.formats.options import UnrelatedError, show
from fffner.formats.parsing.source import JSON_SUFFIXES, PROSE_SUFFIXES, RECORD_SUFFIXES, Match, Source, clear_if
from fffner.formats.parsing.span_items import Span, parse_spans
from fffner.formats.parsing.spans import OffsetReader
from fffner.formats.parsing.tokens import DocumentStart, with_document_ids
from fffner.records import Record

_TAG = re.compile(
    r"<(?P<closes>/|e_)?(?:b_)?(?P<name>[A-Za-z][\w-]*+)(?::(?P<type>[\w-]++))?"
    r"""(?P<attributes>(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>"']++))*+)\s*+(?P<empty>/)?>"""
)
_TYPE = re.compile(
    r"""(?i)\s(?:type|label|category|class)\s*+=\s*+["'“”„‘’]?([^"'“”‘’=]{0,200}?)(?:["'“”‘’]|\s++[\w:-]++\s*=|$)"""
)
_CHARACTER_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-f]{1,6});", re.IGNORECASE)
# Elements that give the type in an attribute, or as in <START:person>.
_ENTITY_ELEMENTS = frozenset(("ENAMEX", "TIMEX", "NUMEX", "TIMEX2", "TIMEX3", "ENTITY", "NE", "START"))
# What these hold is about a document, and is no part of its text.
_ABOUT_DOCUMENT = frozenset(("DOCNO", "DOCID", "DOCTYPE", "STORYID"))
# The layout of corpora and of web pages. Any other element in capitals may be named for its type, as in <PER>.
_LAYOUT = "DOC TEXT TXT HL HEADLINE S P A B I U BR HR EM STRONG FONT SPAN DIV SUB SUP CODE PRE TT LI TD TH TR H1 H2 H3"
_LAYOUT_ELEMENTS = frozenset((*_LAYOUT.split(), "HTML", "HEAD", "TITLE", "BODY", *_ABOUT_DOCUMENT))
_MOST_LINES_OF_ENTITY, _MOST_LINES_OF_RECORD = 4, 100
_MOST_LEVELS = 20


class _Passage(NamedTuple):
    """One line, or the lines that a wrapped entity joins."""

    number: int
    marked: str


def recognise(source: Source) -> Match:
    """Elements that are named for their types count only where annotations are asked for."""
    head = source.text.head
    if "<" not in head or source.suffix in (".html", ".htm", *JSON_SUFFIXES, ".csv") or head.lstrip().startswith("{"):
        return Match.NO
    in_sentence = any(map(_has_entity_in_sentence, source.text.head_lines(2000)))
    typed = [tag["name"].upper() for tag in _TAG.finditer(head) if _opens_typed_element(tag)]
    if (count := len(typed)) and (in_sentence or not {*typed} <= {"ENTITY", "NE"}):
        return clear_if(not source.strict or (count > 1 and "`" not in head and source.suffix != ".md"))
    may_be_text = source.named or source.options.format or source.suffix in PROSE_SUFFIXES[:2]
    if not (source.options.annotated and may_be_text) or source.suffix in RECORD_SUFFIXES:
        return Match.NO
    return Match.POSSIBLE if in_sentence else Match.NO


def _opens_typed_element(tag: re.Match[str]) -> bool:
    has_type = tag["type"] or _TYPE.search(tag["attributes"])
    return bool(has_type and tag["name"].upper() in _ENTITY_ELEMENTS and not tag["empty"])


def _has_entity_in_sentence(line: str) -> bool:
    """In a file of XML data, a line starts and ends with a tag."""
    closes_entity = any(tag["closes"] and _is_entity(tag, by_name=True) for tag in _TAG.finditer(line))
    return closes_entity and not (line.lstrip().startswith("<") and line.rstrip().endswith(">"))


def _is_entity(tag: re.Match[str], by_name: bool) -> bool:
    name = tag["name"]
    if name.upper() in _ENTITY_ELEMENTS or name == "END":
        return not tag["empty"]
    return by_name and name.isupper() and name not in _LAYOUT_ELEMENTS and not tag["empty"]


def read(source: Source) -> Iterator[Record]:
    by_name = not any(map(_opens_typed_element, _TAG.finditer(source.text.head)))
    if source.options.annotated and not any(_is_entity(tag, by_name) for tag in _TAG.finditer(source.text.head)):
        raise UnrelatedError(f'{source.name} holds no markup such as <ENAMEX TYPE="PERSON">Tom</ENAMEX>.')
    return with_document_ids(_records(source, by_name))


def _records(source: Source, by_name: bool) -> Iterator[Record | DocumentStart]:
    reader = OffsetReader(source)
    for number, marked in _passages(source, by_name):
        names = {tag["name"].upper() for tag in _TAG.finditer(marked) if not tag["closes"]}
        if "DOC" in names:
            yield DocumentStart()
        is_about_document = names <= _LAYOUT_ELEMENTS and not names.isdisjoint(_ABOUT_DOCUMENT)
        if is_about_document or marked.lstrip().startswith(("<?xml", "<!DOCTYPE")):
            continue
        with source.one_record():
            text, spans = _without_markup(marked, source.where(place := f"line {number}"), by_name)
            if text or spans:
                record = reader.from_text(text, parse_spans(spans, source.where(place)), place)
                outer_first = sorted(record.entities, key=lambda entity: (entity.start, -entity.end))
                yield replace(record, entities=tuple(outer_first))


def _passages(source: Source, by_name: bool) -> Iterator[_Passage]:
    """The lines. One that leaves an entity open is joined to the next few, if they close it."""
    held: list[_Passage] = []
    still_open = 0
    for number, line in source.text.lines():
        changes = [-1 if _closes(tag) else 1 for tag in _TAG.finditer(line) if _is_entity(tag, by_name)]
        # Only a line whose first tag closes can end an entity from above.
        goes_on = changes[0] < 0 if changes else line.strip() and len(held) < _MOST_LINES_OF_ENTITY
        if not goes_on:
            yield from held
            held, still_open = [], 0
        held.append(_Passage(number, line))
        if (still_open := still_open + sum(changes)) <= 0 or len(held) > _MOST_LINES_OF_RECORD:
            yield _Passage(held[0].number, " ".join(passage.marked.strip() for passage in held))
            held, still_open = [], 0
    yield from held


def _closes(tag: re.Match[str]) -> bool:
    return bool(tag["closes"]) or tag["name"] == "END"


def _without_markup(marked: str, where: str, by_name: bool) -> tuple[str, list[Span]]:
    parts: list[str] = []
    spans: list[Span] = []
    opened: list[tuple[re.Match[str], int]] = []
    position = length = 0
    for tag in _TAG.finditer(marked):
        is_entity = _is_entity(tag, by_name)
        parts.append(_unescaped(marked[position : tag.start()]))
        position, length = tag.end(), length + len(parts[-1])
        if tag["name"] in ("START", "END") and marked[position : position + 1] == " ":  # these stand as tokens do
            position += 1
        if is_entity and not _closes(tag):
            opened.append((tag, length))
            if len(opened) > _MOST_LEVELS:
                raise InputError(f"{where}: entities are nested deeper than the limit of {_MOST_LEVELS} levels.")
        elif is_entity:
            if not opened or tag["name"].upper() not in (opened[-1][0]["name"].upper(), "END"):
                raise InputError(f"{where}: {show(tag[0])} closes no entity that is open.")
            opening, start = opened.pop()
            spans.append(Span(start, length, _label(opening)))
    if opened:
        raise InputError(f"{where}: {show(opened[0][0][0])} is never closed.")
    text = "".join([*parts, _unescaped(marked[position:])])
    shift, text = len(text) - len(text.lstrip()), text.strip()
    placed = ((max(span.start - shift, 0), min(span.end - shift, len(text)), span.label) for span in spans)
    return text, [Span(start, end, label, text[start:end]) for start, end, label in placed]


def _label(tag: re.Match[str]) -> str:
    if attribute := _TYPE.search(tag["attributes"]):
        return attribute[1]
    return tag["type"] or ("" if tag["name"].upper() in _ENTITY_ELEMENTS else tag["name"])


def _unescaped(text: str) -> str:
    return _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), text)
