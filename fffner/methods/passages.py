"""Joins neighbouring sentences into passages, so that a frozen encoder reads each sentence in its context."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

from fffner.encoders.pieces import batches
from fffner.text.sentences import Sentence


@dataclass(frozen=True, slots=True)
class SentenceInPassage(Sentence):
    """A sentence whose words are those of `passage` from `offset` on."""

    passage: tuple[str, ...] = ()
    offset: int = 0


def in_passages(sentences: Iterable[Sentence], size: Callable[[str], int], limit: int) -> Iterator[Sentence]:
    """One record's sentences, in passages of at most `limit` pieces. A window of a longer sentence stays alone."""
    for are_whole, run in groupby(sentences, lambda s: s.core[0] <= 0 and s.core[1] >= len(s.words)):
        for group in batches(run, lambda sentence: sum(map(size, sentence.words)), limit if are_whole else 0):
            passage, offset = tuple(chain.from_iterable(sentence.words for sentence in group)), 0
            for sentence in group:
                fields: dict[str, Any] = {name: getattr(sentence, name) for name in Sentence.__dataclass_fields__}
                yield SentenceInPassage(**fields, passage=passage, offset=offset) if len(group) > 1 else sentence
                offset += len(sentence.words)


def half_in_passages(sentences: list[Sentence], size: Callable[[str], int], limit: int) -> Iterator[Sentence]:
    """For training: every other sentence stays alone, so that the model learns to read single sentences too."""
    pairs = zip(in_passages(sentences, size, limit), sentences, strict=True)
    return (pair[number % 2] for number, pair in enumerate(pairs))


def passage_of(sentence: Sentence) -> tuple[tuple[str, ...], slice]:
    """The words to encode, and where the sentence's own are among them."""
    if isinstance(sentence, SentenceInPassage):
        return sentence.passage, slice(sentence.offset, sentence.offset + len(sentence.words))
    return sentence.words, slice(0, len(sentence.words))


def words_to_encode(sentence: Sentence) -> int:
    """A size for `batches` that keeps a passage in one batch: its first sentence counts for all its words."""
    passage, own = passage_of(sentence)
    return 0 if own.start else len(passage)
