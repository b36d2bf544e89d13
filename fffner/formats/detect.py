"""The formats that fffner reads, and which of them a file has."""

from collections.abc import Iterator
from difflib import get_close_matches

from fffner.errors import ConfigError, InputError
from fffner.formats.faults import UnrelatedError, show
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
from fffner.formats.source import RECORD_SUFFIXES, Format, Match, Source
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
