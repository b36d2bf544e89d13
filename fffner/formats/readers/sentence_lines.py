"""Formats with a tokenised sentence on each line.

spaCy's IOB writes each token as `word|tag` or `word|POS|tag`. A `.words` file has its tags on the same line of the
`.ner` file beside it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import zip_longest

from fffner.errors import InputError
from fffner.formats.options import Context, show
from fffner.formats.parsing.source import Match, Source, clear_if, open_text, partner
from fffner.formats.parsing.tags import TagReader, record_from_tokens, share_of_tags
from fffner.formats.parsing.tokens import DocumentStart, with_document_ids
from fffner.records import Record

_ITEM = re.compile(r"[^ \t\r]+")


def recognise_iob(source: Source) -> Match:
    """A file with only one `word|tag` on each line is a table instead."""
    lines = _sample(source)
    items = [item for line in lines for item in line]
    tags = [item.rpartition("|")[2] for item in items if "|" in item[1:]]
    has_sentences = sum(len(line) > 1 for line in lines) * 2 >= len(lines)
    is_tagged = len(tags) >= max(len(items) * 0.8, 3 if source.strict else 2)
    return clear_if(has_sentences and is_tagged and share_of_tags(tags) >= 0.4)


def read_iob(source: Source) -> Iterator[Record]:
    if source.options.lines:  # A pipe waits for each line's answer, so no document can be held back.
        return (item for item in _iob_sentences(source) if isinstance(item, Record))
    return with_document_ids(_iob_sentences(source))


def _iob_sentences(source: Source) -> Iterator[Record | DocumentStart]:
    items = [item for line in _sample(source) for item in line]
    # A word may hold a bar, so the parts are counted from the end.
    bars = max(Counter(item.count("|") for item in items).most_common(1)[0][0], 1) if items else 1
    reader = TagReader(source, (item.rpartition("|")[2] for item in items))
    for number, line in source.text.lines():
        where = f"{source.name}, line {number}"
        if "-DOCSTART-" in line:
            yield DocumentStart()
        split = [item.rsplit("|", bars) for item in _ITEM.findall(line) if not item.startswith("-DOCSTART-")]
        with source.one_record():
            for parts in split:
                if len(parts) < 2 or not parts[0]:
                    raise InputError(f"{where}: expected word|tag or word|POS|tag, found {show('|'.join(parts))}.")
            if split:
                tokens, tags = [parts[0] for parts in split], [reader.read(parts[-1], where) for parts in split]
                yield record_from_tokens(tokens, tags, source=source.name, place=f"line {number}", notes=source.notes)


def _sample(source: Source) -> list[list[str]]:
    return [items for line in source.text.head_lines(200) if (items := _ITEM.findall(line))]


def recognise_words(source: Source) -> Match:
    """A lone `.ner` file is half of a pair if it holds only tags. Otherwise it may have any format."""
    if source.path is None or source.suffix not in (".words", ".ner"):
        return Match.NO
    is_pair = source.suffix == ".words" or partner(source.path, ".words")
    return clear_if(is_pair or share_of_tags(source.text.head.split()) > 0.9)


def read_words(source: Source) -> Iterator[Record]:
    path, options, notes = source.path, source.options, source.notes
    if path is None or source.suffix not in (".words", ".ner"):
        raise InputError(f"{source.name} cannot be read as words, which needs a .words and a .ner file of one name.")
    words, ner = (path if source.suffix == suffix else partner(path, suffix) for suffix in (".words", ".ner"))
    if words is None:
        raise InputError(f"{source.name} has no words: {path.with_suffix('.words')} is missing.")
    if ner is None and options.annotated:
        raise InputError(f"{words} has no tags: {words.with_suffix('.ner')} is missing.")
    with ExitStack() as stack:
        files = [stack.enter_context(open_text(found, notes, options.encoding)) for found in (words, ner) if found]
        reader = TagReader(Context(str(ner), options, notes), " ".join(files[-1].head_lines(2000)).split())
        for number, lines in enumerate(zip_longest(*(file.lines() for file in files), fillvalue=(0, "")), 1):
            tokens = _ITEM.findall(lines[0][1])
            where = f"{ner}, line {number}"
            with source.one_record():
                tags = [reader.read(tag, where) for tag in _ITEM.findall(lines[1][1])] if ner else ["O"] * len(tokens)
                if len(tags) != len(tokens):
                    raise InputError(
                        f"{where}: {len(tags)} tags, but that line of {words.name} has {len(tokens)} words."
                    )
                if tokens or (lines[0][0] and not options.annotated):
                    yield record_from_tokens(tokens, tags, source=str(words), place=f"line {number}", notes=notes)
