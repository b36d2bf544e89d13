"""Readable names for entity types."""

import regex

_WORD = regex.compile(r"\p{Lu}+(?=\p{Lu}\p{Ll})|\p{Lu}*[\p{Ll}\p{Lo}\p{Lm}\p{M}]+|[\p{Lu}\p{M}]+|\p{N}+")
_ABBREVIATIONS = {
    "per": "person",
    "pers": "person",
    "loc": "location",
    "org": "organization",
    "misc": "miscellaneous",
    "gpe": "country city state",
    "fac": "facility",
    "norp": "nationality religion politics",
    "fromloc": "from location",
    "toloc": "to location",
    "stoploc": "stop location",
    "idnum": "id number",
    "medicalrecord": "medical record",
}
# These are abbreviations only as a whole label, and ordinary words in a longer one: "price_per_unit".
_ALONE = {"per"}


def readable_name(label: str) -> str:
    """A type's name in lower-case words: "PER" is "person", and "Restaurant_Name" is "restaurant name"."""
    words = [word.lower() for word in _WORD.findall(label)]
    spelled = (word if word in _ALONE and len(words) > 1 else _ABBREVIATIONS.get(word, word) for word in words)
    return " ".join(spelled) or label.lower()
