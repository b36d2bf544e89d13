"""Finds where the sentences, lines and table cells of a raw text end.

In doubt a sentence continues, since a false break can cut an entity in two. Saved models depend on these rules and word
lists. To change one, add a version to `Splitting.sentence_rules`.
"""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from fffner.records import Range
from fffner.text.normalising import NormalisedText
from fffner.text.words import is_unspaced

_STOPS = frozenset(".!?…")
# For each version of the rules, the stops that end a sentence even with no space after them.
_WIDE_STOPS = {1: frozenset("。！？।؟"), 2: frozenset("。！？।؟॥۔։።")}
_CLOSERS = frozenset("\"')]”’»」』）")
_LONGEST_ABBREVIATION = 8
_VERSION_1_ABBREVIATIONS = frozenset(["approx", "assn", "blvd", "bros", "capt", "corp", "dept", "prof", "sept", "univ"])

_ROMAN_NUMERAL = regex.compile(r"(?=[IVX])X{0,3}(?:IX|IV|V?I{0,3})")
_VOWELS = frozenset("aeiouyæøœıаеиоуыэюяіїєъαεηιουω")
_LONGEST_GUESS = 5

# A line is full if the next word would take it past this share of the width. Proportional type makes lines uneven.
_FULL = 0.8
# The width is that of the longest line within so many lines.
_NEIGHBOURS = 2
# Widths in characters. Prose is wrapped between _NARROWEST and _WIDEST. From _WIDE on, a full line counts as prose
# whatever its capitals.
_NARROWEST, _WIDE, _WIDEST = 24, 60, 200
_FEWEST_WORDS = 4
# In prose, at least this share of the words that start with a letter start with no capital.
_SMALL_WORDS = 0.4
_LINE_FEED = regex.compile("\n")
# A line of running text that ends in a capitalised word, and one that starts with such a word and ends the sentence.
_ENDS_IN_NAME = regex.compile(r"(?r)(?:\b\p{Ll}+,? .*)\b\p{Lu}[\w'-]*$")
_STARTS_IN_NAME = regex.compile(r"\s*\p{Lu}[^.!?:]* \p{Ll}+\b[^.!?:]*[.!?](?!\S)")
# What may stand before a tab in a line that is no table row: indentation, and a list item's bullet or number.
_INDENT = regex.compile(r"[^\S\n]*+(?:(?:[-*•]|\(?\w{1,3}[.)][\d.]{0,8})\t)?")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Titles, and parts of addresses, citations and company names. Some could be guessed, but are listed because the name
# after them can look like the start of a sentence: "vs. The Crown".
_KNOWN = _words("""
    mr mrs ms dr prof st mt ft sr jr vs feat cf fr rev gen col lt sgt capt gov sen rep pres hon messrs supt adm maj
    approx assn assoc asst atty ave blvd bldg bros co coll comm corp dept dist ext fig figs govt hosp inc inst intl
    natl ltd para pp sec sect ser sept univ vol vols art amer acad admin chem biol phys proc trans
    abs bzw ca dipl evtl gebr ggf hrsg inkl nr str tel vgl zzgl
    av bd mme mlle ste cie avda dra dña gral lic pág sra srta sta sto núm dott avv ing sig geom profa exmo exma
    dhr mevr drs ul al pl im mgr inż św tzw doc cad mah sok
    ул пр пер пл наб просп бул обл пос дер оз им св ст стр корп кв проф акад доц тов ген гр см рис табл вул
    οδ λεωφ αγ καθ
    डॉ प्रो श्री स्व पं कु मो ডা ডঃ মো
""")
# Short words that often end a sentence, and are no abbreviation.
_SHORT_WORDS = _words("""
    am an as at be by do go he in is it me of on so to up us we ab da er es um zu ja là où va eu yo él sí mí
    он она оно они мы вы его её их нас вас нам вам ему ей да нет там тут год дом раз час так всё все уже ещё
    है हैं था थी थे थीं हो गए गई की दी ली
""")
# Words that start many sentences and few names.
OPENERS = _words("""
    the a an he she it we they i you this that these those there his her its our their my your but and or so yet if
    when while after before then now in on at for as with by from to what who why how however please no not
    der die das ein eine er sie es wir ich im am dann aber und le la les un une il elle ils nous je ce mais
    el los las una en pero het de een он она они мы я это в на но
""")


