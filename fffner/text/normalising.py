"""Gives a text its plain spelling, and keeps the way back to the original's offsets.

Saved models depend on these rules and word lists. To change one, add a version to `Splitting.normalisation`.
"""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import regex

from fffner.records import Range, Record

# Characters that stand for exactly one other. Chinese and Japanese keep their own commas, brackets and stops.
_SAME_LENGTH = {
    **dict.fromkeys("\xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))), " "),
    **dict.fromkeys("\u2010\u2011\u2012\u2212\ufe63", "-"),
    **dict.fromkeys("’\u02bc", "'"),
    **dict.fromkeys("\v\x85\u2028", "\n"),
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F) if chr(code) not in "！？，：；（）～"},
    **dict(zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True)),
}
_ONE_FOR_ONE = regex.compile(rf"[{''.join(_SAME_LENGTH)}] | (?<=\p{{L}})[‘´`](?=\p{{L}})".replace(" ", ""))

# Soft hyphens, zero-width characters and the marks that set the direction of writing.
_INVISIBLE = r"\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
# Joiners and variation selectors are part of the spelling in Persian, in Indian scripts and in emoji, and only there.
_JOINERS = r"\u200c\u200d\ufe00-\ufe0f"
_NEEDS_NO_JOINER = r"\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\s\p{P}0-9"
# Ligatures, letters of another width or font, and the shaped letters and radicals that PDFs give.
_VARIANTS = r"ĲĳſǄ-ǌǱ-ǳ\u2f00-\u2fd5\ufb00-\ufdf9\ufe70-\ufefc\uff66-\uffdc\U0001d400-\U0001d7ff"
_RAISED_DIGITS = "⁰¹²³⁴-⁹"
_RAISED = rf"{_RAISED_DIGITS}⁺⁻⁽⁾˒ᵃᵇᶜᵈᵉᶠ†‡"
_LINE_END = r"(?:\r\n?|[\n\f])"
_CHANGE = regex.compile(
    rf"""
    (?P<hyphen> [-\xad] [ {_INVISIBLE}]{{0,8}}+ {_LINE_END}{{1,3}}+ [ {_INVISIBLE}]{{0,80}}+ (?=[\p{{L}}\p{{N}}]) )
    | (?P<invisible> [{_INVISIBLE}] | (?<![^{_NEEDS_NO_JOINER}{_INVISIBLE}]) [{_JOINERS}]++ (?!\u20e3) )
    | (?P<line> [ ]?(?:\r\n?|\n)\f | [ ]?\f(?:\r?\n)? | [ ]?\r\n? | [ ]\n | \u2029 )
    | (?P<raised> [{_RAISED}] (?:,?[{_RAISED}]){{0,20}} )
    | (?P<variant> [{_VARIANTS}] [ﾞﾟ]? )
    | (?P<composed> [\p{{L}}\p{{M}}] \p{{NFC_QC=Maybe}}{{1,8}} | \p{{NFC_QC=No}} )
    """,
    regex.VERBOSE,
)
# Every change holds one of these, at most `_LEAD` characters after its start.
_LEAD = 9
_SIGN = regex.compile(rf"[{_INVISIBLE}{_JOINERS}{_RAISED}{_VARIANTS}\r\f\u2029\P{{NFC_QC=Yes}}]|[- ]\n")

_LONGEST_PART, _LONGEST_ROW = 40, 1000
_WORD_BEFORE = regex.compile(rf"(?r)[\p{{L}}\p{{M}}\d{_INVISIBLE}]{{0,{_LONGEST_PART}}}")
_WORD_AFTER = regex.compile(rf"[\p{{L}}\p{{M}}\d]{{0,{_LONGEST_PART}}}")
_WORDS_AND_HYPHENS = regex.compile(r"[\p{L}\p{M}-]+")
_UNITS = frozenset(["Hz", "inch", "mol", "rad", "sec", "min", "sin", "cos", "tan", "log"])

# The small words between the parts of a name, as in "Marlow-on-Sea" or "Saint-Jean-de-Luz".
NAME_LINKS = frozenset(
    """on upon under by in of the and next super le la les de du des en sur sous et aux am an im ob der den van von
    del di da do dos das y i e o al el ul ur ud us na на""".split()  # noqa: SIM905
)
# What follows a name and a hyphen, and is no part of the name: "London-based".
NAME_SUFFIXES = frozenset(
    """based born bound led owned run backed held made built funded sponsored controlled related linked listed
    registered brokered ruled area wide style like type era free only specific friendly speaking language""".split()  # noqa: SIM905
)
# "Dear-\nborn" is one word, and "London-\nborn" is two.
_SHORTEST_BEFORE_SUFFIX = 5
# Fewer capitals than this, on the two lines together, are two acronyms: "US-\nEU".
_SHORTEST_IN_CAPITALS = 6


