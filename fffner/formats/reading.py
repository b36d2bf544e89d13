"""Reads a file, a folder or standard input, in whichever format it has."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from difflib import get_close_matches
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

from fffner.errors import ConfigError, InputError
from fffner.formats.corrections import apply_corrections
from fffner.formats.options import Notes, ReadOptions, UnrelatedError, logged_notes, show
from fffner.formats.parsing.decode import LivePipe, open_bytes
from fffner.formats.parsing.misreads import watched_for_misreads
from fffner.formats.parsing.objects import read_objects
from fffner.formats.parsing.source import PARTNER_SUFFIXES, RECORD_SUFFIXES, Format, Match, Source, open_source, partner
from fffner.formats.readers import (
    brat,
    conll,
    conllu,
    delimited,
    docbin,
    json_records,
    parquet,
    plain_text,
    pubtator,
    rasa,
    sagemaker,
    spacy_iob,
    webanno,
    words,
    xlsx,
)
from fffner.records import Record

__all__ = ["READERS", "RECORD_SUFFIXES", "format_named", "read_source"]

_JSON_NAMES = ("jsonl", "argilla", "dataturks", "doccano", "gliner", "huggingface", "label-studio", "prodigy")
# The first clear match counts, else the first possible one. Formats that need no decoding come first.
READERS = {
    "brat": Format(brat.recognise, brat.read),
    "words": Format(words.recognise, words.read),
    "parquet": Format(parquet.recognise, parquet.read, has_columns=True),
    "xlsx": Format(xlsx.recognise, xlsx.read, has_columns=True),
    "docbin": Format(docbin.recognise, docbin.read, aliases=("spacy",)),
    "sagemaker": Format(sagemaker.recognise, sagemaker.read),
    "json": Format(json_records.recognise, json_records.read, aliases=_JSON_NAMES, has_columns=True),
    "webanno": Format(webanno.recognise, webanno.read),
    "pubtator": Format(pubtator.recognise, pubtator.read),
    "rasa": Format(rasa.recognise, rasa.read),
    "conllu": Format(conllu.recognise, conllu.read),
    "spacy-iob": Format(spacy_iob.recognise, spacy_iob.read),
    "csv": Format(delimited.recognise, delimited.read, aliases=("tsv",), has_columns=True),
    "conll": Format(conll.recognise, conll.read),
    "text": Format(plain_text.recognise, plain_text.read),
}

_STANDARD_INPUT = "standard input"
_DEFAULTS = ReadOptions()


def format_named(name: str) -> str:
    """The key in `READERS` of a name that the user gave."""
    keys = {alias: key for key, reader in READERS.items() for alias in (key, *reader.aliases)}
    if name.lower() not in keys:
        guess = "".join(f" Did you mean '{close}'?" for close in get_close_matches(name.lower(), keys, 1))
        raise ConfigError(f"Unknown input format {show(name)}.{guess} Expected one of: {', '.join(sorted(keys))}.")
    return keys[name.lower()]


def read_source(source: Source) -> Iterator[Record]:
    """The records of one file, in the format that the options name, or else that its content shows."""
    key = source.options.format or _recognised(source)
    reader = READERS[key]
    if source.options.format and not source.named and not reader.recognise(source):
        raise UnrelatedError(f"{source.name} is not in the format '{key}'.")
    if source.options.text_column is not None and source.named and not reader.has_columns:
        raise InputError(f"{source.name} is in the format '{key}', which has no text column to name.")
    return reader.read(source)


def _recognised(source: Source) -> str:
    possible = []
    for key, reader in READERS.items():
        match = reader.recognise(source)
        if match is Match.CLEAR:
            return key
        if match is Match.POSSIBLE:
            possible.append(key)
    return possible[0]  # plain text is always possible


def read(source: Path | str, options: ReadOptions = _DEFAULTS, notes: Notes | None = None) -> Iterator[Record]:
    """Stream the records of a file, of the files below a folder, or of standard input for "-".

    Warnings, and counts of what was left out, go to `notes` as the reading proceeds.

    Raises:
        InputError: The input is missing or broken, or holds no annotations though `options` asks for them.
        ConfigError: The format or the encoding in `options` is unknown.
    """
    options, notes = _checked(options), notes or Notes()
    name = str(source)
    if not name or "\0" in name:
        raise InputError(f"{name!r} is not the name of a file or folder.")
    if name == "-":
        yield from _read_standard_input(_standard_input(), options, notes)
    else:
        yield from _with_input_errors(_read_path(Path(source), name, options, notes), name, options, notes)


def read_with_pauses(source: str, options: ReadOptions, notes: Notes) -> Iterator[Record | None]:
    """As `read`, with None wherever standard input, read by lines, is about to wait for its next line."""
    pipe = LivePipe.around(_standard_input()) if source == "-" and options.lines else None
    if pipe is None:
        yield from read(source, options, notes)
        return
    yield None
    for record in _read_standard_input(pipe, _checked(options), notes):
        yield record
        if record.place == f"line {pipe.lines}" and pipe.is_quiet():
            yield None


def read_annotations(
    source: Path | str,
    tag_names: Sequence[str] | None = None,
    options: ReadOptions = _DEFAULTS,
    notes: Notes | None = None,
) -> list[Record]:
    """All of an input's annotated records, with corrections applied. Notes go to `notes`, or else the log."""
    with logged_notes() if notes is None else nullcontext(notes) as said:
        records = read(source, replace(options, tag_names=tuple(tag_names)) if tag_names else options, said)
        return apply_corrections(list(records), said)


