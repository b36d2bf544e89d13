"""Finds the offsets of entities that a file gives only by their words."""

import re
from collections.abc import Collection, Mapping
from unicodedata import normalize

import regex

from fffner.records import Range
from fffner.text.phrases import automaton_of
from fffner.text.words import UNSPACED

MAX_MENTION_CHARACTERS = 1000

_SPACE = re.compile(r"\s")
_WORD_CHARACTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]"
INSIDE_WORD = regex.compile(rf"{_WORD_CHARACTER}{{2}}|.[\p{{Mn}}\u1161-\u11c2]", regex.V1)
# Korean, Arabic and Hebrew join particles to a name.
_JOINING = regex.compile(r"[\p{Hangul}\p{Arabic}\p{Hebrew}]")


def find_mentions(text: str, mentions: Collection[str]) -> dict[str, list[Range]]:
    """Every occurrence of each mention as whole words. The list of a mention that has none is empty.

    An occurrence that overlaps a longer one is left out, unless the mention stands nowhere else.
    """
    found = _occurrences(_SPACE.sub(" ", text), mentions)
    free: dict[str, list[Range]] = {mention: [] for mention in mentions}
    taken, chosen = bytearray(len(text)), set()
    for mention in sorted(found, key=len, reverse=True):
        for start, end in found[mention]:
            if (start, end) in chosen or not (taken[start] or taken[end - 1]):
                free[mention].append((start, end))
                chosen.add((start, end))
                taken[start:end] = b"\1" * (end - start)
    return {mention: free[mention] or found[mention] for mention in mentions}


def _occurrences(text: str, mentions: Collection[str]) -> Mapping[str, list[Range]]:
    spellings: dict[str, list[str]] = {}
    for mention in mentions:
        written = _SPACE.sub(" ", mention.strip())
        for spelling in {written, normalize("NFC", written), normalize("NFD", written)} - {""}:
            spellings.setdefault(spelling, []).append(mention)
    phrases = automaton_of((spelling, spelling) for spelling in spellings)
    whole: dict[str, list[Range]] = {mention: [] for mention in mentions}
    joined: dict[str, list[Range]] = {mention: [] for mention in mentions}
    for last, spelling in phrases.iter(text) if spellings else ():
        edges = last + 1 - len(spelling), last + 1
        cuts = [match[0] for edge in edges if edge and (match := INSIDE_WORD.match(text, edge - 1))]
        if all(map(_JOINING.search, cuts)):
            for mention in spellings[spelling]:
                (joined if cuts else whole)[mention].append(edges)
    # Korean adds a particle to most names, so there a name counts wherever a word starts with it.
    return {
        mention: sorted(whole[mention] + [edges for edges in joined[mention] if _takes_particle(text, *edges)])
        or joined[mention]
        for mention in mentions
    }


def _takes_particle(text: str, start: int, end: int) -> bool:
    return "가" <= text[end : end + 1] <= "힣" and not text[max(start - 1, 0) : start].isalnum()
