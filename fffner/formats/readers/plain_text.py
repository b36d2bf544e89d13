"""Plain text: one record a file, or one a line."""

from collections.abc import Iterator

from fffner.formats.options import UnrelatedError
from fffner.formats.parsing.source import PROSE_SUFFIXES, Match, Source
from fffner.records import Record


def recognise(source: Source) -> Match:
    return Match.POSSIBLE


def read(source: Source) -> Iterator[Record]:
    file, options = source.text, source.options
    if not (source.named or options.format or source.suffix in PROSE_SUFFIXES):
        raise UnrelatedError(f"{file.name} is not a text file by its name.")
    if options.annotated:
        if not file.head.strip():
            raise UnrelatedError(f"{file.name} is empty: it holds no annotations.")
        raise UnrelatedError(
            f"{file.name} holds no annotations: from line 1 on it reads as plain text. Expected a token and its tag "
            "on each line, JSON records, a table with a header, or a brat .ann file beside it. "
            "If it has one of fffner's formats, name that with --from."
        )
    if options.lines:
        for number, line in file.lines(end="\n"):
            yield Record(line, source=file.name, place=f"line {number}")
    else:
        yield Record(file.whole(), source=file.name, place="line 1")
