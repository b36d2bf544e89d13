"""Searches a text for many phrases in one pass."""

from collections.abc import Iterable
from typing import Any

import ahocorasick


def automaton_of(phrases: Iterable[tuple[str, Any]]) -> Any:
    """An Aho-Corasick automaton of phrases and their values. Of two equal phrases, the later one's value stays.

    Its `iter(text)` yields the last character's offset and the value of each match, and fails if there is no phrase.
    """
    automaton = ahocorasick.Automaton()
    for phrase, value in phrases:
        automaton.add_word(phrase, value)
    automaton.make_automaton()
    return automaton
