"""Rules: phrases and regular expressions that mark entities, the search for them, and their file in a model."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple

import regex

from fffner.decoding import first_come
from fffner.errors import ConfigError, ModelError
from fffner.records import Entity, Range, Record
from fffner.storage.manifest import MANIFEST, RULES, Manifest
from fffner.text.words import finer_words, split_words, words_of

# The processor time that one expression gets for one text.
_SECONDS, _SECONDS_A_CHARACTER = 2.0, 1e-5
# Normalising takes quadratic time on a long run of accents, and no real word is longer than this.
_LONGEST_NORMALISED_WORD = 100
# No word holds a line feed. With one between each two words, phrases match however they were spaced.
_SEPARATOR = "\n"
_BLANK_LINE = regex.compile(r"\n[^\S\n]*+\n")


class Rule(NamedTuple):
    """`text` is a phrase, a phrase that matches in any letter case, or a regular expression."""

    label: str
    kind: Literal["phrase", "caseless", "regex"]
    text: str

    def to_dict(self) -> dict[str, Any]:
        """The rule as it stands in a file of JSON Lines."""
        if self.kind == "caseless":
            return {"label": self.label, "pattern": [{"LOWER": word} for word in self.text.split()]}
        return {"label": self.label, "regex" if self.kind == "regex" else "pattern": self.text}


class _Match(NamedTuple):
    start: int
    end: int
    # The rule's place in the list.
    number: int


class RuleMatcher:
    """The `Labeller` that finds the entities that rules mark. It never changes, so threads can share it."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self.labels = tuple(sorted({rule.label for rule in self.rules}))
        kinds = {rule.kind for rule in self.rules}
        self._phrases = {kind: _automaton(self.rules, kind) for kind in ("phrase", "caseless") if kind in kinds}
        self._expressions = {n: regex.compile(rule.text) for n, rule in enumerate(self.rules) if rule.kind == "regex"}

    def __reduce__(self) -> tuple[type["RuleMatcher"], tuple[tuple[Rule, ...]]]:
        return RuleMatcher, (self.rules,)

    def predict_many(self, texts: Iterable[Record], *, nested: bool = False) -> Iterator[Record]:
        return (replace(record, entities=tuple(self.find(record, nested=nested))) for record in texts)

    def find(self, record: Record, *, nested: bool = False) -> list[Entity]:
        """The matches, with a score of 1. Of two that overlap, the longer wins, then the first, then the rule above.

        Raises:
            ConfigError: An expression ran out of time or memory.
        """
        matches = [*self._phrase_matches(record), *self._expression_matches(record)]
        matches.sort(key=lambda match: (match.start - match.end, match.start, match.number))
        entities = (Entity(start, end, self.rules[n].label, record.text[start:end], 1.0) for start, end, n in matches)
        return first_come(entities, nested=nested)

    def _phrase_matches(self, record: Record) -> Iterator[_Match]:
        if not self._phrases:
            return
        text = record.text
        whole = split_words(text)
        ranges = finer_words(text, whole)
        tokens: Sequence[Range] = ranges if record.words is None else words_of(replace(record, entities=()))
        starts, ends = {start for start, _ in tokens}, {end for _, end in tokens}
        whole_ends = {end for _, end in whole}
        for kind, automaton in self._phrases.items():
            # The text is joined as a phrase is: the parts of one word have nothing between them.
            parts = _comparable([text[start:end] for start, end in ranges], kind)
            joined = [part + _SEPARATOR * (end in whole_ends) for part, (_, end) in zip(parts, ranges, strict=True)]
            places = list(accumulate(map(len, joined), initial=0))
            start_at = {place: start for place, (start, _) in zip(places, ranges, strict=False) if start in starts}
            end_at = {places[n] + len(parts[n]): end for n, (_, end) in enumerate(ranges) if end in ends}
            for last, (length, number) in automaton.iter("".join(joined)):
                if last + 1 in end_at and last + 1 - length in start_at:
                    start, end = start_at[last + 1 - length], end_at[last + 1]
                    if not _BLANK_LINE.search(text, start, end):
                        yield _Match(start, end, number)

    def _expression_matches(self, record: Record) -> Iterator[_Match]:
        seconds = _SECONDS + _SECONDS_A_CHARACTER * len(record.text)
        for number, expression in self._expressions.items():
            try:
                found = list(expression.finditer(record.text, timeout=seconds))
            except (TimeoutError, MemoryError) as error:
                fault = f"timed out after {seconds:.0f} s" if isinstance(error, TimeoutError) else "ran out of memory"
                raise ConfigError(
                    f"The {self.rules[number].label} rule's regex '{expression.pattern[:200]}' {fault} on "
                    f"{record.where}. A repeat inside a repeat, as in (a+)+, is the usual cause. "
                    "Mend it, and store the rules again with `fffner edit MODEL --rules FILE`."
                ) from None
            for match in found:
                if trimmed := match[0].strip():
                    start = match.end() - len(match[0].lstrip())
                    yield _Match(start, start + len(trimmed), number)


def _automaton(rules: Sequence[Rule], kind: str) -> Any:
    """An Aho-Corasick automaton of the phrases of one kind. A phrase's value is its length and its rule's place."""
    import ahocorasick  # the GPU check runs without it

    automaton = ahocorasick.Automaton()
    # Backwards, since the value that is added last stays.
    for number in reversed(range(len(rules))):
        if rules[number].kind == kind:
            phrase = _SEPARATOR.join(_comparable(_phrase_words(rules[number].text), kind))
            automaton.add_word(phrase, (len(phrase), number))
    automaton.make_automaton()
    return automaton


def _phrase_words(phrase: str) -> list[str]:
    if phrase.isascii() and phrase.replace(" ", "").isalnum():  # most phrases, and ten times as fast
        return phrase.split()
    return [phrase[start:end] for start, end in split_words(phrase)]


def _comparable(words: list[str], kind: str) -> list[str]:
    """The words with their accents composed and their apostrophes straight, and for a caseless rule in lower case."""
    if kind == "caseless":
        words = [word.casefold() for word in words]
    return [
        word
        if word.isascii() or len(word) > _LONGEST_NORMALISED_WORD
        else unicodedata.normalize("NFC", word).replace("’", "'")
        for word in words
    ]


def save_rules(rules: Sequence[Rule], path: Path) -> None:
    """Write JSON Lines that `--rules` can read again. Without rules, no file is written."""
    if rules:
        lines = (json.dumps(rule.to_dict(), ensure_ascii=False) + "\n" for rule in rules)
        path.write_text("".join(lines), "utf-8", newline="\n")


def load_rules(folder: Path, manifest: Manifest) -> list[Rule]:
    try:
        lines = (folder / RULES).read_bytes().splitlines() if RULES in manifest.files else []
        # One call of the parser is several times as fast as one for each line.
        rules = list(map(_rule, json.loads(b"[%b]" % b",".join(lines))))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder / RULES} is damaged: {error}.") from None
    if {rule.label for rule in rules} != manifest.rules.keys():
        raise ModelError(f"The model {folder} is damaged: the rules' types in {MANIFEST} do not fit {RULES}.")
    return rules


def _rule(fields: dict[str, Any]) -> Rule:
    if "regex" in fields:
        return Rule(fields["label"], "regex", fields["regex"])
    if isinstance(pattern := fields["pattern"], str):
        return Rule(fields["label"], "phrase", pattern)
    return Rule(fields["label"], "caseless", " ".join(token["LOWER"] for token in pattern))
