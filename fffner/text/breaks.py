"""Where the sentences of a raw text end. In doubt one does not: a false break loses an entity, a missed one little."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fffner.records import Range
from fffner.text.abbreviations import is_abbreviation, may_be_abbreviation, opens_sentence
from fffner.text.splitting import Splitting

_STOPS = frozenset(".!?…")
# These end a sentence with no space after them. By the version of the rules.
_WIDE_STOPS = {1: frozenset("。！？।؟"), 2: frozenset("。！？।؟॥۔։።")}
_CLOSERS = frozenset("\"')]”’»」』）")
_LONGEST_ABBREVIATION = 8
_VERSION_1_ABBREVIATIONS = frozenset(["approx", "assn", "blvd", "bros", "capt", "corp", "dept", "prof", "sept", "univ"])


class Break(NamedTuple):
    """A sentence starts at the character `offset`, with the word `following`.

    The one before ends in `word` and `stop`. At a blank line, `word` is its last of any kind and `stop` is empty.
    """

    offset: int
    word: str
    stop: str
    gap: str
    following: str
    after_following: str

    @property
    def abbreviation_shape(self) -> str | None:
        """The word's length and first capital, with its stop: "Xxxx." for "Bldg.". No letter of a name shows in it.

        There is none if the word cannot be an abbreviation, or if the next words clearly open a sentence.
        """
        is_short = self.word[:1].isalpha() and len(self.word) <= _LONGEST_ABBREVIATION
        if not is_short or self.stop not in _STOPS or opens_sentence(self.following, self.after_following):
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


def sentence_breaks(text: str, ranges: Sequence[Range], splitting: Splitting) -> Iterator[Break]:
    """The breaks between the words of `split_words`, less those that the splitting knows to be false."""
    words = [text[start:end] for start, end in ranges]
    wide_stops = _WIDE_STOPS[splitting.sentence_rules]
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
            found = Break(offset, words[index - 1], "", gap, word, next_word)
        elif stop is None:
            continue
        else:
            if words[stop] in wide_stops:
                ends = word not in _CLOSERS and word not in wide_stops
            elif not gap or word[0].islower() or word in _STOPS:
                ends = False
            elif splitting.sentence_rules == 1:
                ends = _ends_in_version_1(words, stop)
            else:
                ends = _ends(words, ranges, stop, index)
            if not ends:
                continue
            found = Break(offset, words[stop - 1] if stop else "", words[stop], gap, word, next_word)
        stop = None
        if not (
            found.shape in splitting.false_breaks
            or found.abbreviation_shape in splitting.abbreviation_shapes
            or found.word.lower() + found.stop in splitting.abbreviations
        ):
            yield found


def _ends(words: Sequence[str], ranges: Sequence[Range], stop: int, following: int) -> bool:
    """Whether the stop ends a sentence, given that a space and no small letter come next."""
    # A stop that stands apart from its word, or has a closing quote or bracket after it, is part of no name.
    if not stop or ranges[stop - 1][1] < ranges[stop][0] or following > stop + 1:
        return True
    word, next_word = words[stop - 1], words[following]
    if words[stop] == ".":
        if is_abbreviation(word):
            return False
        previous = words[stop - 2] if stop > 1 else ""
        if previous == "." and ranges[stop - 2][1] < ranges[stop - 1][0]:  # the end of the sentence before
            previous = ""
        in_doubt = may_be_abbreviation(previous, word, next_word)
    else:  # as in the name "Hush! The Lanterns"
        in_doubt = words[stop] in "!?" and word[0].isupper() and word_shape(next_word) in "X0"
    return not in_doubt or opens_sentence(next_word, words[following + 1] if following + 1 < len(words) else "")


def _ends_in_version_1(words: Sequence[str], stop: int) -> bool:
    before = words[stop - 1] if stop else ""
    is_short = len(before) == 1 or (len(before) <= 3 and before.istitle())
    return words[stop] != "." or not (is_short or before.lower() in _VERSION_1_ABBREVIATIONS)
