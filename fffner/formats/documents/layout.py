"""Finds the lines, table cells and paragraphs of a PDF, which only places words on pages.

Words stay in the order in which they are drawn, which is the reading order in nearly all files, also with columns.
Distances are counted in font sizes.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

# A gap that is wider than this parts two cells, unless it is a stretched space of a justified line.
WIDEST_SPACE, _WIDEST_EQUAL_SPACE, _WIDEST_JUSTIFIED_SPACE, _EQUAL = 0.8, 3.0, 8.0, 1.15
# A justified line is as long as another within so many lines.
_NEIGHBOURS = 3
# A paragraph ends where lines are this much further apart than is usual on the page, or change their size this much.
_PARAGRAPH_PITCH, _OTHER_SIZE = 1.25, 1.2
_CLOSEST_PITCH, _DOUBLE_SPACED = 0.9, 2.6
# Text that goes on further up than this starts the next column, and not the next cell.
_TALLEST_CELL = 8
_ENDS_SENTENCE = re.compile(r"""[.!?:。！？]["'”’)\]]?$""")
# So many paragraphs at each end of a page may be a running header or footer, if they are no longer than this.
_MARGIN_PARAGRAPHS, _MARGIN_CHARACTERS = 3, 150
RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_DIGITS = re.compile(r"\d+")


class Word(NamedTuple):
    """A word, or a run of words with only spaces between them. `bottom` is its baseline, and grows upwards."""

    text: str
    left: float
    right: float
    bottom: float
    size: float


def page_paragraphs(words: Sequence[Word]) -> list[str]:
    """A page's paragraphs, with a line feed where a line wraps, and a tab between cells. A table is one paragraph."""
    runs = list(_runs(_lines(words)))
    separators = _separators(runs)
    parts = [run.text for run in runs[:1]]
    for separator, run in zip(separators, runs[1:], strict=True):
        if separator == " " and _is_hyphenated(parts[-1]):  # within a cell, a line feed would start a row
            separator, parts[-1] = "", parts[-1][:-1] if run.text[0].islower() else parts[-1]
        parts += separator, run.text
    paragraphs: list[list[str]] = []
    for text in filter(None, "".join(parts).split("\n\n")):
        if paragraphs and "\t" in paragraphs[-1][-1].rpartition("\n")[2] and "\t" in text.partition("\n")[0]:
            paragraphs[-1].append(text)
        else:
            paragraphs.append([text])
    return ["\n".join(rows) for rows in paragraphs]


def _is_hyphenated(text: str) -> bool:
    return text.endswith(("-", "\xad", "\u2010")) and text[-2:-1].isalpha()


def _is_level(first: Word, second: Word) -> bool:
    overlap = min(first.bottom + first.size, second.bottom + second.size) - max(first.bottom, second.bottom)
    return overlap > min(first.size, second.size) / 2


def _gap(first: Word, second: Word) -> float:
    """In either direction of writing. It is negative if one lies above the other."""
    return max(second.left - first.right, first.left - second.right) / max(first.size, second.size)


def _lines(words: Sequence[Word]) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for word in words:
        if lines and _is_level(lines[-1][-1], word):
            lines[-1].append(word)
        else:
            lines.append([word])
    return lines


def _runs(lines: list[list[Word]]) -> Iterator[Word]:
    """The parts of the lines between their wide gaps."""
    gaps = [[_gap(*pair) for pair in pairwise(line)] for line in lines]
    cuts = list(map(_wide_gaps, lines, gaps))
    for index, line in enumerate(lines):
        near = range(max(0, index - _NEIGHBOURS), min(len(lines), index + _NEIGHBOURS + 1))
        may_be_justified = cuts[index] and max(gaps[index]) < _WIDEST_JUSTIFIED_SPACE
        if may_be_justified and any(not cuts[other] and _is_flush(line, lines[other]) for other in near):
            yield _joined(line)
        else:
            yield from (_joined(line[start:end]) for start, end in pairwise([0, *cuts[index], len(line)]))


def _wide_gaps(line: list[Word], gaps: list[float]) -> list[int]:
    """The index of the word after each gap that is wide, and is not one of the line's equal spaces."""
    stretched = _EQUAL * min((gap for gap in gaps if gap > 0.1), default=0)
    are_equal = stretched < _WIDEST_EQUAL_SPACE and sum(0.1 < gap <= stretched for gap in gaps) > 1
    are_equal &= not any(" " in word.text for word in line)
    return [index for index, gap in enumerate(gaps, 1) if gap > max(WIDEST_SPACE, stretched * are_equal)]


def _is_flush(line: list[Word], other: list[Word]) -> bool:
    """Whether two lines end at the same place, and start at the same place but for an indent."""
    size = line[0].size
    return abs(line[-1].right - other[-1].right) < size / 10 and abs(line[0].left - other[0].left) < 3 * size


