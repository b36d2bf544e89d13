"""PubTator: a title line, an abstract line, and a line for each mention."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from fffner.errors import InputError
from fffner.formats.options import MAX_RECORD_TOKENS, show, too_large
from fffner.formats.parsing.entities import CharacterSpan
from fffner.formats.parsing.fields import offset
from fffner.formats.parsing.offsets import Document, DocumentReader
from fffner.formats.parsing.source import Match, Source, clear_if
from fffner.records import Record

_TEXT_LINE = re.compile(r"([^|\s]+)\|([ta])\|(.*)", re.DOTALL)


@dataclass
class _Article:
    id: str
    place: str
    title: str
    abstract: str | None = None
    spans: list[CharacterSpan] = field(default_factory=list)

    def placed(self) -> tuple[str, Document]:
        text = f"{self.title} {self.abstract}" if self.abstract else self.title
        return self.place, Document(text, self.spans, {"id": self.id})


def recognise(source: Source) -> Match:
    first, second, *_ = [*(line for line in source.text.head_lines(20) if line.strip()), "", ""]
    title = _TEXT_LINE.fullmatch(first)
    return clear_if(title and title[2] == "t" and second.startswith((f"{title[1]}|a|", f"{title[1]}\t")))


def read(source: Source) -> Iterator[Record]:
    return DocumentReader(source.name, source.options, source.notes).records(_documents(source))


def _documents(source: Source) -> Iterator[tuple[str, Document]]:
    article = None
    for number, line in source.text.lines():
        where = f"{source.name}, line {number}"
        text, cells = _TEXT_LINE.fullmatch(line), line.split("\t")
        if not line.strip():
            continue
        if text and text[2] == "t":
            if article:
                yield article.placed()
            article = _Article(text[1], f"line {number}", text[3])
        elif text and article and text[1] == article.id and article.abstract is None:
            article.abstract = text[3]
        elif text or not article or cells[0].strip() != article.id or len(cells) < 3:
            raise InputError(
                f"{where}: expected a PubTator title such as '17|t|Title', or an abstract or a mention with the id "
                f"of the title above, found {show(line)}."
            )
        elif cells[1][:1].isalpha():
            source.notes.dropped["PubTator relations"] += 1
        else:
            start, end, words, label = [*cells, "", ""][1:5]
            edges = offset(start, line, where), offset(end, line, where)
            article.spans.append(CharacterSpan(*edges, label, words, where=where))
            if len(article.spans) > MAX_RECORD_TOKENS:
                raise too_large(where)
    if article:
        yield article.placed()
