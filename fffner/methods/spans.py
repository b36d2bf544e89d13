"""The spans of a sentence and their features, in NumPy alone, for the methods that classify spans."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fffner.text.sentences import Sentence

Floats = NDArray[np.floating[Any]]
Spans = NDArray[np.signedinteger[Any]]  # [spans, 2]: the first word, and the word after the last

# `math.exp` raises an error not far above this.
_LARGEST_EXPONENT = 709

CASE_FEATURES = 5
# A case feature is one among many, so it is scaled up to escape some of the regularisation.
_SPAN_CASE_SCALE = 2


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


def affine(values: Floats, weights: Floats) -> Floats:
    """Apply [features + 1, ...] weights to [rows, features] values."""
    # einsum stays on this thread; a BLAS call would wake a second thread pool that then competes with torch's.
    return np.einsum("ij,j...->i...", values, weights[:-1]) + weights[-1]


def sigmoid(logits: Floats) -> Floats:
    """[values] probabilities in double precision. They equal SciPy's to the last bit; with `np.exp` they would not."""
    exponents = np.minimum(-logits, _LARGEST_EXPONENT).tolist()
    return 1 / (1 + np.fromiter(map(math.exp, exponents), np.float64, len(exponents)))


def softmax(logits: Floats) -> Floats:
    """[rows, classes] probabilities."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def case_features(words: Sequence[str]) -> NDArray[np.float32]:
    """Features of shape [words, CASE_FEATURES], each 0 or 1.

    They say whether the word starts with a capital, with a small letter or with no letter, and whether the previous
    and the next word start with a capital. The first word's capital does not count, and no letter's case counts in a
    sentence that is all in one case.
    """
    text = "".join(words)
    mixed = not (text.islower() or text.isupper())
    capital = np.array([False, False, *(mixed and word[:1].isupper() for word in words[1:]), False])
    small = [mixed and word[:1].islower() for word in words]
    no_letter = [not word[:1].isalpha() for word in words]
    return np.stack([capital[1:-1], small, no_letter, capital[:-2], capital[2:]], 1).astype(np.float32)


def word_features(words: Sequence[str], *vectors: Floats) -> Floats:
    """[words, features], in the vectors' precision: each word's vectors, then its letter case."""
    return np.hstack([*vectors, case_features(words)], dtype=vectors[0].dtype)


def span_features(words: Sequence[str], logits: Floats, spans: Spans) -> Floats:
    """[spans, 18], from letter case and the [words, 3] logits of `word_targets`."""
    starts, ends, inside = -np.logaddexp(0, -logits.T.astype(np.float64))
    no_start, no_end, outside = -np.logaddexp(0, logits.T.astype(np.float64))
    first, after = spans.T
    length = after - first
    inside_sum, no_start_sum, no_end_sum = (np.concatenate([[0], v.cumsum()]) for v in (inside, no_start, no_end))
    all_inside = inside_sum[after] - inside_sum[first]
    unbroken = no_start_sum[after] - no_start_sum[first + 1] + no_end_sum[after - 1] - no_end_sum[first]
    # The neighbour on either side is outside every entity, or at the edge of another entity.
    left = np.concatenate([[0], np.logaddexp(outside, inside + ends)])[first]
    right = np.concatenate([np.logaddexp(outside, inside + starts), [0]])[after]
    edges = [starts[first], ends[after - 1], left, right]
    sums = [all_inside, unbroken, all_inside / length, unbroken / length, np.log(length)]
    capital, small, no_letter, capital_before, capital_after = case_features(words).T
    small_sum = np.concatenate([[0], small.cumsum()])
    case = [feature[edge] for feature in (capital, small, no_letter) for edge in (first, after - 1)]
    case += [small_sum[after] > small_sum[first], capital_before[first], capital_after[after - 1]]
    return np.stack([*edges, *sums, *(_SPAN_CASE_SCALE * feature for feature in case)], 1)


def word_targets(sentence: Sentence) -> NDArray[np.bool_]:
    """[words, 3]: whether each word starts an entity, ends one, or lies inside one."""
    targets = np.zeros((len(sentence.words), 3), dtype=bool)
    for start, end, _ in sentence.entities:
        targets[start, 0] = targets[end - 1, 1] = targets[start:end, 2] = True
    return targets
