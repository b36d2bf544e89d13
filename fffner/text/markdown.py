"""Lets models and rules read Markdown without its marks, while offsets still point into the source."""

import html
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import regex

from fffner.records import Range, Record

_Method = TypeVar("_Method", bound=Callable[..., Iterator[Record]])
# Takes a record with the entities that a model found in the plain text, and gives the source's record with them.
WayBack = Callable[[Record], Record]
# A stretch of the source, and what is read in its place.
_Change = tuple[int, int, str]

_MARK = regex.compile(
    r"""
    (?P<fence> ^[ ]{0,3} (?:`{3,}+|~{3,}+) [^`\n]*+ $ )
    | (?P<rule> ^[ ]*+ [-=*_|:] [-=*_|: ]{2,}+ \r?$ )
    | (?P<quote> ^[ ]{0,3} (?:>[ ]?)++ (?=(?P<item>[-*+][ ]|\d++[.)][ ]|\#)?) )
    | (?P<heading> (?<=^|^>[ ]) \#{1,6}+ [ ]++ (?=(?P<title>[^\n]*+)) )
    | (?P<bullet> ^[ \t]*+ (?:[-*+]|\d{1,9}[.)]) (?=[ ]) )
    | (?P<escape> \\ (?: [!-/:-@\[-`{-~] | (?=\r?\n) ) )
    | (?P<entity> & (?:\#\d{1,7}|\#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,31}) ; )
    | (?P<footnote> \[\^ [^\s\[\]]{1,40}+ \] )
    | (?P<bracket> !?\[ )
    | (?P<link> \] (?: \( (?P<target> (?:[^()\n]|\([^()\n]{0,200}+\)){0,2000}+ ) \)
                      | \[ [^\[\]\n]{0,200}+ \] )? )
    | (?P<tag> </? (?P<name>a|b|i|u|s|em|strong|span|mark|small|code|kbd|abbr|del|ins|sub|br)
               (?P<attributes>[ ][^<>\n]{0,500}?)?? [ ]?/?> )
    | (?P<address> \b https?:// [^\s<>\[\]()*`|]++ )
    | (?P<emphasis> \*++ | _++ | ~~ | `++ )
    | (?P<bar> \| )
    | (?P<paragraph> \n [ \t\r]*+ (?=\n) )
    """,
    regex.VERBOSE | regex.MULTILINE,
)


class MarkdownText:
    """Markdown as a reader sees it, with the way back to the source's offsets.

    The targets of links follow the rest, each as a paragraph, since an address or a title can hold a name too.

    Attributes:
        text: The text without marks.
    """

    def __init__(self, source: str) -> None:
        changes, targets = _find_marks(source)
        # Each piece of `text` starts at one of `_starts`, and stands for a range of the source.
        self._starts: list[int] = []
        self._pieces: list[_Change] = []
        position = 0
        for start, end, spelling in [*sorted(changes), (len(source), len(source), "")]:
            self._add(position, start, source[position:start])
            self._add(start, end, spelling)
            position = max(position, end)
        self._in_order = len(self._pieces)
        for start, end in targets:
            self._add(start, start, "\n\n")
            self._add(start, end, source[start:end])
        self.text = "".join(spelling for _, _, spelling in self._pieces)

    def _add(self, start: int, end: int, spelling: str) -> None:
        if spelling:
            self._starts.append(self._starts[-1] + len(self._pieces[-1][2]) if self._pieces else 0)
            self._pieces.append((start, end, spelling))

    def to_source(self, start: int, end: int) -> Range:
        """The source's range for `text[start:end]`. A range that runs on into a link's target ends before it."""
        first, last = bisect_right(self._starts, start) - 1, bisect_left(self._starts, end) - 1
        last = min(last, first if first >= self._in_order else self._in_order - 1)
        return self._source_range(first, start, end)[0], self._source_range(last, start, end)[1]

    def _source_range(self, index: int, start: int, end: int) -> Range:
        first, last, spelling = self._pieces[index]
        if last - first != len(spelling):
            return first, last
        return first + start - self._starts[index], min(last, first + end - self._starts[index])

    def between(self, start: int, end: int) -> str:
        """What is read for a range of the source. It is empty within a link's target."""
        first = bisect_right(self._pieces, start, hi=self._in_order, key=lambda piece: piece[1])
        last = bisect_left(self._pieces, end, hi=self._in_order, key=lambda piece: piece[0])
        pieces = self._pieces[first:last]
        return "".join(text[max(0, start - a) : end - a] if b - a == len(text) else text for a, b, text in pieces)


