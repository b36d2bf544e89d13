"""The span proposer: linear probes on a frozen backbone say which spans are worth judging.

Three probes judge each word: it starts an entity, ends one, lies inside one. A second model turns their verdicts on a
span's words into the probability that the span is an entity. That model is fitted on cross-validated verdicts, so its
probabilities hold for new text, and one cut-off serves sparse and dense data, short and long entities.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fffner.methods.fff.sampling import Spans, all_spans, is_entity
from fffner.text.sentences import Sentence

Floats = NDArray[np.floating[Any]]

SPAN_FEATURES = 9
_FOLDS = 5
_WORD_C, _SPAN_C = 0.003, 0.3
# Bounds the cost of a sentence that is unlike the training text.
_MOST_CANDIDATES_A_WORD = 4


class Probe(NamedTuple):
    """word_weights: [features + 1, 3] and span_weights: [SPAN_FEATURES + 1], each with its bias last."""

    word_weights: Floats
    span_weights: Floats


def fit_probe(sentences: Sequence[Sentence], vectors: Sequence[Floats]) -> tuple[Probe, list[Floats]]:
    """The probe, and each sentence's [words, 3] logits from probes that saw neither it nor a copy of it."""
    groups = {words: index % _FOLDS for index, words in enumerate(dict.fromkeys(s.words for s in sentences))}
    folds = [groups[sentence.words] for sentence in sentences]
    targets = [_word_targets(sentence) for sentence in sentences]

    def fit_without(fold: int | None) -> Floats:
        kept = [index for index, own in enumerate(folds) if own != fold] or range(len(folds))
        return _fit_words(np.concatenate([vectors[i] for i in kept]), np.concatenate([targets[i] for i in kept]))

    held_out = {fold: fit_without(fold) for fold in set(folds)}
    logits = [affine(own, held_out[fold]) for own, fold in zip(vectors, folds, strict=True)]
    spans = [all_spans(len(sentence.words)) for sentence in sentences]
    features = np.concatenate(list(map(_span_features, logits, spans)))
    span_weights = _fit_logistic(features, np.concatenate(list(map(is_entity, sentences, spans))), C=_SPAN_C)
    return Probe(fit_without(None).astype(np.float32), span_weights.astype(np.float32)), logits


def span_logits(word_logits: Floats, spans: Spans, span_weights: Floats) -> Floats:
    return affine(_span_features(word_logits, spans), span_weights)


def candidates(word_logits: Floats, span_weights: Floats, cutoff: float, max_words: int | None) -> Spans:
    """The spans whose probability reaches `cutoff`, in the order of the text."""
    spans = all_spans(len(word_logits), max_words)
    logits = span_logits(word_logits, spans, span_weights)
    likely = np.flatnonzero(logits >= np.log(cutoff / (1 - cutoff)))
    best = np.argsort(-logits[likely], kind="stable")[: _MOST_CANDIDATES_A_WORD * len(word_logits)]
    return spans[np.sort(likely[best])]


def affine(values: Floats, weights: Floats) -> Floats:
    # einsum stays on this thread; a BLAS call would wake a second thread pool that then competes with torch's.
    return np.einsum("ij,j...->i...", values, weights[:-1]) + weights[-1]


def _span_features(logits: Floats, spans: Spans) -> Floats:
    """[spans, SPAN_FEATURES], from log-probabilities."""
    starts, ends, inside = -np.logaddexp(0, -logits.T.astype(np.float64))
    no_start, no_end, outside = -np.logaddexp(0, logits.T.astype(np.float64))
    first, after = spans.T
    length = after - first
    inside_sum, no_start_sum, no_end_sum = (np.concatenate([[0], v.cumsum()]) for v in (inside, no_start, no_end))
    all_inside = inside_sum[after] - inside_sum[first]
    unbroken = no_start_sum[after] - no_start_sum[first + 1] + no_end_sum[after - 1] - no_end_sum[first]
    # The neighbour on either side is outside every entity, or closes its own.
    left = np.concatenate([[0], np.logaddexp(outside, inside + ends)])[first]
    right = np.concatenate([np.logaddexp(outside, inside + starts), [0]])[after]
    edges = [starts[first], ends[after - 1], left, right]
    return np.stack([*edges, all_inside, unbroken, all_inside / length, unbroken / length, np.log(length)], 1)


def _word_targets(sentence: Sentence) -> NDArray[np.bool_]:
    targets = np.zeros((len(sentence.words), 3), dtype=bool)
    for start, end, _ in sentence.entities:
        targets[start, 0] = targets[end - 1, 1] = targets[start:end, 2] = True
    return targets


def _fit_words(vectors: Floats, targets: NDArray[np.bool_]) -> Floats:
    """Fit on standardised vectors, and fold the standardisation into the weights."""
    mean, deviation = vectors.mean(0), vectors.std(0) + 1e-6
    standard = (vectors - mean) / deviation
    weights = np.stack([_fit_logistic(standard, own, C=_WORD_C, class_weight="balanced") for own in targets.T], 1)
    scaled = weights[:-1] / deviation[:, None]
    return np.vstack([scaled, weights[-1] - mean @ scaled])


def _fit_logistic(features: Floats, targets: NDArray[np.bool_], **options: Any) -> Floats:
    """Weights with the bias last. With one class alone there is nothing to learn, and every answer is "maybe"."""
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    if targets.all() or not targets.any():
        return np.zeros(features.shape[1] + 1)
    with threadpool_limits(1):  # faster at this size, and the same on every machine
        model = LogisticRegression(max_iter=1000, **options).fit(features, targets)
    return np.append(model.coef_[0], model.intercept_)
