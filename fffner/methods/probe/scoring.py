"""The probe's fitted models at work, without torch. `fffner.methods.probe.model` describes and fits them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fffner.backbones.rows import Vectors
from fffner.methods.arithmetic import affine, sigmoid, softmax
from fffner.methods.scorer import Scored
from fffner.methods.span_features import span_features, word_features
from fffner.methods.spans import Floats, Spans, all_spans
from fffner.text.sentences import Sentence

# The word model's outputs are scaled up by this as features, to escape some of the penalty.
OUTPUT_SCALE = 4
_LOWEST_PROBABILITY = 0.01
_MOST_CANDIDATES_A_WORD = 4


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


def score_sentences(
    sentences: Sequence[Sentence], vectors: Sequence[Sequence[Vectors]], weights: Weights, labels: Sequence[str]
) -> list[list[Scored]]:
    """A span's score is the probability that it is an entity, times that of its type.

    `vectors` holds, for each encoder, the word vectors of each sentence.
    """
    scored = []
    for sentence, *by_encoder in zip(sentences, *vectors, strict=True):
        spans, is_entity, which_type = candidates(sentence.words, word_features(sentence.words, *by_encoder), weights)
        best = zip(spans.tolist(), which_type.argmax(1), (is_entity * which_type.max(1)).tolist(), strict=True)
        scored.append([Scored(start, end, labels[label], score) for (start, end), label, score in best])
    return scored


def candidates(words: Sequence[str], features: Floats, weights: Weights) -> Candidates:
    """The spans that may be entities, in the order of the text."""
    features = features.astype(np.float32)
    spans, outputs = all_spans(len(words), int(weights.longest[0])), affine(features, weights.words)
    probabilities = sigmoid(affine(features_of_spans(words, outputs, weights.edges, spans), weights.spans))
    likely = np.flatnonzero(probabilities >= _LOWEST_PROBABILITY)
    kept = np.sort(likely[np.argsort(-probabilities[likely], kind="stable")[: _MOST_CANDIDATES_A_WORD * len(words)]])
    return Candidates(spans[kept], probabilities[kept], type_probabilities(features, spans[kept], weights))


def type_probabilities(features: Floats, spans: Spans, weights: Weights) -> Floats:
    """[spans, types], given that each span is an entity. `features` are in float32."""
    of_span, of_before = (np.einsum("ij,jk->ik", features, half) for half in np.split(weights.types[:-1], 2))
    return softmax(span_means(of_span, spans) + predecessors(of_before)[spans[:, 0]] + weights.types[-1])


def predecessors(values: Floats) -> Floats:
    """Each word's predecessor in [words, columns]. The sentence's mean stands before the first."""
    return np.vstack([values.mean(0), values[:-1]])


def edge_features(outputs: Floats) -> Floats:
    """[words, 12]: the edge outputs of a word and its neighbours, how alike their types are, and its best type's."""
    edges, types = np.pad(outputs[:, :3], ((1, 1), (0, 0))), np.pad(outputs[:, 3:].clip(0), ((1, 1), (0, 0)))
    types /= np.linalg.norm(types, axis=1, keepdims=True) + 0.1
    alike = (types[1:] * types[:-1]).sum(1)
    columns = [edges[1:-1], edges[:-2], edges[2:], alike[:-1], alike[1:], outputs[:, 3:].max(1)]
    return OUTPUT_SCALE * np.column_stack(columns)


def features_of_spans(words: Sequence[str], outputs: Floats, edges: Floats, spans: Spans) -> Floats:
    """`span_features`, then the output for the span's best type: its mean, and on both sides of both of its edges."""
    means, types = span_means(outputs[:, 3:], spans), np.pad(outputs[:, 3:], ((1, 1), (0, 0)))
    best, (first, after) = means.argmax(1), spans.T
    by_type = [means.max(1), *(types[word, best] for word in (first, first + 1, after, after + 1))]
    by_edges = span_features(words, affine(edge_features(outputs), edges), spans)
    return np.column_stack([by_edges, *(OUTPUT_SCALE * column for column in by_type)])


def span_means(values: Floats, spans: Spans) -> Floats:
    """[spans, columns]: the mean of the [words, columns] values over each span."""
    totals, (first, after) = np.vstack([np.zeros_like(values[0]), values.cumsum(0, np.float64)]), spans.T
    return (totals[after] - totals[first]) / (after - first)[:, None]
