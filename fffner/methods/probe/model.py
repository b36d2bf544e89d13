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
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit, log_softmax, softmax
from threadpoolctl import threadpool_limits

from fffner.methods.probe.linear import affine, fit_logistic, fit_ridge
from fffner.methods.span_features import span_features, word_targets
from fffner.methods.spans import Floats, Spans, all_spans, is_entity
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence, Span

# The ridge penalties, for each feature, and those of the logistic regressions.
_WORD_PENALTY, _TYPE_PENALTY = 0.7, 0.1
_EDGE_PENALTY, _SPAN_PENALTY = 10, 3
# Features are scaled up by these, to escape some of the penalty.
_CASE_SCALE, _OUTPUT_SCALE = 10, 4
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
_LOWEST_PROBABILITY = 0.01
_MOST_CANDIDATES_A_WORD = 4
# The logit of a type that the training data lacks.
_NEVER = -1e4


class Weights(NamedTuple):
    """The last row of each array but `longest` is the bias."""

    words: Floats  # [features + 1, 3 + types]
    edges: Floats  # [edge features + 1, 3]
    spans: Floats  # [span features + 1]
    types: Floats  # [2 * features + 1, types]
    longest: Floats  # [1]: the most words in a span


class Candidates(NamedTuple):
    spans: Spans
    is_entity: Floats  # [spans]: probabilities
    which_type: Floats  # [spans, types]: probabilities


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


def candidates(words: Sequence[str], features: Floats, weights: Weights) -> Candidates:
    """The spans that may be entities, in the order of the text."""
    features = features.astype(np.float32)
    spans, outputs = all_spans(len(words), int(weights.longest[0])), affine(features, weights.words)
    probabilities = expit(affine(_span_features(words, outputs, weights.edges, spans), weights.spans))
    likely = np.flatnonzero(probabilities >= _LOWEST_PROBABILITY)
    kept = np.sort(likely[np.argsort(-probabilities[likely], kind="stable")[: _MOST_CANDIDATES_A_WORD * len(words)]])
    of_span, of_before = (np.einsum("ij,jk->ik", features, half) for half in np.split(weights.types[:-1], 2))
    type_logits = _span_means(of_span, spans[kept]) + _before(of_before)[spans[kept, 0]] + weights.types[-1]
    return Candidates(spans[kept], probabilities[kept], softmax(type_logits, 1) if len(kept) else type_logits)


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
    features = np.concatenate(list(map(_edge_features, outputs)))
    targets = np.concatenate(list(map(word_targets, sentences)))
    priors = np.eye(3, features.shape[1] + 1) * _PRIOR_SLOPE / _OUTPUT_SCALE
    priors[:, -1] = -_PRIOR_SLOPE * _PRIOR_LEVEL
    return np.stack([fit_logistic(features, targets[:, edge], _EDGE_PENALTY, priors[edge]) for edge in range(3)], 1)


def _fit_spans(sentences: Sequence[Sentence], outputs: Sequence[Floats], edges: Floats, longest: int) -> Floats:
    spans = [all_spans(len(sentence.words), longest) for sentence in sentences]
    triples = zip(sentences, outputs, spans, strict=True)
    features = np.concatenate([_span_features(s.words, output, edges, found) for s, output, found in triples])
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
    return np.hstack([_span_means(features, spans), _before(features)[spans[:, 0]]], dtype=np.float32)


def _before(values: Floats) -> Floats:
    """Each word's predecessor in [words, columns]. The sentence's mean stands before the first."""
    return np.vstack([values.mean(0), values[:-1]])


def _edge_features(outputs: Floats) -> Floats:
    """[words, 12]: the edge outputs of a word and its neighbours, how alike their types are, and its best type's."""
    edges, types = np.pad(outputs[:, :3], ((1, 1), (0, 0))), np.pad(outputs[:, 3:].clip(0), ((1, 1), (0, 0)))
    types /= np.linalg.norm(types, axis=1, keepdims=True) + 0.1
    alike = (types[1:] * types[:-1]).sum(1)
    columns = [edges[1:-1], edges[:-2], edges[2:], alike[:-1], alike[1:], outputs[:, 3:].max(1)]
    return _OUTPUT_SCALE * np.column_stack(columns)


def _span_features(words: Sequence[str], outputs: Floats, edges: Floats, spans: Spans) -> Floats:
    """`span_features`, then the output for the span's best type: its mean, and on both sides of both of its edges."""
    means, types = _span_means(outputs[:, 3:], spans), np.pad(outputs[:, 3:], ((1, 1), (0, 0)))
    best, (first, after) = means.argmax(1), spans.T
    by_type = [means.max(1), *(types[word, best] for word in (first, first + 1, after, after + 1))]
    by_edges = span_features(words, affine(_edge_features(outputs), edges), spans)
    return np.column_stack([by_edges, *(_OUTPUT_SCALE * column for column in by_type)])


def _span_means(values: Floats, spans: Spans) -> Floats:
    """[spans, columns]: the mean of the [words, columns] values over each span."""
    totals, (first, after) = np.vstack([np.zeros_like(values[0]), values.cumsum(0, np.float64)]), spans.T
    return (totals[after] - totals[first]) / (after - first)[:, None]
