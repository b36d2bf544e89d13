"""Splits text into words, in the same way for training and for prediction.

`split_words` finds whole words. `finer_words` then cuts them where an entity may start or end inside one: beside a
particle, a prefix or a unit.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import regex

from fffner.records import Range, Record
from fffner.text.normalising import NormalisedText

# Scripts written without spaces. Each of their characters is a word, so an entity can start at any of them.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
_INSIDE_WORD = rf"[{_LETTER}\p{{M}}\u00ad\u200c\u200d]"
_HAS_UNSPACED = regex.compile(f"[{UNSPACED}]")
_WRAP_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}])\r?\n(?=[{UNSPACED}])")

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


def split_words(text: str) -> list[Range]:
    """The character ranges of a raw text's words."""
    return [match.span() for match in _WORD.finditer(text)]


def normalised(text: str) -> str:
    r"""A name's plain spelling, on one line and with single spaces.

    Args:
        text: A name as it stands in a document. For a whole document, `NormalisedText` also maps the offsets.

    Example:
        ```python
        assert normalised("Soﬁa\nRen-\nwick²") == "Sofia Renwick"
        ```
    """
    return " ".join(_WRAP_IN_UNSPACED.sub("", NormalisedText(text).text).split())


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


CutKind = Literal["korean", "arabic", "hebrew", "units", "codes", "capitals"]
# "codes" and "capitals" would cut every name such as "B12" or "McCoy", so only annotations can turn them on.
USUAL_CUTS: tuple[CutKind, ...] = ("korean", "arabic", "hebrew", "units")
_LONGEST_AFFIX, _SHORTEST_STEM = 5, 2


# Each pattern below matches the empty string at a cut. All repeats are bounded, so a search takes linear time.
def _beside_other_scripts(script: str) -> str:
    """Between the script and a digit or a letter of another, as in "LG전자"."""
    other = rf"[{_LETTER}--[[{script}]&&\p{{L}}]]"
    letter = rf"[[{script}]&&\p{{L}}]"
    return rf"(?={letter})(?<={other}) | (?={other})(?<={letter}\p{{M}}{{0,3}})"


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# Many Korean particles have one form after a vowel and another after a consonant. Unicode orders the syllables in
# runs of 28: the first of a run ends in its vowel, and the ninth in the consonant ㄹ.
_OPEN_SYLLABLES = "".join(map(chr, range(ord("가"), ord("힣"), 28)))
_L_SYLLABLES = "".join(map(chr, range(ord("가") + 8, ord("힣"), 28)))
_AFTER_ANY = _one_of(
    "의 에 에서 에게 에게서 에다 에다가 에는 에선 엔 에겐 한테 한테서 께 께서 도 만 만큼 뿐 부터 까지 보다 처럼 같이 "
    "마다 마저 조차 밖에 대로 하고 더러 쯤 경 째 씩 들 씨 님 측"
)
_AFTER_VOWEL = _one_of("가 는 를 와 랑 나 나마 야 야말로 든 든지 라 라도 라고 라는 라면 라서 란 며 다 여 예요")
_AFTER_CONSONANT = _one_of("이 은 을 과 아 으로 으로서 으로써")
_AFTER_VOWEL_OR_L = _one_of("로 로서 로써")
# A form of "to be", such as 입니다 or 이었다.
_COPULA = (
    "(?:[이였][었겠]?[다라란랑고며나든던자지어여야요에기니습으을는데네죠므][가-힣]{0,3}|입니[다까]|[인일임][데지가까]?)"
)
_PARTICLE = rf"""(?:
    {_AFTER_ANY} | {_COPULA} | (?<=[{_OPEN_SYLLABLES}]){_AFTER_VOWEL} | (?<![{_OPEN_SYLLABLES}]){_AFTER_CONSONANT}
    | (?<=[{_OPEN_SYLLABLES}{_L_SYLLABLES}]){_AFTER_VOWEL_OR_L}
)"""
# Before each of the particles that end a word, but not inside 으로 or a verb's 니다.
_KOREAN = (
    rf"(?<=[가-힣]) (?!(?<=으)로|(?<=[습입합됩]니)다) (?={_PARTICLE}{{1,4}} (?![가-힣])) | "
    + _beside_other_scripts(r"\p{Hangul}")
)

