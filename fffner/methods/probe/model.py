"""Four small models turn words' features into scored spans.

1. The word model, a ridge regression, says whether a word starts an entity, ends one or lies in one, and of which type.
2. The edge model turns those outputs, for a word and its neighbours, into probabilities of the first three.
3. The span model gives the probability that a span is an entity.
4. The type model, a ridge regression on the mean of a span's words and on the word before, gives its type.

The second and third, and the fourth's temperature, are fitted on outputs for sentences that were left out, so their
probabilities hold for new text. They start from weights that already work, so a single sentence is enough.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from fffner.methods.arithmetic import affine
from fffner.methods.probe.linear import count_within, fit_logistic, fit_ridge
from fffner.methods.probe.scoring import (
    OUTPUT_SCALE,
    Weights,
    edge_features,
    features_of_spans,
)
from fffner.methods.probe.self_training import self_trained
from fffner.methods.probe.type_model import fit_types
from fffner.methods.span_features import word_targets
from fffner.methods.spans import Floats, all_spans, is_entity
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence

# The ridge penalty, for each feature, and those of the logistic regressions.
_WORD_PENALTY = 0.7
_EDGE_PENALTY, _SPAN_PENALTY = 10, 3
# Letter case is scaled up by this, to escape some of the penalty.
_CASE_SCALE = 10
# A feature's variance is drawn towards the usual one, as if by this many more words.
_PRIOR_WORDS = 20
# Before any fitting, an edge's logit is this slope times the word model's output above this level.
_PRIOR_SLOPE, _PRIOR_LEVEL = 10, 0.4
# Before any fitting, the span model's weights on the first of `span_features`, and its bias.
_PRIOR_SPAN_WEIGHTS, _PRIOR_SPAN_BIAS = (0.5, 0.5, 0.25, 0.25, 0.25, 0.25), 1
# The edge and span models have few weights, and learn from at most this many words and spans.
_MOST_WORDS, _MOST_SPANS = 8000, 300_000
# A span has at most this many words, or half as many again as the longest entity seen.
_LONGEST_SPAN = 10


def fit(
    sentences: Sequence[Sentence],
    features: Sequence[Floats],
    labels: Sequence[str],
    seed: int,
    unlabelled: Iterable[tuple[Sentence, Floats]] | None = None,
) -> tuple[Weights, list[Floats]]:
    """The weights, and the word model's outputs for each sentence: as if left out, for the first `_MOST_WORDS` words.

    `features` holds each sentence's `word_features`, and each unlabelled sentence comes with its own. Sentences with
    the same words are left out together.
    """
    copies: dict[tuple[str, ...], dict[object, int]] = defaultdict(dict)
    for index, sentence in enumerate(sentences):
        copies[sentence.words][sentence.entities] = index
    # A random order, since only the first groups may reach the edge and span models.
    groups = [list(found.values()) for found in copies.values()]
    groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    longest = max(_LONGEST_SPAN, *(3 * (end - start) // 2 for s in sentences for start, end, _ in s.entities))
    with threadpool_limits(1):  # the same result on every machine
        scale = _scale(features)
        words, outputs = _fit_words(
            sentences, features, groups, labels, scale, min(_MOST_WORDS, _MOST_SPANS // longest)
        )
        left_out = dict(zip((index for group in groups for index in group), outputs, strict=False))
        checked = [sentences[index] for index in left_out]
        edges = _fit_edges(checked, outputs)
        spans = _fit_spans(checked, outputs, edges, longest)
        types = fit_types(sentences, features, groups, labels, scale)
    weights = Weights(*(np.asarray(array, np.float32) for array in (words, edges, spans, types.weights, [longest])))
    if unlabelled is not None:
        weights = weights._replace(types=self_trained(types, weights, unlabelled).astype(np.float32))
    return weights, [left_out[i] if i in left_out else affine(rows, weights.words) for i, rows in enumerate(features)]


def _scale(features: Sequence[Floats]) -> Floats:
    """[features]: what brings each to a variance of about 1."""
    count = sum(map(len, features))
    mean = sum(rows.sum(0, np.float64) for rows in features) / count
    variance = np.maximum(sum(np.square(rows, dtype=np.float32).sum(0) for rows in features) / count - mean**2, 0)
    usual = np.median(variance[:-CASE_FEATURES]) + 1e-6
    scale = ((count * variance + _PRIOR_WORDS * usual) / (count + _PRIOR_WORDS)) ** -0.5
    scale[-CASE_FEATURES:] = _CASE_SCALE
    return scale.astype(np.float32)


def _fit_words(
    sentences: Sequence[Sentence],
    features: Sequence[Floats],
    groups: Sequence[Sequence[int]],
    labels: Sequence[str],
    scale: Floats,
    most_checked_words: int,
) -> tuple[Floats, list[Floats]]:
    """The word model, and its outputs for the sentences of the first groups, each as if left out."""
    targets = []
    for sentence in (sentences[index] for group in groups for index in group):
        in_type = np.zeros((len(sentence.words), len(labels)), np.float32)
        for start, end, label in sentence.entities:
            in_type[start:end, labels.index(label)] = 1
        targets.append(np.hstack([word_targets(sentence), in_type]))
    rows = [features[group[0]] if len(group) == 1 else np.concatenate([features[i] for i in group]) for group in groups]
    checked = count_within(rows, most_checked_words)
    weights, left_out = fit_ridge(rows, np.concatenate(targets), scale, _WORD_PENALTY * len(scale), checked)
    return weights, [
        part for group, outputs in zip(groups, left_out, strict=False) for part in np.split(outputs, len(group))
    ]


def _fit_edges(sentences: Sequence[Sentence], outputs: Sequence[Floats]) -> Floats:
    features = np.concatenate(list(map(edge_features, outputs)))
    targets = np.concatenate(list(map(word_targets, sentences)))
    priors = np.eye(3, features.shape[1] + 1) * _PRIOR_SLOPE / OUTPUT_SCALE
    priors[:, -1] = -_PRIOR_SLOPE * _PRIOR_LEVEL
    return np.stack([fit_logistic(features, targets[:, edge], _EDGE_PENALTY, priors[edge]) for edge in range(3)], 1)


def _fit_spans(sentences: Sequence[Sentence], outputs: Sequence[Floats], edges: Floats, longest: int) -> Floats:
    spans = [all_spans(len(sentence.words), longest) for sentence in sentences]
    triples = zip(sentences, outputs, spans, strict=True)
    features = np.concatenate([features_of_spans(s.words, output, edges, found) for s, output, found in triples])
    prior = np.zeros(features.shape[1] + 1)
    prior[: len(_PRIOR_SPAN_WEIGHTS)], prior[-1] = _PRIOR_SPAN_WEIGHTS, _PRIOR_SPAN_BIAS
    return fit_logistic(features, np.concatenate(list(map(is_entity, sentences, spans))), _SPAN_PENALTY, prior)
