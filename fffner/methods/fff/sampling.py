"""Draws the negative spans, those that are no entity, that a sentence trains on in one epoch."""

import numpy as np
from numpy.typing import NDArray

from fffner.methods.spans import Spans
from fffner.text.sentences import Sentence

# The paper counts an entity as ten words, CoNLL's ratio of words to entities.
_WORDS_FOR_AN_ENTITY = 10


def paper_count(words: int, entities: int, alpha: float) -> int:
    """How many negative spans the paper draws from a sentence."""
    return int(alpha * (words + _WORDS_FOR_AN_ENTITY * entities))


def overlap_weights(sentence: Sentence, spans: Spans) -> NDArray[np.float64]:
    """The paper's weight: exp(c / length), for a span with c words that lie in entities."""
    inside = np.zeros(len(sentence.words) + 1)
    for start, end, _ in sentence.entities:
        inside[start + 1 : end + 1] = 1
    totals = inside.cumsum()
    return np.exp((totals[spans[:, 1]] - totals[spans[:, 0]]) / (spans[:, 1] - spans[:, 0]))


def rank_weights(count: int) -> NDArray[np.float64]:
    """The weights of spans that the probe has ranked, most entity-like first."""
    return (np.arange(count) + 2.0) ** -1.5


def draw(spans: Spans, weights: NDArray[np.float64], count: int, random: np.random.Generator) -> Spans:
    """A weighted subset, without replacement. A short sentence may have fewer than `count` spans to give."""
    if count >= len(spans):
        return spans
    return spans[random.choice(len(spans), count, replace=False, p=weights / weights.sum())]
