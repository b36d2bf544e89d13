"""Standoff formats, which list an entity on each line, by its offsets into a text that stands elsewhere.

brat has the text in a `.txt` file, and the entities in the `.ann` file beside it. PubTator has a title line, an
abstract line, and then the mentions.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise

from fffner.errors import InputError
from fffner.formats.options import MAX_RECORD_TOKENS, Context, show, too_large
from fffner.formats.parsing.source import Match, Source, clear_if, open_text, partner, read_text
from fffner.formats.parsing.span_items import Span, checked_label, offset
from fffner.formats.parsing.spans import AnnotatedText, OffsetReader
from fffner.formats.parsing.tokens import as_document
from fffner.records import Record

_RANGES = r"\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*"
_ENTITY_LINE = re.compile(rf"T\S*[\t ]+([^\t]{{0,200}}?)[ \t]?(?<!\S)({_RANGES})(?:[\t ](.*))?")
_OTHER_LINE = re.compile(r"(?:[RAMNE]\d+|#\d*|\*)[\t ]")
_TEXT_LINE = re.compile(r"([^|\s]+)\|([ta])\|(.*)", re.DOTALL)


def recognise_brat(source: Source) -> Match:
    is_annotated_text = source.suffix == ".txt" and source.options.annotated
    return clear_if(source.path and (source.suffix == ".ann" or (is_annotated_text and partner(source.path, ".ann"))))


def read_brat(source: Source) -> Iterator[Record]:
    """The two files are one record. Only the lines that start with T are entities."""
    ann = source.path and (source.path if source.suffix == ".ann" else partner(source.path, ".ann"))
    if ann is None:
        raise InputError(f"{source.name} cannot be read as brat, which needs a .txt and an .ann file of one name.")
    if (txt := partner(ann, ".txt")) is None:
        raise InputError(f"{ann} has no text: {ann.with_suffix('.txt')} is missing.")
    notes, encoding = source.notes, source.options.encoding
    text, spans, faults = read_text(txt, notes, encoding), [], []
    gaps = _Gaps(text)
    with open_text(ann, notes, encoding) as file:
        for number, line in file.lines():
            if _OTHER_LINE.match(line):
                notes.dropped["brat relations, events, attributes and notes"] += 1
            elif line.strip():
                try:
                    spans.append(_brat_span(line, gaps, f"{ann}, line {number}"))
                except InputError as error:
                    faults.append(str(error))
    starts = accumulate((len(line) + 1 for line in text.split("\n")[:-1]), initial=0)
    parts = [(start, f"line {number} of {txt.name}") for number, start in enumerate(starts, 1)]
    reader = OffsetReader(Context(str(ann), source.options, notes, faults=source.faults))
    yield from as_document(reader.records([AnnotatedText("line 1", text, spans, {}, faults=faults, parts=parts)]))


def _brat_span(line: str, gaps: "_Gaps", where: str) -> Span:
    match = _ENTITY_LINE.fullmatch(line)
    if not match or "\r" in line.rstrip("\r"):
        raise InputError(f"{where}: expected a brat line such as 'T1<tab>Person 0 3<tab>Tom', found {show(line)}.")
    fragments = sorted([int(edge) for edge in fragment.split()] for fragment in match[2].split(";"))
    if not all(gaps.is_blank(earlier[1], later[0]) for earlier, later in pairwise(fragments)):
        raise InputError(f"{where}: the entity's fragments have words between them. Annotate one unbroken stretch.")
    return Span(fragments[0][0], fragments[-1][1], checked_label(match[1], where), match[3], where=where)


class _Gaps:
    """Checks that the text between an entity's fragments is blank, in any unit that the offsets may count."""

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


def recognise_pubtator(source: Source) -> Match:
    first, second, *_ = [*(line for line in source.text.head_lines(20) if line.strip()), "", ""]
    title = _TEXT_LINE.fullmatch(first)
    return clear_if(title and title[2] == "t" and second.startswith((f"{title[1]}|a|", f"{title[1]}\t")))


def read_pubtator(source: Source) -> Iterator[Record]:
    """Each article is a record. Its text is the title, one space and the abstract."""
    return OffsetReader(source).records(_article(lines, source) for lines in _article_lines(source))


def _article_lines(source: Source) -> Iterator[list[tuple[int, str]]]:
    """The numbered lines of each article. A title starts a new one."""
    lines: list[tuple[int, str]] = []
    for number, line in source.text.lines():
        if lines and (text := _TEXT_LINE.fullmatch(line)) and text[2] == "t":
            yield lines
            lines = []
        if line.strip():
            lines.append((number, line))
        if len(lines) > MAX_RECORD_TOKENS:
            raise too_large(source.where(f"line {number}"))
    if lines:
        yield lines


def _article(lines: list[tuple[int, str]], source: Source) -> AnnotatedText:
    article_id, title, abstract = None, "", None
    spans, faults, parts = [], [], []
    for number, line in lines:
        where = source.where(f"line {number}")
        text, cells = _TEXT_LINE.fullmatch(line), line.split("\t")
        if text and text[2] == "t":
            article_id, title = text[1], text[3]
        elif text and text[1] == article_id and abstract is None:
            abstract, parts = text[3], [(len(title) + 1, f"line {number}")]
        elif text or cells[0].strip() != article_id or len(cells) < 3:
            faults.append(
                f"{where}: expected a PubTator title such as '17|t|Title', or an abstract or a mention with the id "
                f"of the title above, found {show(line)}."
            )
        elif cells[1][:1].isalpha():
            source.notes.dropped["PubTator relations"] += 1
        else:
            start, end, words, label = [*cells, "", ""][1:5]
            try:
                spans.append(Span(offset(start, line, where), offset(end, line, where), label, words, where=where))
            except InputError as error:
                faults.append(str(error))
    whole = f"{title} {abstract}" if abstract else title
    return AnnotatedText(f"line {lines[0][0]}", whole, spans, {"id": article_id}, faults=faults, parts=parts)
