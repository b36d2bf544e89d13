"""Detects whether text is English, and names the default encoders for English and for other languages."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import regex

from fffner.errors import ConfigError
from fffner.records import Record

logger = logging.getLogger(__name__)


class Encoders(NamedTuple):
    backbone: str
    second: str


ENCODERS = {
    "english": Encoders("google-bert/bert-base-uncased", "FacebookAI/roberta-base"),
    "multilingual": Encoders("google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"),
}
STUDENTS = {
    "english": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}

_SAMPLED_RECORDS, _SAMPLED_CHARACTERS = 200, 2000
# One query or tweet is too short for detection, so texts are joined into passages of at least this many characters.
_PASSAGE = 500
# English that is full of names can look like another language, but not by this margin of log-likelihood.
_MARGIN = 25
_FOREIGN_SHARE = 1 / 3
_WORDS = regex.compile(r"(?:https?://|[@#])\S*(*SKIP)(*FAIL)|[\p{L}\p{M}]+")


def known_language(name: str) -> str:
    """A key of `ENCODERS`, from a flag or an argument."""
    if name.lower() not in ENCODERS:
        raise ConfigError(f"Unknown language '{name}'. Expected english, or multilingual for any other.")
    return name.lower()


def language_of(records: Sequence[Record]) -> str:
    """A key of `ENCODERS`: "multilingual" if a third of the text is not English. Order does not matter."""
    import py3langid

    texts = sorted({record.text[:_SAMPLED_CHARACTERS] for record in records})
    passages = [""]
    for text in texts[:: len(texts) // _SAMPLED_RECORDS + 1]:
        if len(passages[-1]) >= _PASSAGE:
            passages.append("")
        passages[-1] += "".join(f"{word.lower()} " for word in _WORDS.findall(text))
    foreign = 0
    for passage in filter(None, passages):
        scores = dict(py3langid.rank(passage))
        foreign += len(passage.encode()) * (max(scores.values()) - scores["en"] > _MARGIN)
    return "multilingual" if foreign > _FOREIGN_SHARE * len("".join(passages).encode()) else "english"


def log_choice(language: str, encoders: Sequence[str]) -> None:
    """Log the detected language and the encoders that were chosen for it."""
    found, other = ("English", "multilingual") if language == "english" else ("not English", "english")
    logger.info(
        "The text is %s, so the model uses %s. --language %s overrides that.", found, " and ".join(encoders), other
    )
