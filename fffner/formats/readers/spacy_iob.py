"""spaCy's IOB lines: a sentence a line, with each token written `word|tag` or `word|POS|tag`."""

import re
from collections import Counter
from collections.abc import Iterator

from fffner.errors import InputError
from fffner.formats.options import show
from fffner.formats.parsing.document_ids import DocumentStart, with_document_ids
from fffner.formats.parsing.source import Match, Source, clear_if
from fffner.formats.parsing.tags import TagReader, record_from_tokens, share_of_tags
from fffner.records import Record

_ITEM = re.compile(r"[^ \t\r]+")


def recognise(source: Source) -> Match:
    """A file with one such item on each line is a table instead."""
    lines = _sample(source)
    items = [item for line in lines for item in line]
    tags = [item.rpartition("|")[2] for item in items if "|" in item[1:]]
    if len(tags) < max(len(items) * 0.8, 3 if source.strict else 2) or sum(len(line) > 1 for line in lines) * 2 < len(
        lines
    ):
        return Match.NO
    return clear_if(share_of_tags(tags) >= 0.4)


def read(source: Source) -> Iterator[Record]:
    if source.options.lines:  # A pipe waits for each line's answer, so no document can be held back.
        return (item for item in _records(source) if isinstance(item, Record))
    return with_document_ids(_records(source))


def _records(source: Source) -> Iterator[Record | DocumentStart]:
    items = [item for line in _sample(source) for item in line]
    # A word may hold a bar, so the parts are counted from the end.
    bars = max(Counter(item.count("|") for item in items).most_common(1)[0][0], 1) if items else 1
    reader = TagReader(source.name, source.options.tag_names, source.notes, (i.rpartition("|")[2] for i in items))
    for number, line in source.text.lines():
        where = f"{source.name}, line {number}"
        if "-DOCSTART-" in line:
            yield DocumentStart()
        split = [item.rsplit("|", bars) for item in _ITEM.findall(line) if not item.startswith("-DOCSTART-")]
        for parts in split:
            if len(parts) < 2 or not parts[0]:
                raise InputError(f"{where}: expected word|tag or word|POS|tag, found {show('|'.join(parts))}.")
        if split:
            tokens, tags = [parts[0] for parts in split], [reader.read(parts[-1], where) for parts in split]
            yield record_from_tokens(tokens, tags, source=source.name, place=f"line {number}", notes=source.notes)


def _sample(source: Source) -> list[list[str]]:
    return [items for line in source.text.head_lines(200) if (items := _ITEM.findall(line))]
