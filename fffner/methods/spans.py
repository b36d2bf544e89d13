"""The spans of a sentence, for the methods that classify spans."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fffner.text.sentences import Sentence

Floats = NDArray[np.floating[Any]]
Spans = NDArray[np.signedinteger[Any]]  # [spans, 2]: the first word, and the word after the last


def all_spans(words: int, max_words: int | None = None) -> Spans:
    starts, lasts = np.triu_indices(words)
    spans = np.stack([starts, lasts + 1], 1)
    return spans if max_words is None else spans[lasts - starts < max_words]


def is_entity(sentence: Sentence, spans: Spans) -> NDArray[np.bool_]:
    """[spans]: whether each span is exactly one of the sentence's entities."""
    gold = np.zeros((len(sentence.words) + 1,) * 2, dtype=bool)
    for start, end, _ in sentence.entities:
        gold[start, end] = True
    return gold[spans[:, 0], spans[:, 1]]


def negative_spans(sentence: Sentence, max_words: int | None = None) -> Spans:
    spans = all_spans(len(sentence.words), max_words)
    return spans[~is_entity(sentence, spans)]
