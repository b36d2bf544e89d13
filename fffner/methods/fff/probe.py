"""The span probe: logistic regressions on a frozen backbone pick the spans that the heads score.

Three word models say whether a word starts an entity, ends one, or lies inside one. A span model turns their logits
for a span's words into the probability that the span is an entity. It is fitted on cross-validated logits, so its
probabilities hold for new text, and give a cut-off that suits the data: sparse or dense, short entities or long.
All four also read letter case, which an uncased backbone cannot see. A type model gives a span's type.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fffner.methods.arithmetic import affine, sigmoid
from fffner.methods.span_features import span_features, word_targets
from fffner.methods.spans import Floats, Spans, all_spans, is_entity
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence

_FOLDS = 5
# The inverse strength of the L2 penalty in the word, span and type models.
_WORD_C, _SPAN_C, _TYPE_C = 0.003, 0.3, 0.01
# A case feature is one among many, so it is scaled up to escape some of the regularisation.
_WORD_CASE_SCALE = 10
# The spans below the cut-off hold this share of all spans' probability. Nearly all of them overlap a better span.
_DROPPED_SHARE = 0.07
# The probe's share in a candidate's logits.
_WEIGHT = 0.7
# Above this many training sentences, the probe's weight and cut-off shrink, as the heads learn more than the probe.
_FEW_SENTENCES = 50
# Bounds the cost of a sentence that is unlike the training text.
_MOST_CANDIDATES_A_WORD = 4
# A sentence of n words has n(n + 1) / 2 spans. Above this many in all, the span model is fitted on a sample of them.
# The 500 longest training sentences of CoNLL-2003 have half as many.
_MOST_SPANS = 1_000_000


class Probe(NamedTuple):
    """The fitted models. The last row of each array of weights is the bias."""

    word_weights: Floats  # [features + 1, 3]
    span_weights: Floats  # [SPAN_FEATURES + 1]
    type_weights: Floats  # [features + 1, types]
    cutoff: Floats  # [1]: the lowest probability of a candidate
    weight: Floats  # [1]: the probe's share in a candidate's logits


class Candidates(NamedTuple):
    """A sentence's spans, with the probe's logits."""

    spans: Spans
    is_entity: Floats  # [spans]
    which_type: Floats  # [spans, types]


def fit_probe(
    sentences: Sequence[Sentence], vectors: Sequence[Floats], labels: Sequence[str]
) -> tuple[Probe, list[Floats]]:
    """The probe, and each sentence's [words, 3] logits from probes that saw neither it nor a copy of it.

    `vectors` holds each sentence's `word_features`.
    """
    groups = {words: index % _FOLDS for index, words in enumerate(dict.fromkeys(s.words for s in sentences))}
    folds = [groups[sentence.words] for sentence in sentences]
    targets = [word_targets(sentence) for sentence in sentences]

    def fit_without(fold: int | None) -> Floats:
        kept = [index for index in range(len(folds)) if folds[index] != fold] or range(len(folds))
        return _fit_words(np.concatenate([vectors[i] for i in kept]), np.concatenate([targets[i] for i in kept]))

    held_out = {fold: fit_without(fold) for fold in set(folds)}
    logits = [affine(features, held_out[fold]) for features, fold in zip(vectors, folds, strict=True)]
    scarcity = min(1, _FEW_SENTENCES / len(sentences))
    span_weights, cutoff = _fit_spans(sentences, logits, _DROPPED_SHARE * scarcity)
    weight = np.array([_WEIGHT * scarcity**0.5])
    parts = fit_without(None), span_weights, _fit_types(sentences, vectors, labels), cutoff, weight
    return Probe(*(part.astype(np.float32) for part in parts)), logits


def span_logits(words: Sequence[str], word_logits: Floats, spans: Spans, span_weights: Floats) -> Floats:
    """[spans]: the logit that each span is an entity, from the [words, 3] logits of the word models."""
    return affine(span_features(words, word_logits, spans), span_weights)


def candidates(words: Sequence[str], features: Floats, probe: Probe, max_words: int | None) -> Candidates:
    """The spans whose probability reaches the cut-off, in the order of the text."""
    spans = all_spans(len(words), max_words)
    logits = span_logits(words, affine(features, probe.word_weights), spans, probe.span_weights)
    likely = np.flatnonzero(sigmoid(logits) >= probe.cutoff)
    kept = np.sort(likely[np.argsort(-logits[likely], kind="stable")[: _MOST_CANDIDATES_A_WORD * len(words)]])
    by_word = affine(features, probe.type_weights)
    totals, (first, after) = np.vstack([np.zeros_like(by_word[0]), by_word.cumsum(0)]), spans[kept].T
    return Candidates(spans[kept], logits[kept], (totals[after] - totals[first]) / (after - first)[:, None])


def _fit_words(vectors: Floats, targets: NDArray[np.bool_]) -> Floats:
    mean, deviation = vectors.mean(0), vectors.std(0) + 1e-6
    deviation[-CASE_FEATURES:] = 1 / _WORD_CASE_SCALE
    standard = (vectors - mean) / deviation
    weights = np.stack([_fit_logistic(standard, column, _WORD_C, balanced=True) for column in targets.T], 1)
    return _for_raw_vectors(weights, mean, deviation)


def _fit_spans(sentences: Sequence[Sentence], logits: Sequence[Floats], dropped_share: float) -> tuple[Floats, Floats]:
    """The span model's weights, and the cut-off below which lies `dropped_share` of all spans' probability.

    Above `_MOST_SPANS`, it sees every entity and a random share of the other spans, each weighted by 1 / share.
    """
    share = min(1, _MOST_SPANS / sum(len(s.words) * (len(s.words) + 1) // 2 for s in sentences))
    random = np.random.default_rng(0)
    spans_by_sentence = []
    for sentence in sentences:
        spans = all_spans(len(sentence.words))
        spans_by_sentence.append(spans[is_entity(sentence, spans) | (random.random(len(spans)) < share)])
    features = np.concatenate(list(map(span_features, (s.words for s in sentences), logits, spans_by_sentence)))
    targets = np.concatenate(list(map(is_entity, sentences, spans_by_sentence)))
    sample_weights = np.where(targets, 1, 1 / share)
    weights = _fit_logistic(features, targets, _SPAN_C, sample_weights=sample_weights if share < 1 else None)
    probabilities = sigmoid(affine(features, weights))
    order = probabilities.argsort()
    mass = (probabilities * sample_weights)[order]
    return weights, probabilities[order[np.searchsorted(mass.cumsum(), [dropped_share * mass.sum()])]]


def _fit_types(sentences: Sequence[Sentence], vectors: Sequence[Floats], labels: Sequence[str]) -> Floats:
    """[features + 1, types], fitted on the mean of each entity's words. A type with no entity gets the logit zero."""
    words = np.concatenate(vectors)
    mean, deviation = words.mean(0), words.std(0) + 1e-6
    deviation[-CASE_FEATURES:] = 1
    entities = [
        (features[start:end].mean(0), label)
        for sentence, features in zip(sentences, vectors, strict=True)
        for start, end, label in sentence.entities
    ]
    types = np.array([labels.index(label) for _, label in entities])
    weights = np.zeros((words.shape[1] + 1, len(labels)))
    if len(present := np.unique(types)) > 1:
        standard = (np.array([vector for vector, _ in entities]) - mean) / deviation
        fitted = _fit_logistic(standard, types, _TYPE_C, balanced=True)
        weights[:, present] = fitted if len(present) > 2 else np.outer(fitted, [-0.5, 0.5])
    return _for_raw_vectors(weights, mean, deviation)


def _for_raw_vectors(weights: Floats, mean: Floats, deviation: Floats) -> Floats:
    """Fold a standardisation into weights that were fitted after it."""
    scaled = weights[:-1] / deviation[:, None]
    return np.vstack([scaled, weights[-1] - mean @ scaled])


def _fit_logistic(
    features: Floats,
    targets: NDArray[Any],
    inverse_penalty: float,
    *,
    balanced: bool = False,
    sample_weights: Floats | None = None,
) -> Floats:
    """Weights [features + 1], or [features + 1, classes] for more than two classes. With one class they are zero."""
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    if len(np.unique(targets)) < 2:
        return np.zeros(features.shape[1] + 1)
    model = LogisticRegression(max_iter=1000, class_weight="balanced" if balanced else None)
    # scikit-learn 1.10 replaces C with its inverse, alpha.
    model.set_params(**{"alpha": 1 / inverse_penalty} if "alpha" in model.get_params() else {"C": inverse_penalty})
    with threadpool_limits(1):  # faster at this size, and the same on every machine
        model.fit(features, targets, sample_weights)
    return np.vstack([model.coef_.T, model.intercept_]).squeeze()
