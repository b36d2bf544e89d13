"""StructShot's abstract tag transitions and Viterbi decoding, over IO tags: 0 is O, and type `t` is `t + 1`."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from fffner.methods.base import Scored
from fffner.methods.spans import Floats
from fffner.methods.tags import tagged_spans
from fffner.text.sentences import Sentence


def io_tags(sentence: Sentence) -> list[str | None]:
    tags: list[str | None] = [None] * len(sentence.words)
    for start, end, label in sentence.entities:
        tags[start:end] = [label] * (end - start)
    return tags


def count_moves(sequences: Iterable[Sequence[str | None]]) -> Floats:
    """[3, 3] counts of transitions between neighbouring words.

    The rows are from the sentence's start, from O, and from an entity. The columns are to O, to an entity, and to
    an entity of another type than the one before.
    """
    counts = np.zeros((3, 3))
    for tags in sequences:
        counts[0, int(tags[0] is not None)] += 1
        for before, after in pairwise(tags):
            counts[1 if before is None else 2, 0 if after is None else 1 if before in (None, after) else 2] += 1
    return counts


def transition_matrix(counts: Floats, types: int, tau: float) -> Floats:
    """[types + 2, types + 1] probabilities: the first row is from the start, and the others are from each tag."""
    moves = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    matrix = np.empty((types + 2, types + 1))
    matrix[:2, 0], matrix[:2, 1:] = moves[:2, 0], moves[:2, 1:2] / types
    matrix[2:, 0], matrix[2:, 1:] = moves[2, 0], moves[2, 2] / max(1, types - 1)
    matrix[2:, 1:][np.diag_indices(types)] = moves[2, 1]
    matrix **= tau
    matrix /= np.maximum(matrix.sum(1, keepdims=True), 1e-12)
    return np.where(matrix > 0, matrix, 1e-6)


def viterbi(emissions: Floats, matrix: Floats) -> tuple[list[int], float]:
    """The most probable tags for [words, tags] emission probabilities, and the path's log-probability."""
    moves, words = np.log(matrix), np.log(np.maximum(emissions, 1e-30))
    scores = moves[0] + words[0]
    origins = []
    for word in words[1:]:
        paths = scores[:, None] + moves[1:]
        origins.append(paths.argmax(0))
        scores = paths.max(0) + word
    tags = [int(scores.argmax())]
    for origin in reversed(origins):
        tags.append(int(origin[tags[-1]]))
    return tags[::-1], float(scores.max())


def io_spans(emissions: Floats, labels: Sequence[str], matrix: Floats | None) -> list[Scored]:
    """Runs of one type are entities. Without a transition matrix, each word takes its best tag."""
    tags = emissions.argmax(1).tolist() if matrix is None else viterbi(emissions, matrix)[0]
    # IO tag t is the BIO tag 2t, an I tag, so its probability goes to that column.
    return tagged_spans([2 * tag for tag in tags], emissions.repeat(2, 1)[:, 1:], labels)