def _joined(words: list[Word]) -> Word:
    """pdfium puts the letters of Arabic and Hebrew in their order of reading, but not always the words."""
    groups = groupby(words, lambda word: not word.text.isascii() and bool(RIGHT_TO_LEFT.search(word.text)))
    ordered = (sorted(group, key=lambda word: -word.left) if is_reversed else group for is_reversed, group in groups)
    text = " ".join(word.text for group in ordered for word in group)
    longest = max(words, key=lambda word: len(word.text))
    return Word(text, min(word.left for word in words), max(word.right for word in words), longest.bottom, longest.size)


def _pitch(first: Word, second: Word) -> float:
    """How far the second lies below the first."""
    return (first.bottom - second.bottom) / max(first.size, second.size)


def _separators(runs: Sequence[Word]) -> list[str]:
    """What stands between each run and the next. A line that wraps within a cell gets a space."""
    pitches = sorted(pitch for pair in pairwise(runs) if _gap(*pair) < 0 and (pitch := _pitch(*pair)) > _CLOSEST_PITCH)
    widest_pitch = _PARAGRAPH_PITCH * min(
        pitches[len(pitches) // 5] if pitches else 1, _DOUBLE_SPACED / _PARAGRAPH_PITCH
    )
    separators: list[str] = []
    cell_before: Word | None = None
    for index, (run, following) in enumerate(pairwise(runs)):
        pitch, is_beside = _pitch(run, following), following.left > run.right
        if _is_level(run, following) or (is_beside and -_TALLEST_CELL < pitch < 0 and not _is_hyphenated(run.text)):
            separator, cell_before = "\t", run
            _unwrap_first_cell(runs, separators, index)
        elif pitch < 0:
            separator, cell_before = "\n" if is_beside and _runs_on(run.text) else "\n\n", None
        elif not _wraps(run, following, widest_pitch):
            separator, cell_before = "\n\n", None
        elif cell_before and following.left > cell_before.right and _gap(run, following) < 0:
            separator = " "
        else:
            separator, cell_before = "\n", None
        separators.append(separator)
    return separators


def _unwrap_first_cell(runs: Sequence[Word], separators: list[str], index: int) -> None:
    """The run after `index` starts a cell. The lines before it that are no higher than that run are one cell too."""
    following = runs[index + 1]
    while index and separators[index - 1] == "\n" and _pitch(runs[index - 1], following) < 0.5:
        index -= 1
        separators[index] = " "


def _wraps(line: Word, following: Word, widest_pitch: float) -> bool:
    """Whether a line and the one below it belong to one paragraph."""
    pitch = _pitch(line, following)
    if _is_hyphenated(line.text) and following.text[0].islower():
        return pitch < 2 * _DOUBLE_SPACED
    if max(line.size, following.size) > _OTHER_SIZE * min(line.size, following.size):
        return following.text[0].islower() and pitch <= widest_pitch
    if _runs_on(line.text):
        return pitch <= (_DOUBLE_SPACED if _is_open(line.text) else widest_pitch)
    return pitch <= widest_pitch and following.left - line.left < line.size / 2


def _runs_on(text: str) -> bool:
    return not _ENDS_SENTENCE.search(text[-2:])


def join_pages(pages: Sequence[list[str]]) -> tuple[str, tuple[int, ...]]:
    """The text of all pages, and the offset at which each starts.

    A paragraph that runs on to the next page stays whole. The footer moves before it, and the header after it.
    """
    edges = [{_shape(text) for text in (*page[:_MARGIN_PARAGRAPHS], *page[-_MARGIN_PARAGRAPHS:])} for page in pages]
    counts = Counter(shape for shapes in edges for shape in shapes)
    margins = {shape for shape, count in counts.items() if len(shape) <= _MARGIN_CHARACTERS and count > 1} | {"0"}
    parts = [_split_margins(page, margins) for page in pages]
    texts: list[str] = []
    starts, size, is_continued = [], 0, False
    for (header, body, footer), (_, next_body, _) in pairwise([*parts, ([], [], [])]):
        continues = bool(body and next_body) and _is_open(body[-1])
        first, rest = (body[:1], body[1:]) if is_continued else ([], body)
        rest, last = (rest[:-1], rest[-1:]) if continues else (rest, [])
        paragraphs = [*first, *header, *rest, *footer, *last]
        separator = "\n" if is_continued else "\n\n" if size and paragraphs else ""
        starts.append(size + len(separator))
        texts.append(separator + "\n\n".join(paragraphs))
        size, is_continued = size + len(texts[-1]), continues and paragraphs[-1] == body[-1]
    return "".join(texts), tuple(starts)


def _shape(text: str) -> str:
    return _DIGITS.sub("0", text)


def _split_margins(page: list[str], margins: set[str]) -> tuple[list[str], list[str], list[str]]:
    """The paragraphs before the page's body, the body, and those after it."""
    body = [index for index, text in enumerate(page) if _shape(text) not in margins]
    start, end = (body[0], body[-1] + 1) if body else (0, 0)
    return page[:start], page[start:end], page[end:]


def _is_open(paragraph: str) -> bool:
    """Whether it is prose that stops within a sentence. A heading, a name or a table row is not."""
    end = paragraph[-_MARGIN_CHARACTERS:]
    return _is_hyphenated(end) or (_runs_on(end) and "\t" not in end and sum(map(str.islower, end.split())) > 1)