def _find_marks(source: str) -> tuple[list[_Change], list[Range]]:
    """The changes that take the marks out, and the ranges of the links' targets. Fenced code stays as it is."""
    changes: list[_Change] = []
    targets: list[Range] = []
    # The marks of the current paragraph that wait for their counterpart, by their character.
    waiting: dict[str, list[Range]] = {}
    is_code = False
    for match in _MARK.finditer(source):
        kind, (start, end) = match.lastgroup or "", match.span()
        is_code ^= kind == "fence"
        if is_code or kind == "address":
            continue
        if kind in ("paragraph", "bullet", "heading"):
            waiting.clear()
        if kind == "bracket":
            waiting.setdefault("[", []).append((start, end))
        elif kind == "link":
            opening = waiting["["].pop() if waiting.get("[") else None
            if opening and end - start > 1:
                changes += (*opening, ""), (start, end, "")
                targets += match.spans("target")
        elif kind == "emphasis":
            changes += _paired(source, start, end, waiting.setdefault(source[start], []))
        elif kind == "heading":
            changes += (start, end, ""), (match.end("title"), match.end("title"), "\n")
        elif (spelling := _spelling(kind, match)) is not None:
            changes.append((start, end, spelling))
            targets += match.spans("attributes")
    return changes, targets


def _spelling(kind: str, match: regex.Match[str]) -> str | None:
    """What is read for a mark that needs no counterpart, or None if it stays."""
    match kind:
        case "escape":
            return match[0][1:]
        case "entity":
            return html.unescape(match[0])
        case "tag":
            return "\n" if match["name"] == "br" else ""
        case "bar":
            return "\t"
        case "bullet":
            return f"\n{match[0]}"
        case "quote":
            return "\n" if match["item"] else ""
        case "rule" | "footnote":
            return ""
    return None


def _paired(source: str, start: int, end: int, openings: list[Range]) -> list[_Change]:
    """The changes for a run of emphasis marks that closes an earlier one. A run that could open one is kept for later.

    A lone star, as in HLA-B*57, is no mark, and nor is an underscore within a word.
    """
    before, after = source[start - 1 : start] or " ", source[end : end + 1] or " "
    in_word = source[start] == "_" and before.isalnum() and after.isalnum()
    if in_word or (source[start] == "*" and before.isalnum() and after.isdigit()):
        return []
    changes: list[_Change] = []
    while openings and start < end and not before.isspace():
        first, last = openings.pop()
        size = min(last - first, end - start)
        changes += (last - size, last, ""), (start, start + size, "")
        start += size
        if last - size > first:
            openings.append((first, last - size))
    if start < end and not after.isspace():
        openings.append((start, end))
    return changes


def without_marks(record: Record) -> tuple[Record, WayBack]:
    """The record for a model to read, and a function that moves the entities found there back to `record`."""
    if not record.markdown or record.words is not None:
        return record, lambda found: replace(record, entities=found.entities)
    plain = MarkdownText(record.text)

    def in_source(found: Record) -> Record:
        moved = ((entity, *plain.to_source(entity.start, entity.end)) for entity in found.entities)
        return replace(record, entities=tuple(replace(e, start=a, end=b, text=record.text[a:b]) for e, a, b in moved))

    return replace(record, text=plain.text, entities=(), markdown=False), in_source


def reads_markdown(method: _Method) -> _Method:
    """Decorate a method that takes records and yields one for each, in order, with the entities that it found."""

    @wraps(method)
    def wrapper(self: Any, records: Iterable[Record], **options: Any) -> Iterator[Record]:
        ways_back: deque[WayBack] = deque()

        def plain_records() -> Iterator[Record]:
            for record in records:
                plain, in_source = without_marks(record) if record.markdown else (record, lambda found: found)
                ways_back.append(in_source)
                yield plain

        return (ways_back.popleft()(found) for found in method(self, plain_records(), **options))

    return cast(_Method, wrapper)


def entity_names(record: Record) -> list[str]:
    """The text of each entity as a reader sees it: "Ida Berg" for "Ida** Berg", and "AT&T" for "AT&amp;T"."""
    plain = MarkdownText(record.text) if record.markdown and record.entities else None
    return [(plain and plain.between(entity.start, entity.end)) or entity.text for entity in record.entities]
