"""The default encoders for each choice of language."""

from typing import NamedTuple

from fffner.errors import ConfigError


class Encoders(NamedTuple):
    backbone: str
    second: str


ENCODERS = {
    "english": Encoders("google-bert/bert-base-uncased", "FacebookAI/roberta-base"),
    "multilingual": Encoders("google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"),
}


def known_language(name: str) -> str:
    """A key of `ENCODERS`, from a flag or an argument."""
    if name.lower() not in ENCODERS:
        raise ConfigError(f"Unknown language '{name}'. Expected english, or multilingual for any other.")
    return name.lower()