class Break(NamedTuple):
    """A sentence starts at the character `offset`, with the word `following`.

    The previous sentence ends in `word` and `stop`. At a blank line, `stop` is empty and `word` may be punctuation.
    """

    offset: int
    word: str
    stop: str
    gap: str
    following: str
    after_following: str

    @property
    def abbreviation_shape(self) -> str | None:
        """The word's length and first capital, with its stop: "Xxxx." for "Bldg.". It cannot reveal a name.

        There is none if the word cannot be an abbreviation, or if the next words clearly open a sentence.
        """
        is_short = self.word[:1].isalpha() and len(self.word) <= _LONGEST_ABBREVIATION
        if not is_short or self.stop not in _STOPS or _opens_sentence(self.following, self.after_following):
            return None
        return word_shape(self.word).ljust(len(self.word), "x") + self.stop

    @property
    def shape(self) -> str:
        r"""The break without its letters: "X. 0" for "Block. 7", and "x\n\n•" for a blank line before a bullet."""
        gap = "\n" * min(2, self.gap.count("\n")) or " " * bool(self.gap)
        return word_shape(self.word) + self.stop + gap + word_shape(self.following)


def word_shape(word: str) -> str:
    """X for a word with a capital, x for any other of letters, and 0 for a number. Punctuation stands for itself."""
    first = word[:1]
    return "X" if first.isupper() else "x" if first.isalpha() else "0" if first.isalnum() else first


def sentence_breaks(text: str, ranges: Sequence[Range], version: int) -> Iterator[Break]:
    """The sentence breaks between the words of `split_words`, by that version of the rules."""
    words = [text[start:end] for start, end in ranges]
    wide_stops = _WIDE_STOPS[version]
    stop: int | None = None
    for index in range(1, len(words)):
        if words[index - 1] in _STOPS or words[index - 1] in wide_stops:
            stop = index - 1
        elif words[index - 1] not in _CLOSERS:
            stop = None
        offset, word = ranges[index][0], words[index]
        gap = text[ranges[index - 1][1] : offset]
        next_word = words[index + 1] if index + 1 < len(words) else ""
        if gap.count("\n") > 1:
            yield Break(offset, words[index - 1], "", gap, word, next_word)
            stop = None
        elif stop is not None:
            if words[stop] in wide_stops:
                ends = word not in _CLOSERS and word not in wide_stops
            elif not gap or word[0].islower() or word in _STOPS:
                ends = False
            else:
                ends = _ends_in_version_1(words, stop) if version == 1 else _ends(words, ranges, stop, index)
            if ends:
                yield Break(offset, words[stop - 1] if stop else "", words[stop], gap, word, next_word)
                stop = None


def _ends(words: Sequence[str], ranges: Sequence[Range], stop: int, following: int) -> bool:
    """Whether the stop ends a sentence, given that a space and no small letter come next."""
    # A stop that stands apart from its word, or has a closing quote or bracket after it, is part of no name.
    if not stop or ranges[stop - 1][1] < ranges[stop][0] or following > stop + 1:
        return True
    word, next_word = words[stop - 1], words[following]
    if words[stop] == ".":
        is_initial = _letters(word) == 1 and word[0].isalpha() and word.lower() not in _SHORT_WORDS
        if is_initial or word.lower() in _KNOWN:
            return False
        previous = words[stop - 2] if stop > 1 else ""
        if previous == "." and ranges[stop - 2][1] < ranges[stop - 1][0]:  # the end of the sentence before
            previous = ""
        in_doubt = _may_be_abbreviation(previous, word, next_word)
    else:  # as in the name "Hush! The Lanterns"
        in_doubt = words[stop] in "!?" and word[0].isupper() and word_shape(next_word) in "X0"
    return not in_doubt or _opens_sentence(next_word, words[following + 1] if following + 1 < len(words) else "")


def _ends_in_version_1(words: Sequence[str], stop: int) -> bool:
    before = words[stop - 1] if stop else ""
    is_short = len(before) == 1 or (len(before) <= 3 and before.istitle())
    return words[stop] != "." or not (is_short or before.lower() in _VERSION_1_ABBREVIATIONS)