class _Changed(NamedTuple):
    """The stretches that differ, in the original or in the normalised text. The first is empty."""

    starts: list[int]
    ends: list[int]

    def add(self, start: int, end: int) -> None:
        self.starts.append(start)
        self.ends.append(end)


class NormalisedText:
    r"""A text as models and rules read it, with a map between its offsets and the original's.

    Ligatures, full-width letters, unusual spaces, hyphens and apostrophes become the plain ones, and accents are
    composed. Invisible characters and footnote marks go. A word that is hyphenated at a line's end becomes whole.
    Any other line break becomes a line feed. Letter case and tabs stay.

    Args:
        original: Any text.
        footnote_marks: Keep footnote marks, as words of their own.
        hyphens: Take every hyphen at a line's end for a real one. Only the line break goes.

    Attributes:
        text: The normalised text.
        joined_lines: The offsets in `text` at which a line break was taken out.

    Example:
        ```python
        plain = NormalisedText("Soﬁa left Portu-\ngal")
        start = plain.text.index("Portugal")
        assert plain.to_original(start, start + len("Portugal")) == (10, 20)
        ```
    """

    def __init__(self, original: str, *, footnote_marks: bool = False, hyphens: bool = False) -> None:
        self._keeps_marks, self._keeps_hyphens = footnote_marks, hyphens
        self._source = source = _ONE_FOR_ONE.sub(lambda match: _SAME_LENGTH.get(match[0], "'"), original)
        self.joined_lines: list[int] = []
        self._old, self._new = _Changed([0], [0]), _Changed([0], [0])
        parts: list[str] = []
        for start, end, spelling in self._changes():
            new_start = self._new.ends[-1] + start - self._old.ends[-1]
            parts += source[self._old.ends[-1] : start], spelling
            self._old.add(start, end)
            self._new.add(new_start, new_start + len(spelling))
            if not spelling and not {*"\r\n\f"}.isdisjoint(source[start:end]):
                self.joined_lines.append(new_start)
        self.text = "".join(parts) + source[self._old.ends[-1] :]

    def to_original(self, start: int, end: int) -> Range:
        """The original's range for `text[start:end]`. What was taken out at its two edges stays outside it."""
        return _mapped(start, end, self._new, self._old)

    def from_original(self, start: int, end: int) -> Range:
        """The range in `text` for a range of the original. It is empty if all of that was taken out."""
        return _mapped(start, end, self._old, self._new)

    @property
    def keeps_offsets(self) -> bool:
        """Whether every offset is the same in both texts."""
        return len(self._old.starts) == 1

    @property
    def inner_offsets(self) -> set[int]:
        """The offsets in `text` that the original lacks, as between the two letters of a ligature."""
        changed = zip(*self._new, strict=True)
        return {at for start, end in changed for at in range(start + 1, end) if not self.text[at - 1].isspace()}

    def record(self, original: Record) -> Record:
        """The original's record, with the normalised text, and its entities and tokens moved there."""
        if self.text == original.text:
            return original
        moved = ((entity, *self.from_original(entity.start, entity.end)) for entity in original.entities)
        entities = tuple(replace(entity, start=a, end=b, text=self.text[a:b]) for entity, a, b in moved)
        words = original.words and tuple(self.from_original(*word) for word in original.words)
        return replace(original, text=self.text, entities=entities, words=words)

    def _changes(self) -> Iterator[tuple[int, int, str]]:
        """Each stretch that changes, with its new spelling."""
        for match in _possible_changes(self._source):
            (start, end), found = match.span(), match[0]
            spelling = ""
            if match.lastgroup == "hyphen":
                if (kept := self._kept_of_line_end(start, end)) is None:
                    continue
                start += kept
            elif match.lastgroup == "line":
                spelling = "\n\n" if found == "\u2029" else "\n"
            elif match.lastgroup == "raised":
                spelling = self._raised(start, end)
            elif match.lastgroup != "invisible":
                spelling = unicodedata.normalize("NFKC" if match.lastgroup == "variant" else "NFC", found)
            if spelling != found and (match.lastgroup != "variant" or " " not in spelling):
                yield start, end, spelling

    def _kept_of_line_end(self, start: int, end: int) -> int | None:
        """How many characters stay of a hyphen and the line break after it: 0, 1, or None if the lines stay apart."""
        text = self._source
        left, right = _word_before(text, start), _word_after(text, end)
        if text[start] == "\xad":
            return 0 if left else None
        is_row = "\t" in text[max(0, start - _LONGEST_ROW) : start].rpartition("\n")[2].lstrip()
        if not left or is_row or (text.count("\n", start, end) > 1 and not right.islower()):
            return None
        if self._keeps_hyphens or not (left[-1].isalpha() or unicodedata.category(left[-1])[0] == "M"):
            return 1
        whole, hyphenated = ((left + hyphen + right).lower() in self._spellings for hyphen in ("", "-"))
        if whole != hyphenated:
            return int(hyphenated)
        follows_hyphen = text.endswith("-", 0, start - len(left))
        leads_to_hyphen = text.startswith("-", end + len(right))
        is_link = (follows_hyphen and left in NAME_LINKS) or (leads_to_hyphen and right in NAME_LINKS)
        return int(is_link or _is_compound(left, right))

    @cached_property
    def _spellings(self) -> set[str]:
        """The text's words and hyphenated pairs. They show how it spells a word that a line's end has parted."""
        compounds = [word.split("-") for word in set(_WORDS_AND_HYPHENS.findall(self._source.lower()))]
        return {"-".join(parts[at : at + size]) for parts in compounds for at in range(len(parts)) for size in (1, 2)}

    def _raised(self, start: int, end: int) -> str:
        """Powers, charges and isotopes stay as they are: m², Ca²⁺, ¹⁴C. Any other raised mark is a footnote's."""
        text = self._source
        mark, left, right = text[start:end], _word_before(text, start), _word_after(text, end)
        if mark[0] not in "†‡⁽" and _is_formula(left, mark, right):
            return mark
        return f" {mark} " if self._keeps_marks else " " * bool(left and right)


