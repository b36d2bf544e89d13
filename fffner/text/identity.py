"""A key by which to recognise a text that occurs again."""

import unicodedata
from itertools import groupby

import regex

from fffner.storage.hashes import hash_value

_LONG_RUN_OF_MARKS = regex.compile(r"\p{M}{32,}")


def text_key(text: str) -> str:
    """Equal for a text and its tokenised form, which differ only in their spaces."""
    # Normalising sorts each run of marks in quadratic time, unless it is in order already.
    text = _LONG_RUN_OF_MARKS.sub(lambda match: _canonical_order(match[0]), text)
    return hash_value("".join(unicodedata.normalize("NFC", text).split()))


def _canonical_order(marks: str) -> str:
    """The marks decomposed and sorted by combining class. No mark moves past one of class 0."""
    decomposed = "".join(unicodedata.normalize("NFD", mark) for mark in marks)
    runs = groupby(decomposed, lambda mark: unicodedata.combining(mark) > 0)
    return "".join(mark for _, run in runs for mark in sorted(run, key=unicodedata.combining))