# A letter's vowel marks, and the stroke that stretches an Arabic letter, stay with it.
_MARKS = r"[\p{M}ـ]{0,3}"
_WORD_START = r"(?<![\p{L}\p{M}])"
_TWO_LETTERS = rf"(?![\p{{M}}ـ]) \p{{L}}{_MARKS}\p{{L}}"
# After "and" or "so", and after "in", "to" or "like".
_ARABIC_PREFIXES = rf"(?: [وف]{_MARKS} | (?:[وف]{_MARKS})? [بلك]{_MARKS} )"
_ARABIC = rf"(?<={_WORD_START} {_ARABIC_PREFIXES}) (?={_TWO_LETTERS}) | " + _beside_other_scripts(r"\p{Arabic}ـ")
# After each of "and", "when" or "that", a preposition, and "the". An acronym has a quote before its last letter.
_HEBREW_PREFIXES = rf"(?:ו{_MARKS})? (?:(?:כ{_MARKS})?ש{_MARKS})? (?:[בכלמ]{_MARKS})? (?:ה{_MARKS})?"
_HEBREW = (
    rf"(?<=\p{{Hebrew}}) (?<={_WORD_START} {_HEBREW_PREFIXES}) (?={_TWO_LETTERS} | \p{{L}}[\"'״׳]\p{{L}}) | "
    + _beside_other_scripts(r"\p{Hebrew}")
)

# A few numbers with their units, as in "250mg" or "2h30". Long hashes are not cut, nor are "3rd" and "1990s".
_NUMBER, _UNIT_LETTER = r"\d[\d.,:]{0,14}", rf"[\p{{L}}--[{UNSPACED}\p{{Hangul}}]]"
_WORD_GOES_ON = rf"[{_UNIT_LETTER}\d]"
_MEASURE = rf"(?:{_NUMBER} {_UNIT_LETTER}{{1,3}})"
_UNITS = rf"""
    (?<=\d) (?={_UNIT_LETTER}) (?<=(?<!{_WORD_GOES_ON}) {_MEASURE}{{0,2}} {_NUMBER})
    (?! (?: (?i:st|nd|rd|th) | (?<=\d\d\d0)s ) (?!{_WORD_GOES_ON}) )
    (?= (?:{_UNIT_LETTER}{{1,3}} {_NUMBER}){{0,2}} {_UNIT_LETTER}{{0,12}} (?!{_WORD_GOES_ON}) )
    | (?=\d) (?<=(?<!{_WORD_GOES_ON}) {_MEASURE}{{1,2}})
    (?= {_MEASURE}? {_NUMBER} {_UNIT_LETTER}{{0,12}} (?!{_WORD_GOES_ON}) )
"""
# Wherever a letter and a digit meet, as in "EUR500".
_CODES = r"(?=\d)(?<=\p{L}) | (?<=\d)(?=\p{L})"
# Between a small letter and a capital, as in Zulu "uThandi".
_CAPITALS = r"(?=\p{Lu})(?<=\p{Ll})"
# For each kind, what a text must hold to be worth searching, and the pattern of its cuts.
_PATTERNS: dict[CutKind, tuple[str, str]] = {
    "korean": (r"\p{Hangul}", _KOREAN),
    "arabic": (r"\p{Arabic}", _ARABIC),
    "hebrew": (r"\p{Hebrew}", _HEBREW),
    "units": (r"\d\p{L}", _UNITS),
    "codes": (r"\d", _CODES),
    "capitals": (r"\p{Lu}", _CAPITALS),
}


@dataclass(frozen=True, order=True)
class Affix:
    """A few letters, in lower case, that annotations leave out of an entity: the "ssa" of Finnish "Oulussa".

    With `capital`, it is cut only from a stem that starts with a capital; otherwise only from one that does not.
    """

    side: Literal["start", "end"]
    letters: str
    capital: bool


def cut_offsets(text: str, kind: CutKind) -> list[int]:
    """The character offsets of the text's cuts of one kind."""
    sign, _ = _PATTERNS[kind]
    return [match.start() for match in _pattern(kind).finditer(text)] if regex.search(sign, text) else []


def is_usual_cut(text: str, offset: int) -> bool:
    """Whether one of the usual cuts lies at that character offset."""
    return any(_pattern(kind).match(text, offset) for kind in USUAL_CUTS)


def possible_affixes(word: str) -> Iterator[tuple[int, Affix]]:
    """Each way to cut the word into a stem and an affix, with the offset between the two."""
    for length in range(1, min(_LONGEST_AFFIX, len(word) - _SHORTEST_STEM) + 1):
        yield length, Affix("start", word[:length].lower(), word[length].isupper())
        yield len(word) - length, Affix("end", word[-length:].lower(), word[0].isupper())


def finer_words(
    text: str, words: list[Range], kinds: Iterable[CutKind] = USUAL_CUTS, affixes: Collection[Affix] = ()
) -> list[Range]:
    """The words of `split_words`, split at the cuts of those kinds and beside those affixes."""
    cuts = [offset for kind in kinds for offset in cut_offsets(text, kind)]
    if affixes:
        known = frozenset(affixes)
        inside = cache(lambda word: [offset for offset, affix in possible_affixes(word) if affix in known])
        cuts += (start + offset for start, end in words for offset in inside(text[start:end]))
    return cut_words(words, cuts) if cuts else words


@cache
def _pattern(kind: CutKind) -> regex.Pattern[str]:
    """Compiled on first use, which keeps the start of every command quick."""
    return regex.compile(_PATTERNS[kind][1], regex.VERBOSE | regex.V1)
