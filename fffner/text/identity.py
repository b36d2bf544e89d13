"""Recognises a text that occurs again, and the records that belong to one document."""

import unicodedata
from itertools import groupby
from typing import Any

import regex

from fffner.records import Record
from fffner.storage.hashes import hash_value

_LONG_RUN_OF_MARKS = regex.compile(r"\p{M}{32,}")
_DOCUMENT_KEYS = ("document", "documentid", "docid", "doc")


def document_value(record: Record) -> Any:
    """The document that a record names in its other columns, under a key such as `doc_id` or `Document ID`."""
    values = {regex.sub(r"[\s_-]", "", key).casefold(): value for key, value in record.meta.items()}
    named = (values[key] for key in _DOCUMENT_KEYS if values.get(key) is not None)
    return next((value for value in named if str(value).strip()), None)


def document_id(record: Record) -> str | None:
    """`document_value` as text, so that 7 in one file and "7" in another are the same document."""
    return None if (value := document_value(record)) is None else str(value).strip()


def text_key(text: str) -> str:
    """Equal for a text and its tokenised form, which differ only in their spaces."""
    return hash_value(plain_text(text))


def plain_text(text: str) -> str:
    """The text in composed form, without its spaces."""
    # Normalising sorts each run of marks in quadratic time, unless it is in order already.
    text = _LONG_RUN_OF_MARKS.sub(lambda match: _canonical_order(match[0]), text)
    return "".join(unicodedata.normalize("NFC", text).split())


def _canonical_order(marks: str) -> str:
    """The marks decomposed and sorted by combining class. No mark moves past one of class 0."""
    decomposed = "".join(unicodedata.normalize("NFD", mark) for mark in marks)
    runs = groupby(decomposed, lambda mark: unicodedata.combining(mark) > 0)
    return "".join(mark for _, run in runs for mark in sorted(run, key=unicodedata.combining))
