"""The formats that fffner reads, and how a source's format is recognised. A new format is a line in `READERS`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple

from fffner.errors import ConfigError, InputError
from fffner.formats.documents.docx import ZIP_START
from fffner.formats.documents.kinds import MARKDOWN_SUFFIXES
from fffner.formats.options import UnrelatedError, show
from fffner.formats.parsing.source import PROSE_SUFFIXES, Match, Source, on_disk, open_bytes
from fffner.formats.readers import (
    conll,
    conllu,
    delimited,
    docbin,
    documents,
    inline,
    json_records,
    parquet,
    python_data,
    rasa,
    sentence_lines,
    standoff,
    webanno,
    xlsx,
)
from fffner.records import Record


class Format(NamedTuple):
    """A format that fffner reads.

    Attributes:
        recognise: Looks only at a source's name, its first bytes or the head of its text.
        read: Yields the records. It also gets any source that the user says has this format.
        aliases: Other names for `--from`.
        has_columns: Whether `--text-column` applies.
        is_document: Whether its text is taken out of the file, so that offsets do not point into the file.
    """

    recognise: Callable[[Source], Match]
    read: Callable[[Source], Iterator[Record]]
    aliases: tuple[str, ...] = ()
    has_columns: bool = False
    is_document: bool = False


def _document(kind: str, *aliases: str) -> Format:
    return Format(partial(documents.recognise, kind), partial(documents.read, kind), aliases, is_document=True)


def _read_plain_text(source: Source, markdown: bool = False) -> Iterator[Record]:
    """The fallback for a source that no other reader recognises: one record for the file, or one for each line."""
    file, options = source.text, source.options
    if not (source.named or options.format or markdown or source.suffix in PROSE_SUFFIXES):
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
            yield Record(line, source=file.name, place=f"line {number}", markdown=markdown)
    else:
        yield Record(file.whole(), source=file.name, place="line 1", markdown=markdown)


def _recognise_markdown(source: Source) -> Match:
    return Match.POSSIBLE if source.suffix in MARKDOWN_SUFFIXES else Match.NO


_JSON_NAMES = ("jsonl", "argilla", "dataturks", "doccano", "gliner", "huggingface", "label-studio", "prodigy")
# The first clear match wins, or else the first possible one. Binary formats must stand before those that decode text.
READERS = {
    "brat": Format(standoff.recognise_brat, standoff.read_brat),
    "words": Format(sentence_lines.recognise_words, sentence_lines.read_words),
    "parquet": Format(parquet.recognise, parquet.read, has_columns=True),
    "pdf": _document("pdf"),
    "docx": _document("docx"),
    "xlsx": Format(xlsx.recognise, xlsx.read, has_columns=True),
    "docbin": Format(docbin.recognise, docbin.read, aliases=("spacy",)),
    "html": _document("html"),
    "eml": _document("eml", "mail"),
    "python": Format(python_data.recognise, python_data.read, has_columns=True),
    "sagemaker": Format(json_records.recognise_sagemaker, json_records.read_sagemaker),
    "json": Format(json_records.recognise, json_records.read, aliases=_JSON_NAMES, has_columns=True),
    "webanno": Format(webanno.recognise, webanno.read),
    "pubtator": Format(standoff.recognise_pubtator, standoff.read_pubtator),
    "rasa": Format(rasa.recognise, rasa.read),
    "conllu": Format(conllu.recognise, conllu.read),
    "spacy-iob": Format(sentence_lines.recognise_iob, sentence_lines.read_iob),
    "csv": Format(delimited.recognise, delimited.read, aliases=("tsv",), has_columns=True),
    "inline": Format(inline.recognise, inline.read, aliases=("muc",)),
    "conll": Format(conll.recognise, conll.read),
    "markdown": Format(_recognise_markdown, partial(_read_plain_text, markdown=True), aliases=("md",)),
    "text": Format(lambda source: Match.POSSIBLE, _read_plain_text),
}


def format_named(name: str) -> str:
    """The key in `READERS` of a name that the user gave."""
    keys = {alias: key for key, reader in READERS.items() for alias in (key, *reader.aliases)}
    if name.lower() not in keys:
        guess = "".join(f" Did you mean '{close}'?" for close in get_close_matches(name.lower(), keys, 1))
        raise ConfigError(f"Unknown input format {show(name)}.{guess} Expected one of: {', '.join(sorted(keys))}.")
    return keys[name.lower()]


def read_source(source: Source) -> Iterator[Record]:
    """The records of one file, in the format that the options name, or else that its content shows."""
    if source.start.startswith(ZIP_START) and not (source.path and source.stream.seekable()):
        return _read_copy(source)
    key = source.options.format or recognised_format(source)
    reader = READERS[key]
    if source.options.format and not source.named and not reader.recognise(source):
        raise UnrelatedError(f"{source.name} is not in the format '{key}'.")
    if source.options.text_column is not None and source.named and not reader.has_columns:
        raise InputError(f"{source.name} is in the format '{key}', which has no text column to name.")
    return reader.read(source)


def _read_copy(source: Source) -> Iterator[Record]:
    """Only the list of parts, at the end of a zip archive, tells a Word document from a workbook."""
    with on_disk(source) as path, open_bytes(path) as stream:
        yield from read_source(replace(source, stream=stream, start=stream.read(len(source.start)), path=path))


def recognised_format(source: Source) -> str:
    documents.refuse_unread_kind(source)
    possible = []
    for key, reader in READERS.items():
        match = reader.recognise(source)
        if match is Match.CLEAR:
            return key
        if match is Match.POSSIBLE:
            possible.append(key)
    return possible[0]  # plain text is always possible