def _possible_changes(text: str) -> Iterator[regex.Match[str]]:
    """The matches of `_CHANGE`. Skipping to each sign of one is many times as fast as trying it at every character."""
    done = 0
    while (sign := _SIGN.search(text, done)) and (match := _CHANGE.search(text, max(done, sign.start() - _LEAD))):
        yield match
        done = match.end()


def _is_compound(left: str, right: str) -> bool:
    """Whether the two parts look like two words, and not like the halves of one."""
    if left in ("Mc", "Mac"):
        return False
    if left.isupper() and right.isupper():
        return not (left + right).isalpha() or len(left) == 1 or len(left + right) < _SHORTEST_IN_CAPITALS
    if not right[:1].isalpha() or right[0].isupper() or len(left) == 1 or left.isupper():
        return True
    return right in NAME_SUFFIXES and left.istitle() and len(left) >= _SHORTEST_BEFORE_SUFFIX


def _is_formula(left: str, mark: str, right: str) -> bool:
    """Whether the raised mark belongs to a number, a symbol or a unit, given the words that touch it."""
    if not left:
        return 0 < len(right) <= 2 and right[0].isupper()
    if not (unit := left.lstrip("0123456789")):
        return len(left) < 4  # not a year
    is_symbol = unit.islower() and len(unit) <= 2 if len(unit) > 1 else unit.lower() != unit.upper()
    return is_symbol or unit in _UNITS or mark[-1] in "⁺⁻"


def _word_before(text: str, offset: int) -> str:
    match = _WORD_BEFORE.match(text, 0, offset)
    return "".join(filter(str.isprintable, match[0])) if match else ""


def _word_after(text: str, offset: int) -> str:
    match = _WORD_AFTER.match(text, offset)
    return match[0] if match else ""


def _mapped(start: int, end: int, source: _Changed, target: _Changed) -> Range:
    """A range that touches a changed stretch covers all of its counterpart."""
    (starts, ends), (target_starts, target_ends) = source, target
    at = bisect_right(starts, start) - 1
    first = target_starts[at] if start < ends[at] else target_ends[at] + start - ends[at]
    at = max(0, bisect_left(starts, end) - 1)
    return first, max(first, target_ends[at] + max(0, end - ends[at]))
