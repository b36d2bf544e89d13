"""Finds the hyphens and apostrophes that may hold a word together, as in "Anna-Lena" and "O'Marrow".

A model seldom sees enough of them to learn that a name goes on there, so it reads such a name as one word. Each has a
kind, and a model's annotations decide which kinds join. Saved models depend on these rules and word lists.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import regex

from fffner.records import Range
from fffner.text.breaks import OPENERS
from fffner.text.normalising import NAME_LINKS, NAME_SUFFIXES
from fffner.text.words import UNSPACED

JoinKind = Literal[
    "name",  # Anna-Lena Forsby, Marlow-on-Sea, al-Kareshi, Ki-moon
    "pair",  # Rolls-Royce or Paris-London, with no other capitalised word beside it
    "code",  # F-16
    "word",  # part-time
    "suffix",  # London-based
    "prefix",  # anti-Soviet
    "other",  # 10-12, 5-year, milk-free, and scripts without capitals
    "apostrophe",  # O'Marrow
    "particle",  # Jeanne d'Orvel
    "ending",  # Hawai'i or Ankara'da
    "elision",  # d'Orvel or d'Europe, L'Oréal or L'Europe
    "article",  # l'Europe, qu'il
]
# What joins if the annotations say nothing.
USUAL_JOINS: tuple[JoinKind, ...] = ("name", "pair", "code", "word", "apostrophe", "particle", "ending", "elision")

_PART = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
# The look-behind has the word before, any capitalised word before that, and any hyphen between the two.
_JOIN = regex.compile(
    rf"""
    [-'] (?<= (?: (?P<before> \b\p{{Lu}} (?:\.|[\p{{L}}\p{{M}}]{{0,30}}) ) \s{{1,2}} | (?P<hyphen_before>-) )?
              (?P<left> (?:\p{{Lu}}\.){{2,6}} | {_PART}{{1,40}}+ ) . )
    (?= (?P<right>{_PART}{{1,40}}+) (?: (?P<name_after>\s{{1,2}}\p{{Lu}}) | (?P<hyphen_after>-{_PART}) )? )
    """,
    regex.VERBOSE | regex.V1,
)
_PARTICLES = frozenset(["al", "el", "ad", "an", "ar", "as", "ash", "at", "az", "ul", "ud", "ur", "ben", "bin", "аль"])
_ELIDED = frozenset("c d j l m n s t qu jusqu lorsqu puisqu un all dall dell nell sull coll quest quell".split())  # noqa: SIM905
_CLITICS = frozenset(["s", "d", "m", "t", "ll", "re", "ve"])
# The second half of a given name such as "Ki-moon" or "Teng-hsiang" is no longer than this.
_LONGEST_SYLLABLE = 6


class Join(NamedTuple):
    """A hyphen or an apostrophe at the character `offset`, between two words. `compound` is all three."""

    offset: int
    kind: JoinKind
    compound: str


def possible_joins(text: str) -> Iterator[Join]:
    """The joins of a normalised text, in order. The apostrophe of "Tom's" or "don't" is none."""
    for match in _JOIN.finditer(text):
        if kind := _hyphen_kind(match) if match[0] == "-" else _apostrophe_kind(match):
            yield Join(match.start(), kind, match["left"] + match[0] + match["right"])


def joined_words(text: str, words: list[Range], kinds: Collection[JoinKind], edges: Collection[int]) -> list[Range]:
    """The words, made one at each join of those kinds that touches none of the character offsets `edges`."""
    joins = (join.offset for join in possible_joins(text) if join.kind in kinds) if kinds else ()
    inner = {at + side for at in joins if at not in edges and at + 1 not in edges for side in (0, 1)}
    return merged_words(words, inner)


def merged_words(words: Sequence[Range], inner: Collection[int]) -> list[Range]:
    """The words, with each that starts at one of the character offsets `inner` added to the word before it."""
    merged: list[Range] = []
    for word in words:
        if word[0] in inner and merged:
            merged[-1] = merged[-1][0], word[1]
        else:
            merged.append(word)
    return merged


def _hyphen_kind(match: regex.Match[str]) -> JoinKind:
    left, right = match["left"], match["right"]
    if right[0].isupper():
        if left[0].isupper():
            in_name = any(match.group("name_after", "hyphen_before", "hyphen_after")) or _follows_name(match)
            return "name" if in_name else "pair"
        if left in _PARTICLES or (left.islower() and match["hyphen_before"]):
            return "name"
        return "prefix" if left[0].islower() else "other"
    if right[0].isdigit():
        return "code" if left[0].isupper() else "other"
    if not right[0].islower() or left[0].lower() == left[0].upper():
        return "other"
    if right in NAME_SUFFIXES or (len(right) > 5 and right.endswith(("ed", "ing"))):
        return "suffix" if left[0].isupper() else "other"
    if left[0].islower():
        return "word"
    is_link = right in NAME_LINKS and match["hyphen_after"]
    return "name" if is_link or (left.istitle() and len(right) <= _LONGEST_SYLLABLE) else "suffix"


def _apostrophe_kind(match: regex.Match[str]) -> JoinKind | None:
    left, right = match["left"], match["right"]
    # In a script without capitals it is mostly a closing quote, with a particle after it.
    if right.lower() in _CLITICS or any(part[0].lower() == part[0].upper() for part in (left, right)):
        return None
    if left.lower() not in _ELIDED:
        return "apostrophe" if right[0].isupper() or left in "oO" else "ending"
    if right[0].isupper() and left[0] in "dD" and _follows_name(match):
        return "particle"
    return "elision" if right[0].isupper() and (left == "d" or left[0].isupper()) else "article"


def _follows_name(match: regex.Match[str]) -> bool:
    return bool(match["before"]) and match["before"].lower() not in OPENERS
