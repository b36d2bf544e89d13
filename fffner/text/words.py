"""Words and their letter case, the same in training and in prediction."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from fffner.records import Range, Record

# Scripts written without spaces. Each of their characters is a word, so an entity can start at any of them.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
_INSIDE_WORD = rf"[{_LETTER}\p{{M}}\u00ad\u200c\u200d]"
_HAS_UNSPACED = regex.compile(f"[{UNSPACED}]")

# These patterns repeat character classes and never groups: the engine keeps state for each repeat of a group.
# "U.S.A.". The look-behind skips the rest of a run of initials that has already failed, as in "A.B.C.D.x".
_INITIALS = rf"""
    (?=\p{{Lu}}\.\p{{Lu}}\.) (?<!\p{{Lu}}\.\p{{Lu}}\.)
    (?>[\p{{Lu}}.]+? (?<=\.) (?!\p{{Lu}}\.)) (?!{_LETTER})
"""
# The "'s" of "Tom's".
_CLITIC = rf"(?<={_LETTER}) ['’] (?i:s|d|m|ll|re|ve) (?!{_LETTER})"
# Letters and digits with their marks, and with a separator between two digits, as in "3,50".
_PLAIN_WORD = rf"{_LETTER} {_INSIDE_WORD}*+ [{_INSIDE_WORD}.,:]*? (?!{_INSIDE_WORD} | (?<=\d)[.,:]\d)"
# A flag before another. \X would count back to the start of the run for each one.
_FLAG = r"\p{Regional_Indicator}{2} (?=\p{Regional_Indicator})"
# Any other character with its marks: punctuation, an emoji, 字.
_SYMBOL = r"(?![\s\x1c-\x1f]) \X"
_WORD = regex.compile("|".join([_INITIALS, _CLITIC, _PLAIN_WORD, _FLAG, _SYMBOL]), regex.VERBOSE | regex.V1)

CASE_FEATURES = 5


def split_words(text: str) -> list[Range]:
    """The character ranges of a raw text's words."""
    return [match.span() for match in _WORD.finditer(text)]


def is_unspaced(text: str) -> bool:
    """Whether the text holds a script that is written without spaces."""
    return not text.isascii() and _HAS_UNSPACED.search(text) is not None


def words_of(record: Record) -> list[Range]:
    """A record's tokens, or else the words of its text. A word is split where an entity starts or ends inside it.

    Tokens of an unspaced script are split as raw text is, since prediction will not have their segmenter.
    """
    text = record.text
    words: list[Range] = []
    for start, end in [(0, len(text))] if record.words is None else record.words:
        if record.words is None or is_unspaced(text[start:end]):
            words += (match.span() for match in _WORD.finditer(text, start, end))
        else:
            words.append((start, end))
    return cut_words(words, (edge for entity in record.entities for edge in (entity.start, entity.end)))


def cut_words(words: Iterable[Range], cuts: Iterable[int]) -> list[Range]:
    """Split the words at those character offsets that fall inside one."""
    edges = sorted(set(cuts))
    result: list[Range] = []
    for start, end in words:
        for edge in edges[bisect_right(edges, start) : bisect_left(edges, end)]:
            result.append((start, edge))
            start = edge
        result.append((start, end))
    return result


def case_features(words: Sequence[str]) -> NDArray[np.float32]:
    """Features of shape [words, CASE_FEATURES], each 0 or 1.

    They say whether the word starts with a capital, with a small letter or with no letter, and whether the previous
    and the next word start with a capital. The first word's capital does not count, and no letter's case counts in a
    sentence that is all in one case.
    """
    text = "".join(words)
    mixed = not (text.islower() or text.isupper())
    capital = np.array([False, False, *(mixed and word[:1].isupper() for word in words[1:]), False])
    small = [mixed and word[:1].islower() for word in words]
    no_letter = [not word[:1].isalpha() for word in words]
    return np.stack([capital[1:-1], small, no_letter, capital[:-2], capital[2:]], 1).astype(np.float32)
