"""The spans of a sentence, for the methods that judge them one by one."""

import numpy as np
from numpy.typing import NDArray

from fffner.text.sentences import Sentence

Spans = NDArray[np.int64]  # [spans, 2]: the first word, and the word after the last


def all_spans(words: int, max_words: int | None = None) -> Spans:
    starts, lasts = np.triu_indices(words)
    spans = np.stack([starts, lasts + 1], 1)
    return spans if max_words is None else spans[lasts - starts < max_words]


def is_entity(sentence: Sentence, spans: Spans) -> NDArray[np.bool_]:
    gold = np.zeros((len(sentence.words) + 1,) * 2, dtype=bool)
    for start, end, _ in sentence.entities:
        gold[start, end] = True
    return gold[spans[:, 0], spans[:, 1]]


def negative_spans(sentence: Sentence, max_words: int | None = None) -> Spans:
    spans = all_spans(len(sentence.words), max_words)
    return spans[~is_entity(sentence, spans)]
