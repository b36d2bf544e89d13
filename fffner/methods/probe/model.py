"""Four small models turn words' features into scored spans.

1. The word model, a ridge regression, says whether a word starts an entity, ends one or lies in one, and of which type.
2. The edge model turns those outputs, for a word and its neighbours, into probabilities of the first three.
3. The span model gives the probability that a span is an entity.
4. The type model, a ridge regression on the mean of a span's words and on the word before, gives its type.

The second and third, and the fourth's temperature, are fitted on outputs for sentences that were left out, so their
probabilities hold for new text. They start from weights that already work, so a single sentence is enough.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import optimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from fffner.methods.probe.linear import fit_logistic, fit_ridge
from fffner.methods.probe.scoring import (
    OUTPUT_SCALE,
    Weights,
    edge_features,
    features_of_spans,
    predecessors,
    span_means,
)
from fffner.methods.span_features import word_targets
from fffner.methods.spans import Floats, all_spans, is_entity
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence, Span

# The ridge penalties, for each feature, and those of the logistic regressions.
_WORD_PENALTY, _TYPE_PENALTY = 0.7, 0.1
_EDGE_PENALTY, _SPAN_PENALTY = 10, 3
# Letter case is scaled up by this, to escape some of the penalty.
_CASE_SCALE = 10
# In the type model, the word before a span counts this much beside the span's own.
_BEFORE_SCALE = 0.5
# A feature's variance is drawn towards the usual one, as if by this many more words.
_PRIOR_WORDS = 20
# Before any fitting, an edge's logit is this slope times the word model's output above this level.
_PRIOR_SLOPE, _PRIOR_LEVEL = 10, 0.4
# Before any fitting, the span model's weights on the first of `span_features`, and its bias.
_PRIOR_SPAN_WEIGHTS, _PRIOR_SPAN_BIAS = (0.5, 0.5, 0.25, 0.25, 0.25, 0.25), 1
_PRIOR_TEMPERATURE = 8
# The edge and span models have few weights, and learn from at most this many words and spans.
_MOST_WORDS, _MOST_SPANS = 8000, 300_000
# A span has at most this many words, or half as many again as the longest entity seen.
_LONGEST_SPAN = 10
# The logit of a type that the training data lacks.
_NEVER = -1e4


def fit(sentences: Sequence[Sentence], features: Sequence[Floats], labels: Sequence[str], seed: int) -> Weights:
    """`features` holds each sentence's `word_features`. Sentences with the same words are left out together."""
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
        checked = [sentences[index] for group in groups for index in group][: len(outputs)]
        edges = _fit_edges(checked, outputs)
        spans = _fit_spans(checked, outputs, edges, longest)
        types = _fit_types(sentences, features, groups, labels, scale)
    return Weights(*(np.asarray(array, np.float32) for array in (words, edges, spans, types, [longest])))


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
    checked = _count_within(rows, most_checked_words)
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


def _fit_types(
    sentences: Sequence[Sentence],
    features: Sequence[Floats],
    groups: Sequence[Sequence[int]],
    labels: Sequence[str],
    scale: Floats,
) -> Floats:
    """A rare type's entities weigh more, by the root of its rarity. Letter case says nothing of the type."""
    annotated = [found for group in groups if (found := [index for index in group if sentences[index].entities])]
    rows = [np.vstack([_type_features(features[i], sentences[i].entities) for i in group]) for group in annotated]
    types = np.array([labels.index(e.label) for group in annotated for i in group for e in sentences[i].entities])
    counts = np.bincount(types, minlength=len(labels))
    balance = counts[types] ** -0.5
    scale = np.append(scale[:-CASE_FEATURES], np.zeros(CASE_FEATURES, np.float32))
    penalty, scale = _TYPE_PENALTY * len(scale), np.append(scale, _BEFORE_SCALE * scale)
    targets = np.eye(len(labels))[types]
    weights, left_out = fit_ridge(
        rows, targets, scale, penalty, _count_within(rows, _MOST_WORDS), balance / balance.mean()
    )
    outputs = np.concatenate(left_out)

    def loss(temperature: float) -> float:
        likelihood = log_softmax(temperature * outputs, 1)[np.arange(len(outputs)), types[: len(outputs)]].sum()
        return 2 * np.log(temperature / _PRIOR_TEMPERATURE) ** 2 - likelihood

    weights *= optimize.minimize_scalar(loss, bounds=(2, 40)).x
    weights[-1, counts == 0] = _NEVER
    return weights


def _count_within(groups: Sequence[Floats], most_rows: int) -> int:
    """How many of the first groups it takes to reach that many rows."""
    return min(len(groups), 1 + int(np.searchsorted(np.cumsum(list(map(len, groups))), most_rows)))


def _type_features(features: Floats, entities: Sequence[Span]) -> Floats:
    """[entities, 2 * features]: the mean of each one's words, and the word before it."""
    features, spans = features.astype(np.float32), np.array([span[:2] for span in entities])
    return np.hstack([span_means(features, spans), predecessors(features)[spans[:, 0]]], dtype=np.float32)
