"""The unlabelled sentences that a method may learn from. They lie beside its prepared files."""

from collections.abc import Iterable
from pathlib import Path

from fffner.storage.documents import Document
from fffner.text.sentences import Sentence

_FILE = "unlabelled.json"


class _Unlabelled(Document):
    sentences: list[tuple[str, ...]]


def write_unlabelled(sentences: Iterable[Sentence], prepared: Path) -> None:
    _Unlabelled(sentences=[sentence.words for sentence in sentences]).write(prepared / _FILE)


def read_unlabelled(prepared: Path) -> list[Sentence]:
    if not (prepared / _FILE).exists():
        return []
    return [Sentence(words, ()) for words in _Unlabelled.read(prepared / _FILE).sentences]