def _may_be_abbreviation(previous: str, word: str, following: str) -> bool:
    """Whether the word looks like an abbreviation or an ordinal, given the words on both sides of it and its stop."""
    if word[0].isdigit():  # "14. Oktober" and "3.10. Berlin", but not a year
        return all(part.isdigit() and len(part) <= 3 for part in word.split("."))
    if _ROMAN_NUMERAL.fullmatch(word):
        return True
    letters = _letters(word)
    if not word[0].isalpha() or letters > _LONGEST_GUESS or word.lower() in _SHORT_WORDS:
        return False
    if previous == "." or following[0].isdigit() or following == "(":  # "B.Tech. Civil", "chap. 4"
        return True
    if word.lower() == word.upper():  # A script without capitals. Korean has whole words of two letters.
        return letters <= 2 and not "가" <= word[0] <= "힣"
    is_vowel = [unicodedata.normalize("NFD", letter)[0] in _VOWELS for letter in word.lower()]
    if word.islower():
        return letters <= (2 if word.isascii() else 3) or not any(is_vowel)
    if word.isupper() and not following.isupper():  # an acronym, as in "the EU. Prices"
        return False
    return letters <= 3 or (not is_vowel[-1] and (letters == 4 or not is_vowel[-2] or previous[:1].isupper()))


def _opens_sentence(word: str, following: str) -> bool:
    """Whether the two words are like "The door" or "He ran", and unlike the name "The Lanterns"."""
    return word.lower() in OPENERS and not following[:1].isupper() and following != "."


def _letters(word: str) -> int:
    """The length without accents and vowel signs."""
    return sum(map(str.isalnum, word))


class LineBreak(NamedTuple):
    """A line feed at the character `offset`, before the word with the index `word`. `wraps` if it only wraps prose."""

    offset: int
    word: int
    wraps: bool


def line_breaks(text: str, words: Sequence[Range], wraps: Collection[int]) -> Iterator[LineBreak]:
    """The first line feed of each gap between two words. `wraps` is from `wrapping_line_feeds`."""
    if "\n" not in text:
        return
    for index, ((_, end), (start, _)) in enumerate(pairwise(words), 1):
        if (offset := text.find("\n", end, start)) >= 0:
            yield LineBreak(offset, index, offset in wraps)


def wrapping_line_feeds(text: str | NormalisedText) -> set[int]:
    """The offsets of the line feeds that wrap prose. A blank line never does.

    Lines that normalising has joined are measured as they were. In normalised text, a short line wraps too if a
    sentence runs through its end from one capitalised word to another.
    """
    plain, joined = (text, []) if isinstance(text, str) else (text.text, text.joined_lines)
    gaps = sorted([*(match.span() for match in _LINE_FEED.finditer(plain)), *((at, at) for at in joined)])
    lines = [plain[start:end].rstrip() for (_, start), (end, _) in pairwise([(0, 0), *gaps, (len(plain), 0)])]
    widths = list(map(len, lines))

    def wraps(index: int) -> bool:
        line, next_line = lines[index : index + 2]
        return _is_wrapped(line, next_line, _width_around(widths, index)) or bool(
            not isinstance(text, str) and _STARTS_IN_NAME.match(next_line[:_WIDEST]) and _ENDS_IN_NAME.match(line)
        )

    return {
        start for index, (start, end) in enumerate(gaps) if start < end and widths[index] <= _WIDEST and wraps(index)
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


def cell_breaks(text: str) -> list[int]:
    """The offsets of the tabs that part table cells, and of the line feeds before and after each row.

    The tab that indents a line parts nothing if the line before has one too, as in an indented paragraph.
    """
    if "\t" not in text:
        return []
    offsets: list[int] = []
    start, was_row, was_indented = 0, False, False
    for line in text.split("\n"):
        indent = match.end() if (match := _INDENT.match(line)) else 0
        is_row, is_indented = "\t" in line[indent:], "\t" in line[:indent]
        if start and (is_row or was_row):
            offsets.append(start - 1)
        if is_row or (is_indented and not (was_indented and line[:indent].isspace())):
            offsets += (start + at for at, character in enumerate(line) if character == "\t")
        start, was_row, was_indented = start + len(line) + 1, is_row, is_indented and not is_row
    return offsets
