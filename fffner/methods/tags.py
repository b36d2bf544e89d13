"""From words' BIO tags to spans. Tag 0 is O; type `t` has the B tag `2t + 1` and the I tag `2t + 2`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fffner.methods.scorer import Scored
from fffner.text.sentences import Sentence
from fffner.text.words import case_features

STUDENT_THRESHOLD = 0.4
# Lets the few case weights grow large at a learning rate that suits the backbone.
_CASE_SCALE = 50
# Spans that score less are not returned.
_LOWEST_SCORE = 0.02


def split_words(values: NDArray[Any], sentences: Sequence[Sentence]) -> list[NDArray[Any]]:
    """Cut [all words, ...] into one array for each sentence."""
    return np.split(values, np.cumsum([len(sentence.words) for sentence in sentences])[:-1])


def word_cases(sentences: Sequence[Sentence]) -> NDArray[np.float32]:
    """[all words, CASE_FEATURES]."""
    return np.concatenate([case_features(sentence.words) for sentence in sentences])


def case_logits(cases: Any, weights: Any) -> Any:
    """[all words, tags]: what `word_cases` add to a student's logits. It takes two tensors, or two arrays."""
    return _CASE_SCALE * (cases[:, :, None] * weights).sum(1)


def best_tag_spans(probabilities: NDArray[Any], labels: Sequence[str]) -> list[Scored]:
    """Spans from each word's best tag. probabilities: [words, tags]."""
    return tagged_spans(probabilities.argmax(1).tolist(), probabilities, labels)


def tagged_spans(tags: Sequence[int], probabilities: NDArray[Any], labels: Sequence[str]) -> list[Scored]:
    """Spans from BIO tag numbers, scored by their tags' mean probability. An I tag without its B opens a span."""
    spans = []
    start = 0
    for end in range(1, len(tags) + 1):
        kind = (tags[start] - 1) // 2
        if end < len(tags) and tags[start] and tags[end] == 2 * kind + 2:
            continue
        if tags[start]:
            score = sum(float(probabilities[word, tags[word]]) for word in range(start, end)) / (end - start)
            spans.append(Scored(start, end, labels[kind], score))
        start = end
    return spans


def likely_spans(probabilities: NDArray[Any], labels: Sequence[str]) -> list[Scored]:
    """Spans from [words, tags] BIO probabilities. Boundaries are found before types, so no type splits a span.

    A span's score is the probability that its first word begins an entity, its others go on, and the next does not.
    """
    types = probabilities[:, 1::2] + probabilities[:, 2::2]
    begins, goes_on = probabilities[:, 1::2].sum(1).tolist(), [*probabilities[:, 2::2].sum(1).tolist(), 0.0]
    spans = []
    for start, so_far in enumerate(begins):
        end = start + 1
        while so_far >= _LOWEST_SCORE:
            if (score := so_far * (1 - goes_on[end])) >= _LOWEST_SCORE:
                spans.append(Scored(start, end, labels[int(types[start:end].sum(0).argmax())], score))
            so_far, end = so_far * goes_on[end], end + 1
    return spans
