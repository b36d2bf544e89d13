"""From a rule as a user wrote it to a checked `Rule`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import regex

from fffner.config.relabelling import is_type_name
from fffner.errors import InputError
from fffner.formats.decode import without_surrogates
from fffner.formats.faults import show
from fffner.model.rules import Rule

MAX_PHRASE_CHARACTERS = 1000
MAX_REGEX_CHARACTERS = 100_000
# Compiling writes out each counted repeat, so (a{1000}){1000} takes the memory of a million characters.
MAX_REGEX_EXPANSION = 200_000

# An escape, a class of characters, a counted repeat with its least count, or any other character.
_REGEX_PART = re.compile(r"\\[pPN]\{[^{}]*\}|\\.|\[\^?\]?(?:\\.|[^\[\]\\])*\]|\{\s*(\d++)[\d,\s]*\}|.", re.DOTALL)
_EXAMPLE = '{"label": "DRUG", "pattern": "aspirin"}'


def checked_rule(value: object, where: str) -> Rule:
    """`value` is a JSON object or a table's row. Other keys, such as spaCy's `id`, are ignored."""
    if not isinstance(value, Mapping):
        raise InputError(f"{where}: expected a rule such as {_EXAMPLE}, found {show(value)}.")
    fields = {str(key).strip().lower(): cell for key, cell in value.items() if not _is_empty(cell)}
    label = _text(fields.get("label"))
    if label is None or not is_type_name(label := label.strip()):
        raise InputError(f"{where}: a rule needs a 'label', the name of its type; found {show(fields.get('label'))}.")
    if ("pattern" in fields) == ("regex" in fields):
        found = "both" if "regex" in fields else "neither"
        raise InputError(f"{where}: a rule needs a 'pattern', which is a phrase, or a 'regex'. This one has {found}.")
    if "regex" in fields:
        return Rule(label, "regex", _expression(fields["regex"], where))
    rule = _phrase(label, fields["pattern"], where)
    if len(rule.text) > MAX_PHRASE_CHARACTERS:
        raise InputError(f"{where}: the phrase is over the limit of {MAX_PHRASE_CHARACTERS:,} characters.")
    return rule


def _is_empty(cell: object) -> bool:
    """Also true of NaN, which is how pandas writes an empty cell."""
    return cell is None or (isinstance(cell, str) and not cell.strip()) or (isinstance(cell, float) and cell != cell)


def _text(cell: object) -> str | None:
    """JSON and data frames may hold a term such as 747 as a number."""
    is_text = isinstance(cell, str | int | float) and not isinstance(cell, bool)
    return without_surrogates(str(cell)) if is_text else None


def _phrase(label: str, pattern: Any, where: str) -> Rule:
    if isinstance(pattern, str) and pattern.startswith("[{"):  # a token pattern in a table's cell
        with suppress(ValueError, RecursionError):
            pattern = json.loads(pattern)
    if (phrase := _text(pattern)) is not None and not phrase.startswith("[{"):
        return Rule(label, "phrase", " ".join(phrase.split()))
    if isinstance(pattern, list) and all(isinstance(token, Mapping) and len(token) == 1 for token in pattern):
        keys = {str(key).upper() for token in pattern for key in token}
        words = [word for token in pattern for word in token.values()]
        is_plain = bool(words) and all(isinstance(word, str) and word.strip() for word in words)
        if is_plain and (keys == {"LOWER"} or keys <= {"ORTH", "TEXT"}):
            text = without_surrogates(" ".join(" ".join(words).split()))
            return Rule(label, "caseless" if "LOWER" in keys else "phrase", text)
    raise InputError(
        f"{where}: the pattern {show(pattern)} is not a phrase. Of spaCy's token patterns, fffner takes plain words "
        "that are all under LOWER, or all under ORTH or TEXT. Write any other as a 'regex'."
    )


def _expression(value: object, where: str) -> str:
    if (text := _text(value)) is None:
        raise InputError(f"{where}: a regex is a string, found {show(value)}.")
    if "\b" in text:
        raise InputError(rf"{where}: the regex {show(text)} holds a backspace. In JSON, write a word boundary as \\b.")
    if len(text) > MAX_REGEX_CHARACTERS or _expansion(text) > MAX_REGEX_EXPANSION:
        raise InputError(
            f"{where}: the regex {show(text)} is over the limit of {MAX_REGEX_CHARACTERS:,} characters, or of "
            f"{MAX_REGEX_EXPANSION:,} with its counted repeats written out. List terms as patterns, one a rule."
        )
    try:
        regex.compile(text)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{where}: the regex {show(text)} is not valid: {error}.") from None
    return text


def _expansion(expression: str) -> int:
    """About how many parts the expression has once its counted repeats are written out."""
    open_groups, last = [0], 0
    for part in _REGEX_PART.finditer(expression):
        if part[1]:
            repeated = last * max(1, int(part[1][:12]))
            open_groups[-1] += repeated - last
            last = repeated
        elif part[0] == "(":
            open_groups.append(0)
        elif not part[0].isspace():
            last = open_groups.pop() if part[0] == ")" and len(open_groups) > 1 else 1
            open_groups[-1] += last
        if last > MAX_REGEX_EXPANSION:
            return last
    return sum(open_groups)
