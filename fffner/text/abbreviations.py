"""Finds the abbreviations that a text defines, as in "World Health Organization (WHO)"."""

from collections.abc import Iterator, Sequence

import regex

from fffner.records import Range

# A short form in brackets. Quotes and "the" may stand around it, and a remark may follow it: (the "WHO"; see above).
_SHORT_FORM = regex.compile(
    r"""[(\[\uff08]\s{0,2}(?:the\s)?["'\p{Pi}„]?
    (?P<short>[\p{L}\p{N}][\p{L}\p{N}\p{Pd}&/.+]{1,11}(?:\ [\p{Lu}\p{N}]{1,3})?)
    ["'\p{Pf}“]?\s{0,2}[)\]\uff09,;]""",
    regex.VERBOSE,
)
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Cf}]*(?:['\u2019]s\b)?")
# No long form reaches back over a bracket, a tab, an empty line or the end of a sentence. "St. " and "U.S. " end none.
_BARRIER = regex.compile(r"[()\[\]\uff08\uff09;:!?\t]|\n\s*\n|(?<=\w{4}|\b\p{Ll}+|\s)\.\s", regex.REVERSE)
_BEFORE_BRACKET = regex.compile(r"""\.?["'\p{Pf}]?\s{0,3}""")
# The characters before the bracket that are searched. The bound keeps the time linear.
_LONGEST_FORM = 200
# A word this short can be missing from the initials, as "of" and "and" are.
_SMALL_WORD = 3


def defined_abbreviations(text: str) -> Iterator[tuple[Range, Range]]:
    """Find each "Long Form (LF)", in the order of the text.

    Args:
        text: Any text. The time is linear in its length.

    Yields:
        The character ranges of the long form and of the short form.

    Example:
        ```python
        list(defined_abbreviations("Ask the Harbour Master (HM)."))  # [((8, 22), (24, 26))]
        ```
    """
    for match in _SHORT_FORM.finditer(text):
        short = match["short"]
        letters = [character.lower() for character in short if character.isalnum()]
        capitals = sum(map(str.isupper, short))
        # One capital in a longer word makes a name, such as "(Oslo)".
        if len(letters) < 2 or not capitals or (capitals == 1 and len(short) > _SMALL_WORD and short.isalpha()):
            continue
        ranges = _words_before(text, match.start())[-min(len(letters) + 5, 2 * len(letters) + 1) :]
        words = [text[start:end].lower() for start, end in ranges]
        stem = letters[:-1] if short.endswith("s") and capitals > 1 else letters
        count = _by_initials(stem, words) or _by_letters(stem, words)
        if count and "".join(letters) not in words[-count:] and sum(map(len, words[-count:])) > len(letters):
            yield (ranges[-count][0], ranges[-1][1]), match.span("short")


def _words_before(text: str, bracket: int) -> list[Range]:
    """The words that can be part of a long form which ends at the bracket."""
    first = max(0, bracket - _LONGEST_FORM)
    words = [word.span() for word in _WORD.finditer(text, first, bracket) if word.start() > first or not first]
    if not words or not _BEFORE_BRACKET.fullmatch(text, words[-1][1], bracket):
        return []
    barrier = _BARRIER.search(text, first, words[-1][1])
    return [word for word in words if not barrier or word[0] >= barrier.end()]


def _by_initials(letters: Sequence[str], words: Sequence[str]) -> int:
    """How many of the last words have the letters as their initials, in any order. 0 if there are none."""
    left = list(letters)
    for count, word in enumerate(reversed(words), 1):
        is_small = len(word) <= _SMALL_WORD and count > 1
        if word[0] == left[-1] and not (is_small and len(left) == 1):
            left.pop()
        elif not is_small:
            break
        if not left:
            return count
    last = words[-len(letters) :]
    is_shuffled = sorted(word[0] for word in last) == sorted(letters) and len(last[0]) > _SMALL_WORD
    return len(letters) if is_shuffled and not _by_letters(letters, last) else 0


def _by_letters(letters: Sequence[str], words: Sequence[str]) -> int:
    """The fewest last words that start with the first letter, and hold the others in order."""
    for count in range(1, len(words) + 1):
        characters = iter("".join(words[-count:]))
        if next(characters) == letters[0] and all(letter in characters for letter in letters[1:]):
            return count
    return 0
