"""brat: a `.txt` file with its spans in the `.ann` file beside it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from fffner.errors import InputError
from fffner.formats.options import show
from fffner.formats.parsing.decode import TextFile, open_bytes, read_text
from fffner.formats.parsing.document_ids import as_document
from fffner.formats.parsing.entities import CharacterSpan, checked_label
from fffner.formats.parsing.offsets import Offsets
from fffner.formats.parsing.source import Match, Source, clear_if, partner
from fffner.records import Record

_RANGES = r"\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*"
_ENTITY_LINE = re.compile(rf"T\S*[\t ]+([^\t]{{0,200}}?)[ \t]?(?<!\S)({_RANGES})(?:[\t ](.*))?")
_OTHER_LINE = re.compile(r"(?:[RAMNE]\d+|#\d*|\*)[\t ]")


def recognise(source: Source) -> Match:
    path, suffix = source.path, source.suffix
    return clear_if(
        path and (suffix == ".ann" or (suffix == ".txt" and source.options.annotated and partner(path, ".ann")))
    )


def read(source: Source) -> Iterator[Record]:
    """One document. Only T lines are entities."""
    ann = source.path and (source.path if source.suffix == ".ann" else partner(source.path, ".ann"))
    if ann is None:
        raise InputError(f"{source.name} cannot be read as brat, which needs a .txt and an .ann file of one name.")
    txt = partner(ann, ".txt")
    if txt is None:
        raise InputError(f"{ann} has no text: {ann.with_suffix('.txt')} is missing.")
    notes, encoding = source.notes, source.options.encoding
    text = read_text(txt, notes, encoding)
    spans: list[CharacterSpan] = []
    gaps = _Gaps(text)
    with open_bytes(ann) as stream:
        for number, line in TextFile(stream, str(ann), notes, encoding).lines():
            if _OTHER_LINE.match(line):
                notes.dropped["brat relations, events, attributes and notes"] += 1
            elif line.strip():
                spans.append(_brat_span(line, gaps, f"{ann}, line {number}"))
    entities = Offsets(str(ann), notes).entities(text, spans, str(ann))
    yield from as_document([Record(text, entities, None, str(ann), "line 1")])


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
