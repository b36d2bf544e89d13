"""Tells the line breaks that only wrap prose from those that mean something, as in a list or an address."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from fffner.records import Range
from fffner.text.words import is_unspaced

# A line is full if the next word would take it past this share of the width. Proportional type makes lines uneven.
_FULL = 0.8
# The width is that of the longest line within so many lines.
_NEIGHBOURS = 2
# In characters. Prose is wrapped at no less than the first width, and no more than the last. From the second on, a
# full line is taken for prose whatever its capitals.
_NARROWEST, _WIDE, _WIDEST = 24, 60, 200
_FEWEST_WORDS = 4
# In prose, at least this share of the words that start with a letter start with no capital.
_SMALL_WORDS = 0.4


class LineBreak(NamedTuple):
    """It stands at the character `offset`, before the word with the index `word`."""

    offset: int
    word: int
    wraps: bool


def line_breaks(text: str, words: Sequence[Range]) -> Iterator[LineBreak]:
    """One for each gap between two words that holds a line feed. A blank line wraps nothing."""
    if "\n" not in text:
        return
    wraps = _wraps(text)
    for index, ((_, end), (start, _)) in enumerate(pairwise(words), 1):
        if (offset := text.find("\n", end, start)) >= 0:
            yield LineBreak(offset, index, offset in wraps)


def _wraps(text: str) -> set[int]:
    """The offsets of the line feeds that wrap prose."""
    lines = text.split("\n")
    widths = [len(line.rstrip()) for line in lines]
    ends = accumulate(len(line) + 1 for line in lines)
    return {
        end - 1
        for index, (end, (line, next_line)) in enumerate(zip(ends, pairwise(lines), strict=False))
        if widths[index] <= _WIDEST and _is_wrapped(line.rstrip(), next_line, _width_around(widths, index))
    }


def _width_around(widths: Sequence[int], index: int) -> int:
    """The width of the longest line nearby in the same paragraph."""
    width = widths[index]
    for step in (-1, 1):
        for other in range(index + step, index + step * (_NEIGHBOURS + 1), step):
            if not 0 <= other < len(widths) or not widths[other]:
                break
            width = max(width, widths[other])
    return width


def _is_wrapped(line: str, next_line: str, width: int) -> bool:
    words, next_words = line.split(), next_line.split(maxsplit=1)
    if not words or not next_words or next_words[0] in ("-", "*", "•") or next_words[0].endswith(":"):
        return False
    if is_unspaced(line[-1]):  # These scripts wrap anywhere, and their characters are twice as wide.
        return 2 * len(line) >= max(_NARROWEST, 2 * _FULL * width)
    spelled = [word for word in words if word[0].isalpha()]
    is_prose = len(spelled) >= _FEWEST_WORDS - 1 and len(words) >= _FEWEST_WORDS
    is_prose &= sum(not word[0].isupper() for word in spelled) >= _SMALL_WORDS * len(spelled)
    filled = len(line) + 1 + len(next_words[0])
    if filled < max(_NARROWEST, _FULL * width):
        return is_prose and next_words[0].isalpha() and next_words[0].islower()
    return is_prose or filled >= _WIDE
