"""The places inside a word where an entity may start or end: beside a particle, a prefix or a unit."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import regex

from fffner.records import Range
from fffner.text.words import UNSPACED, cut_words

CutKind = Literal["korean", "arabic", "hebrew", "units", "codes", "capitals"]
# "codes" and "capitals" would cut every name such as "B12" or "McCoy", so they wait until annotations ask for them.
USUAL_CUTS: tuple[CutKind, ...] = ("korean", "arabic", "hebrew", "units")
LONGEST_AFFIX, SHORTEST_STEM = 5, 2

# Each pattern below matches the empty string at a cut. All repeats are bounded, so a search takes linear time.
_ALPHANUMERIC = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"


def _beside_other_scripts(script: str) -> str:
    """Between the script and a digit or a letter of another, as in "LG전자"."""
    other = rf"[{_ALPHANUMERIC}--[[{script}]&&\p{{L}}]]"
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

# A few numbers with their units, as in "250mg" or "2h30". A long hash is none, and "3rd" and "1990s" have no unit.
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
    """A few letters, in lower case, that annotations part from an entity: the "ssa" of Finnish "Oulussa".

    With `capital`, it is parted only from a stem that starts with a capital; otherwise only from one that does not.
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
    """Each way to part the word into a stem and an affix, with the offset between the two."""
    for length in range(1, min(LONGEST_AFFIX, len(word) - SHORTEST_STEM) + 1):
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
