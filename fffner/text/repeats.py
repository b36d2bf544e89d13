"""Finds a name again however it is written: in any case, without accents, wrapped, hyphenated or inside an address.

The search runs on the text's letters and digits alone. What stands between and around them is checked afterwards.
"""

import html
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote

import regex

from fffner.records import Range
from fffner.text.common_words import COMMON_WORDS, FUNCTION_WORDS
from fffner.text.phrases import automaton_of
from fffner.text.words import UNSPACED, is_usual_cut

_ACCENTS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f"
# A run of ASCII; an escape of a URL, of JSON or of HTML; or one other letter. Raised letters are footnote marks.
_PIECE = regex.compile(
    rf"""(?P<ascii> [A-Za-z0-9]+ (?![{_ACCENTS}]) )
    | (?P<escape> %[0-7][0-9A-F] | %[C-F][0-9A-F](?:%[89AB][0-9A-F]){{1,3}} | \\u[0-9a-fA-F]{{4}} | &\#?\w{{2,8}}; )
    | [[\p{{L}}\p{{M}}\p{{Nd}}\p{{Nl}}₀-₉]--[\u02b0-\u02ff\u1d2c-\u1dbf\ufe00-\ufe0f]] [{_ACCENTS}]*""",
    regex.VERBOSE | regex.V1,
)
_NO_LETTER = regex.compile(rf"[^\p{{L}}\p{{M}}\p{{N}}]|[{_ACCENTS}]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_LONGEST_GAP = 100
# What may part the letters of one word: invisible characters, a hyphen with or without a line break, and "O'Brien".
_INSIDE_WORD = regex.compile(r"\p{Cf}*+(?:[\p{Pd}\xad\ufffe]|(?<=\xad))[ \p{Cf}]*+(?:[\r\n\f][\s>]*+)?|\p{Cf}+")
_TIGHT_GAP = regex.compile(r",?\p{Zs}*(?:\r?\n *)?|[._-]|%20")
_INSIDE_NUMBER = regex.compile(r"[\s.()/\p{Pd}]{1,3}")
_AFTER_INITIAL = regex.compile(r"\.[\s-]?")
_NEEDS_NO_SPACES = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")
# Where two parts of an identifier meet, as in "IdaBerg", "XMLBerg" or "berg87".
_JOINT = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|(?<=\d)(?=\p{L})|(?<=\p{L})(?=\d)")
_LIKE_A_HASH = regex.compile(r"\d\D+\d|\D\d+\D")
_ADDRESS = regex.compile(r"[@#]\w|://|\w_\w|\w\.[a-z]{2}|[/\\]\w++[/\\]")
_SENTENCE_START = regex.compile(r"(?r)(?:^|[\n\t!?:]|(?<!\b(?:Mrs?|Ms|Dr|Prof))\.)[^\w,;]{0,10}")
_MONTH = "(?:March|April|May|June|August)"
_VERB_OR_MONTH = regex.compile(
    rf"(?:Will|May) (?:I|you|he|she|it|we|they|this|there)\b|{_MONTH} \d|(?<=\d(?:st|nd|rd|th)? (?:of )?){_MONTH}\b"
)
_TIME_OF_DAY = regex.compile(r"(?<=\d ?)[AP]\.?M")
_AMONG_CAPITALS = regex.compile(r"(?<=\p{Lu}{2} )|\p{Lu}+ \p{Lu}{2}")
_INSIDE_TOKEN = regex.compile(r"(?<=[A-Za-z\d])[A-Za-z\d]|(?<=\d)[.,:]\d|(?<=\d[.,:])\d")

# Lengths in letters. A name of this length is unlikely to be part of another word by chance.
_INSIDE_ADDRESS, _INSIDE_CODE, _BEFORE_ENDING, _INSIDE_ANY_WORD = 4, 5, 6, 7
_LONGEST_ENDING = 3
SHORTEST_NUMBER = 5


class Case(IntEnum):
    """The letter case that a repeat needs."""

    ANY = 0
    # It starts with a capital, or stands in an address.
    CAPITAL = 1
    UPPER = 2
    # In capitals, but not a common word among other capitals, nor the "AM" of a time.
    INITIALS = 3


class Form(NamedTuple):
    """One way to write a name.

    Attributes:
        words: As `folded_words` gives them.
        is_tight: Only a space, a comma or a joining mark may part the words. Otherwise anything but a letter may.
    """

    words: tuple[str, ...]
    case: Case = Case.ANY
    is_tight: bool = False

    @property
    def letters(self) -> str:
        return "".join(self.words)


def folded_words(name: str) -> tuple[str, ...]:
    """A name's runs of letters and digits, in lower case and without accents."""
    folded = _Folded(name)
    return tuple(folded.letters[start:end] for start, end in zip(folded.edges, folded.edges[1:], strict=False))


class Repeats:
    """Searches texts for many forms at once, in linear time."""

    def __init__(self, forms: Iterable[Form]) -> None:
        by_letters: dict[str, list[Form]] = {}
        for form in forms:
            by_letters.setdefault(form.letters, []).append(form)
        self._automaton = automaton_of(by_letters.items())

    def find(self, text: str) -> Iterator[tuple[int, int, Form]]:
        """The character range of each repeat, with its form. They may overlap."""
        folded = _Folded(text)
        for last, forms in self._automaton.iter(folded.letters) if self._automaton else ():
            for form in forms:
                if found := folded.repeat(form, last + 1 - len(form.letters), last + 1):
                    yield *found, form


class ExactRepeats:
    """For names that are mostly symbols or a short number, such as "C++" or "3.5", whose letters say too little."""

    def __init__(self, names: Iterable[str]) -> None:
        self._automaton = automaton_of({name: name for name in names}.items())

    def find(self, text: str) -> Iterator[Range]:
        for last, name in self._automaton.iter(text) if self._automaton else ():
            start, end = last + 1 - len(name), last + 1
            if not any(_INSIDE_TOKEN.match(text, edge) for edge in (start, end)):
                yield start, end


@lru_cache(maxsize=1 << 14)
def _fold(piece: str) -> str:
    return _NO_LETTER.sub("", unicodedata.normalize("NFKD", piece).casefold()).translate(_PLAIN_LETTERS)


def _unescaped(escape: str) -> str:
    return chr(int(escape[2:], 16)) if escape[0] == "\\" else html.unescape(unquote(escape))


class _Folded:
    """A text's letters and digits.

    Attributes:
        starts: For each of `letters`, where its character starts in the text. `ends` has where it ends.
        edges: Where each word starts in `letters`, and where the last one ends.
    """

    def __init__(self, text: str) -> None:
        self.text, self.starts, self.ends, self.edges = text, array("I"), array("I"), array("I")
        parts = []
        for match in _PIECE.finditer(text):
            (start, end), piece = match.span(), match[0]
            is_ascii = match.lastgroup == "ascii"
            part = piece.lower() if is_ascii else _fold(_unescaped(piece) if match.lastgroup else piece[0])
            if part and (not self.ends or self.ends[-1] < start):
                self.edges.append(len(self.starts))
            self.starts.extend(range(start, end) if is_ascii else [start] * len(part))
            self.ends.extend(range(start + 1, end + 1) if is_ascii else [end] * len(part))
            parts.append(part)
        self.letters = "".join(parts)
        self.edges.append(len(self.letters))

    def repeat(self, form: Form, first: int, after: int) -> Range | None:
        """The characters to remove, if `letters[first:after]` is a use of the form."""
        edges = self._edges_of(form, first, after)
        if edges is None or not self._has_gaps_of(form, first, after) or not self._has_case_of(form, first, after):
            return None
        return self.starts[edges[0]], self.ends[edges[1] - 1]

    def _edges_of(self, form: Form, first: int, after: int) -> Range | None:
        """Where the repeat starts and ends in `letters`. It takes in the rest of a word that it is only a part of."""
        word_start = self.edges[bisect_right(self.edges, first) - 1]
        word_end = self.edges[bisect_right(self.edges, after - 1)]
        if (word_start, word_end) == (first, after):
            return first, after
        length, is_common = after - first, form.letters in COMMON_WORDS
        # The word may be as long as the text, so only its nearest letters are looked at.
        near = self.letters[max(word_start, first - 8) : min(word_end, after + 8)]
        has_joints = form.case < Case.UPPER and (length >= _INSIDE_CODE or not _LIKE_A_HASH.search(near))
        if first == word_start or self._is_cut(first, has_joints):
            if after == word_end or self._is_cut(after, has_joints):
                return first, after
            if word_end - after <= _LONGEST_ENDING and self._has_ending(form, first, after, word_end):
                return first, word_end
        if form.case >= Case.UPPER or is_common or form.letters.isdigit() or _NEEDS_NO_SPACES.search(near):
            return None
        is_full_name = len(form.words) > 1 and length >= _INSIDE_ANY_WORD
        # A short name counts after initials, as in "imberg", or in the part of an address that names a mailbox.
        is_likely = (
            length >= _BEFORE_ENDING or first - word_start <= 2 or self.text.startswith("@", self.ends[word_end - 1])
        )
        is_in_address = length >= _INSIDE_ADDRESS and is_likely and self._in_address(first)
        return (word_start, word_end) if is_full_name or is_in_address else None

    def _is_cut(self, at: int, has_joints: bool) -> bool:
        """Whether a name can start or end at this place inside a word."""
        text, offset = self.text, self.starts[at]
        if offset == self.starts[at - 1]:
            return False
        if has_joints and _JOINT.match(text, offset):
            return True
        around = text[offset - 1 : offset + 1]
        return not around.isascii() and bool(_NEEDS_NO_SPACES.search(around) or is_usual_cut(text, offset))

    def _has_ending(self, form: Form, first: int, after: int, word_end: int) -> bool:
        """Whether the rest of the word is a plural, or an inflection of a long name."""
        ending, word = self.text[self.starts[after] : self.ends[word_end - 1]], self.letters[first:word_end]
        if word in COMMON_WORDS or not form.letters[-1].isalpha():
            return False
        if form.case >= Case.UPPER:
            return ending == "s"
        plural = "es" if form.letters.endswith(("s", "x", "z", "ch", "sh", "o")) else "s"
        is_long = after - first >= _BEFORE_ENDING and form.letters not in COMMON_WORDS
        return (after - first > 2 and ending.lower() in ("s", plural)) or (is_long and self._is_capital(first))

    def _has_gaps_of(self, form: Form, first: int, after: int) -> bool:
        """Whether the letters are parted only between the form's words, or in a way that leaves a word whole."""
        breaks = set(accumulate(map(len, form.words), initial=first))
        inner = self.edges[bisect_right(self.edges, first) : bisect_right(self.edges, after - 1)]
        if not inner and len(form.words) > 1 and not self._is_capital(first) and not self._in_address(first):
            is_dotted = len(form.words) == after - first
            return (is_dotted or after - first >= _INSIDE_CODE) and form.letters not in COMMON_WORDS
        for at in inner:
            start, end = self.ends[at - 1], self.starts[at]
            is_break = at in breaks and (not form.is_tight or _TIGHT_GAP.fullmatch(self.text, start, end))
            if end - start > _LONGEST_GAP or not (is_break or self._keeps_word_whole(start, end, form)):
                return False
        return True

    def _keeps_word_whole(self, start: int, end: int, form: Form) -> bool:
        before, gap, following = self.text[start - 1], self.text[start:end], self.text[end]
        if before.isdigit() and following.isdigit():
            return len(form.letters) > _BEFORE_ENDING and bool(_INSIDE_NUMBER.fullmatch(gap))
        if following.isupper() and (gap in "'’" or (before.isupper() and _AFTER_INITIAL.fullmatch(gap))):
            return True
        return bool(_INSIDE_WORD.fullmatch(gap) or (gap.isspace() and _NEEDS_NO_SPACES.match(following)))

    def _has_case_of(self, form: Form, first: int, after: int) -> bool:
        text, start, end = self.text, self.starts[first], self.ends[after - 1]
        if text[end - 1 : end + 2] in ("n't", "n’t"):
            return False
        if form.case is Case.INITIALS and _TIME_OF_DAY.match(text, start):
            return False
        if form.case is Case.INITIALS and form.letters in COMMON_WORDS and _AMONG_CAPITALS.match(text, start):
            return False
        if form.case is not Case.CAPITAL:
            return form.case is Case.ANY or text[start:end].isupper()
        if FUNCTION_WORDS.issuperset(form.words):
            return self._is_capital(first) and not _SENTENCE_START.match(text, 0, start)
        return (self._is_capital(first) and not _VERB_OR_MONTH.match(text, start)) or self._in_address(first)

    def _is_capital(self, at: int) -> bool:
        return not self.text[self.starts[at]].islower()

    def _in_address(self, at: int) -> bool:
        """Whether the letter is in an e-mail address, a URL, a path or an identifier."""
        return bisect_right(self._addresses, self.starts[at]) % 2 == 1

    @cached_property
    def _addresses(self) -> list[int]:
        """The start and the end of each address, in turn."""
        tokens = regex.finditer(r"\S+", self.text)
        return [edge for token in tokens if _ADDRESS.search(token[0]) for edge in token.span()]
