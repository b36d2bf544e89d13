"""Decides which spellings are one name: those that differ in case or a plural, and a defined abbreviation."""

from collections.abc import Collection, Iterator

import regex

from fffner.records import Record
from fffner.text.abbreviations import defined_abbreviations
from fffner.text.normalising import NormalisedText
from fffner.text.words import normalised

_PERSON_TYPES = regex.compile(
    r"per|pers|persons?|persona|personne|people|(?:first|last|given|family|full|sur)names?|actor|applicant|artist"
    r"|author|character|client|customer|director|doctor|employee|patient|player|speaker|staff|student|witness"
)
_LABEL_WORD = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+")

# The article before a name, a possessive after it, the dots of "U.S.", and the plural of "CDs".
_IGNORED = regex.compile(r"^(?i:the)\s(?=\S)|(?<=\w)'[sS]?$|(?<=\b\p{L})\.|(?<=\p{Lu}[\p{Lu}\d])s\b")
_BETWEEN_WORDS = regex.compile(r"\s+|(?<=\w)\p{Pd}(?=\w)")
# Each step applies to the result of the one before. They give a singular and its plural one stem, which is no word.
_STEM_STEPS = [
    (regex.compile(pattern), ending)
    for pattern, ending in [
        (r"(?<=..)sis$", "se"),
        (r"(?<=..)ies?$", "y"),
        (r"(?<=(?:lea|loa|al|el|ol|ar))ves?$|(?<=(?:kni|wi|li))(?:ves?|fe)$", "f"),
        (r"(?<=\p{L}{2}[^s])s$", ""),
        (r"(?<=..[sxzo]|.[cs]h)e$", ""),
        (r"(?<=\p{L}{2}[^s])s$", ""),
    ]
]
_SINGULARS = {"children": "child", "feet": "foot", "men": "man", "mice": "mouse", "teeth": "tooth", "women": "woman"}
# "WHO (World Health Organization)".
_SHORT_FORM_FIRST = regex.compile(r"\b(?P<short>\p{Lu}[\w&.-]{1,11}) \((?P<long>[^()]{5,150})\)")


def is_person_type(label: str) -> bool:
    """Whether the name of a type, such as PER or patient_name, says that its entities are people."""
    words = [word.lower() for word in _LABEL_WORD.findall(label)]
    owner = [word for word in words if word not in ("name", "names")] or ["person"]
    return bool(words) and (owner[0] == "person" or any(map(_PERSON_TYPES.fullmatch, [owner[-1], "".join(words)])))


def name_key(name: str, label: str = "") -> str:
    """Equal for spellings that differ in letter case, spacing, hyphens, a possessive or an English plural.

    Args:
        name: An entity's text.
        label: Its type. People's names have no plural, so that Williams and William stay apart.

    Example:
        ```python
        assert name_key("Olive Oils") == name_key("olive oil")
        ```
    """
    words = _BETWEEN_WORDS.split(_IGNORED.sub("", normalised(name)).casefold())
    return " ".join(words if is_person_type(label) else map(_stem, words))


def _stem(word: str) -> str:
    word = _SINGULARS.get(word, word)
    for pattern, ending in _STEM_STEPS if word.endswith(("s", "e")) else ():
        word = pattern.sub(ending, word)
    return word


def abbreviations(record: Record, known: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """Each short form that the text defines, with its long form.

    An entity that ends where the long form does takes its place, unless the long form's key is among `known`.
    """
    plain = NormalisedText(record.text)
    ending_at = {entity.end: entity.text for entity in record.entities}
    for (start, end), short in defined_abbreviations(plain.text):
        long = plain.text[start:end]
        if name_key(long) not in known:
            long = ending_at.get(plain.to_original(start, end)[1], long)
        yield plain.text[slice(*short)], normalised(long)
    for match in _SHORT_FORM_FIRST.finditer(plain.text):
        if any(defined_abbreviations(f"{match['long']} ({match['short']})")):
            yield match["short"], normalised(match["long"])
