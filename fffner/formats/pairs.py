"""Reads the formats that keep text and annotations in two files: `.words` with `.ner`, and brat."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import pairwise, zip_longest
from pathlib import Path

from fffner.errors import InputError
from fffner.formats.decode import TextFile, open_bytes, read_text
from fffner.formats.entities import CharacterSpan, checked_label
from fffner.formats.faults import show
from fffner.formats.offsets import Offsets
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.tags import record_from_tokens, tag_name
from fffner.records import Record

_CELL = re.compile(r"[^ \t\r]+")
_RANGES = r"\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*"
_ENTITY_LINE = re.compile(rf"T\S*[\t ]+([^\t]{{0,200}}?)[ \t]?(?<!\S)({_RANGES})(?:[\t ](.*))?")
_OTHER_LINE = re.compile(r"(?:[RAMNE]\d+|#\d*|\*)[\t ]")


def partner(path: Path, suffix: str) -> Path | None:
    """The file beside `path` that has this other extension, if there is one."""
    return next(filter(Path.is_file, (path.with_suffix(suffix), path.with_suffix(suffix.upper()))), None)


def read_words(words: Path, ner: Path | None, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    """A sentence a line, with its tags on the same line of `ner`."""
    if ner is None and options.annotated:
        raise InputError(f"{words} has no tags: {words.with_suffix('.ner')} is missing.")
    with ExitStack() as stack:
        files = [TextFile(stack.enter_context(open_bytes(path)), str(path), notes) for path in (words, ner) if path]
        for number, lines in enumerate(zip_longest(*(file.lines() for file in files), fillvalue=(0, "")), 1):
            tokens = _CELL.findall(lines[0][1])
            where = f"{ner}, line {number}"
            tags = [tag_name(tag, options.tag_names, where) for tag in _CELL.findall(lines[1][1])] if ner else None
            if tags is not None and len(tags) != len(tokens):
                raise InputError(f"{where}: {len(tags)} tags, but that line of {words.name} has {len(tokens)} words.")
            if tokens or (lines[0][0] and not options.annotated):
                tags = tags or ["O"] * len(tokens)
                yield record_from_tokens(tokens, tags, source=str(words), place=f"line {number}", notes=notes)


def read_brat(ann: Path, notes: Notes) -> Iterator[Record]:
    """One document. Only T lines are entities."""
    txt = partner(ann, ".txt")
    if txt is None:
        raise InputError(f"{ann} has no text: {ann.with_suffix('.txt')} is missing.")
    text = read_text(txt, notes)
    spans: list[CharacterSpan] = []
    gaps = _Gaps(text)
    with open_bytes(ann) as stream:
        for number, line in TextFile(stream, str(ann), notes).lines():
            if _OTHER_LINE.match(line):
                notes.dropped["brat relations, events, attributes and notes"] += 1
            elif line.strip():
                spans.append(_brat_span(line, gaps, f"{ann}, line {number}"))
    yield Record(text, Offsets(str(ann), notes).entities(text, spans, str(ann)), None, str(ann), "line 1")


def _brat_span(line: str, gaps: "_Gaps", where: str) -> CharacterSpan:
    match = _ENTITY_LINE.fullmatch(line)
    if not match or "\r" in line.rstrip("\r"):
        raise InputError(f"{where}: expected a brat line such as 'T1<tab>Person 0 3<tab>Tom', found {show(line)}.")
    fragments = sorted([int(edge) for edge in fragment.split()] for fragment in match[2].split(";"))
    if not all(gaps.is_blank(earlier[1], later[0]) for earlier, later in pairwise(fragments)):
        raise InputError(f"{where}: the entity's fragments have words between them. Annotate one unbroken stretch.")
    return CharacterSpan(fragments[0][0], fragments[-1][1], checked_label(match[1], where), match[3], where=where)


class _Gaps:
    """Looks at the text between an entity's fragments, in each of the units that the offsets may count."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _views(self) -> list[tuple[str, bytes]]:
        return [(text, text.encode("utf-16-le")) for text in (self._text, self._text.replace("\r\n", "\n"))]

    def is_blank(self, start: int, end: int) -> bool:
        return any(
            not (text[start:end].strip() and utf16[2 * start : 2 * end].decode("utf-16-le", "replace").strip())
            for text, utf16 in self._views
        )
