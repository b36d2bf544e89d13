"""A sentence a line in a `.words` file, with its tags on the same line of the `.ner` file beside it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import zip_longest

from fffner.errors import InputError
from fffner.formats.parsing.decode import TextFile, open_bytes
from fffner.formats.parsing.source import Match, Source, clear_if, partner
from fffner.formats.parsing.tags import TagReader, record_from_tokens, share_of_tags
from fffner.records import Record

_CELL = re.compile(r"[^ \t\r]+")


def recognise(source: Source) -> Match:
    """A `.ner` file on its own is half of a pair if it holds only tags, and else may have any format."""
    if source.path is None or source.suffix not in (".words", ".ner"):
        return Match.NO
    is_pair = source.suffix == ".words" or partner(source.path, ".words")
    return clear_if(is_pair or share_of_tags(source.text.head.split()) > 0.9)


def read(source: Source) -> Iterator[Record]:
    path, options, notes = source.path, source.options, source.notes
    if path is None or source.suffix not in (".words", ".ner"):
        raise InputError(f"{source.name} cannot be read as words, which needs a .words and a .ner file of one name.")
    words, ner = (path if source.suffix == suffix else partner(path, suffix) for suffix in (".words", ".ner"))
    if words is None:
        raise InputError(f"{source.name} has no words: {path.with_suffix('.words')} is missing.")
    if ner is None and options.annotated:
        raise InputError(f"{words} has no tags: {words.with_suffix('.ner')} is missing.")
    with ExitStack() as stack:
        streams = {found: stack.enter_context(open_bytes(found)) for found in (words, ner) if found}
        files = [TextFile(stream, str(found), notes, options.encoding) for found, stream in streams.items()]
        reader = TagReader(str(ner), options.tag_names, notes, " ".join(files[-1].head_lines(2000)).split())
        for number, lines in enumerate(zip_longest(*(file.lines() for file in files), fillvalue=(0, "")), 1):
            tokens = _CELL.findall(lines[0][1])
            where = f"{ner}, line {number}"
            tags = [reader.read(tag, where) for tag in _CELL.findall(lines[1][1])] if ner else None
            if tags is not None and len(tags) != len(tokens):
                raise InputError(f"{where}: {len(tags)} tags, but that line of {words.name} has {len(tokens)} words.")
            if tokens or (lines[0][0] and not options.annotated):
                tags = tags or ["O"] * len(tokens)
                yield record_from_tokens(tokens, tags, source=str(words), place=f"line {number}", notes=notes)