def read_texts(source: Path | str) -> Iterator[Record]:
    """Stream records that need no annotations; of plain text, one for each line. Notes are logged at the end."""
    with logged_notes() as notes:
        yield from read(source, ReadOptions(annotated=False, lines=True), notes)


def read_values(values: Iterable[Any], name: str, tag_names: Sequence[str] | None = None) -> list[Record]:
    """As `read_annotations`, for the items of a JSON array that are in memory already."""
    options = ReadOptions(tag_names=tuple(tag_names) if tag_names else None)
    placed = ((f"record {number}", value) for number, value in enumerate(values, 1))
    with logged_notes() as notes:
        records = watched_for_misreads(read_objects(placed, name, options, notes), name, notes)
        return apply_corrections(list(_with_input_errors(records, name, options, notes)), notes)


def files_read(source: str) -> Iterator[os.stat_result]:
    """The status of each file that reading `source` may open. What is wrong with it is left to the reading."""
    with suppress(OSError, ValueError, InputError):
        if source == "-":
            yield os.fstat(_standard_input().fileno())
            return
        for path in files_below(Path(source), Notes()) if Path(source).is_dir() else [Path(source)]:
            yield path.stat()
            if (suffix := PARTNER_SUFFIXES.get(path.suffix.lower())) and (other := partner(path, suffix)):
                yield other.stat()


def read_each(folder: Path, options: ReadOptions, notes: Notes) -> Iterator[tuple[Path, Iterator[Record]]]:
    """Each file below a folder, with a lazy reader of it, which raises UnrelatedError for a file of another kind."""
    options = _checked(options)
    for path in files_below(folder, notes):
        if options.format not in (None, "brat", "words") or not _is_read_with_partner(path):
            yield path, _read_file(path, str(path), options, notes, named=False)


def _checked(options: ReadOptions) -> ReadOptions:
    """The options with `format` as a key of the readers, where they name one or ask for plain text."""
    if options.encoding is not None:
        try:
            b"a".decode(options.encoding, "ignore")
        except (LookupError, ValueError):
            raise ConfigError(
                f"Unknown encoding {show(options.encoding)}. Expected a name such as utf-8, utf-16, cp1252 or gb18030."
            ) from None
    key = None if options.format is None else format_named(options.format)
    if options.as_text and key not in (None, "text"):
        raise ConfigError(f"--as-text and --from {options.format} contradict each other. Give one of them.")
    return replace(options, format="text" if options.as_text else key)


def _with_input_errors(records: Iterator[Record], name: str, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    """The records of a whole input, which has to be readable, of a known kind, and annotated if `options` says so."""
    empty = True
    try:
        for record in records:
            empty = False
            yield record
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or name}: {error.strerror or error}.") from error
    except UnrelatedError as error:
        raise InputError(" ".join([str(error), *notes.messages()])) from None
    if empty and options.annotated:
        raise InputError(" ".join([f"{name} holds no annotations.", *notes.messages()]))


def _standard_input() -> BufferedIOBase:
    if sys.stdin is None:
        raise InputError("Standard input is closed.")
    return cast(BufferedIOBase, sys.stdin.buffer)


def _read_standard_input(stream: BufferedIOBase, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    records = _read_stream(stream, _STANDARD_INPUT, None, options, notes, named=True)
    return _with_input_errors(records, _STANDARD_INPUT, options, notes)


def _read_path(path: Path, name: str, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    yield from (
        _read_folder(path, options, notes) if path.is_dir() else _read_file(path, name, options, notes, named=True)
    )


def _read_folder(folder: Path, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    found = False
    for path, records in read_each(folder, options, notes):
        try:
            yield from records
            found = True
        except UnrelatedError:
            notes.pass_over(str(path))
    if not found:
        wanted = "annotation files" if options.annotated else ".txt, .md or annotation files"
        raise UnrelatedError(f"{folder} holds no {wanted}.")


def files_below(folder: Path, notes: Notes, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files in order of name. Links are followed, except back to a folder above."""
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name == "__MACOSX":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from files_below(path, notes, above)
        elif not path.exists():
            raise InputError(f"Cannot read {path}: it is a link to nothing.")
        else:
            notes.pass_over(str(path))


def _is_read_with_partner(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".txt", ".ner") and partner(path, PARTNER_SUFFIXES[suffix]) is not None


def _read_file(path: Path, name: str, options: ReadOptions, notes: Notes, *, named: bool) -> Iterator[Record]:
    with open_bytes(path) as stream:
        yield from _read_stream(stream, name, path, options, notes, named=named)


def _read_stream(
    stream: BufferedIOBase, name: str, path: Path | None, options: ReadOptions, notes: Notes, *, named: bool
) -> Iterator[Record]:
    with open_source(stream, name, path, options, notes, named=named) as source:
        yield from watched_for_misreads(read_source(source), name, notes)
