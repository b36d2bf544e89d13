"""The probe of models in format 1, at work, without torch. Such models still predict; none is trained.

Three word models say whether a word starts an entity, ends one, or lies inside one. A span model turns their logits
into the probability that a span is an entity, and a type model gives its type.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fffner.encoders.pieces import Pieces, RunRows, all_pieces, word_means
from fffner.methods.fff.scoring import Proposal
from fffner.methods.probe.scoring import Candidates, likeliest
from fffner.methods.spans import Floats, affine, all_spans, sigmoid, span_features, word_features
from fffner.text.sentences import Sentence


class OldProbe(NamedTuple):
    """The last row of each array of weights is the bias."""

    word_weights: Floats  # [features + 1, 3]
    span_weights: Floats  # [span features + 1]
    type_weights: Floats  # [features + 1, types]
    cutoff: Floats  # [1]: the lowest probability of a candidate
    weight: Floats  # [1]: the probe's share in a candidate's logits

    def propose(self, sentences: Sequence[Sentence], pieces: Pieces, run: RunRows, max_words: int | None) -> Proposal:
        """`run` is the frozen layers that it reads."""
        words = [sentence.words for sentence in sentences]
        vectors = word_means(pieces, words, run([all_pieces(pieces, sentence) for sentence in sentences]))
        found = [self._candidates(*pair, max_words) for pair in zip(words, vectors, strict=True)]
        return Proposal(found, self.weight.item(), scores_types=False)

    def _candidates(self, words: Sequence[str], vectors: Floats, max_words: int | None) -> Candidates:
        features, spans = word_features(words, vectors), all_spans(len(words), max_words)
        logits = affine(span_features(words, affine(features, self.word_weights), spans), self.span_weights)
        kept = likeliest(logits, sigmoid(logits) >= self.cutoff, len(words))
        by_word = affine(features, self.type_weights)
        totals, (first, after) = np.vstack([np.zeros_like(by_word[0]), by_word.cumsum(0)]), spans[kept].T
        return Candidates(spans[kept], logits[kept], (totals[after] - totals[first]) / (after - first)[:, None])
