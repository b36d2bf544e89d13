"""FFF-NER's prediction around its networks, without torch: which spans to score, their rows, and their scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fffner.backbones.batching import batches, chunks
from fffner.backbones.pieces import Pieces
from fffner.backbones.rows import Row, RunRows, all_pieces, word_means
from fffner.methods.arithmetic import sigmoid
from fffner.methods.fff.formulation import Formulation
from fffner.methods.fff.probe import Candidates, Probe, candidates
from fffner.methods.scorer import Scored
from fffner.methods.span_features import word_features
from fffner.methods.spans import Floats, all_spans
from fffner.records import Range
from fffner.text.sentences import Sentence

# The backbone with its heads: rows in; the is-entity logits [spans, 2] and the type logits [spans, types] out.
RunHeads = Callable[[Sequence[Row]], tuple[Floats, Floats]]

# The most pieces of spans and markers in one shared row. Attention grows with the square of a row's length.
_SHARED_PIECES = 768
# Prediction runs at most this many rows at a time, and holds at most this many bytes of shared rows' masks.
_ROWS_AT_ONCE = 1024
_MASK_BYTES_AT_ONCE = 2**27


@dataclass(frozen=True)
class SpanScoring:
    formulation: Formulation
    labels: Sequence[str]
    # Whether several spans of a sentence share a row.
    shares_context: bool
    max_span_words: int | None

    def score(
        self, sentences: Sequence[Sentence], run_heads: RunHeads, proposer: tuple[Probe, RunRows] | None
    ) -> list[list[Scored]]:
        """`proposer` is the probe with the frozen layers that it reads. Without one, the heads score every span."""
        if proposer is None:
            proposed, weight = list(map(self._every_span, sentences)), 0.0
        else:
            proposed = propose(sentences, self.formulation.pieces, *proposer, self.max_span_words)
            weight = proposer[0].weight.item()
        candidates_by_sentence = list(map(_within_core, sentences, proposed))
        rows = (
            row
            for sentence, found in zip(sentences, candidates_by_sentence, strict=True)
            for row in self.rows(sentence, [(start, end) for start, end in found.spans.tolist()])
        )
        head_logits = self._span_logits(rows, run_heads)
        return [
            self._combine(found, list(islice(head_logits, len(found.spans))), weight)
            for found in candidates_by_sentence
        ]

    def rows(self, sentence: Sentence, spans: Sequence[Range]) -> Iterator[Row]:
        encoded = self.formulation.encode(sentence.words)
        if not self.shares_context:
            return (self.formulation.separate(encoded, span) for span in spans)

        def size(span: Range) -> int:
            return self.formulation.extra + encoded.bounds[span[1]] - encoded.bounds[span[0]]

        return (self.formulation.shared(encoded, group) for group in batches(spans, size, _SHARED_PIECES))

    def _every_span(self, sentence: Sentence) -> Candidates:
        spans = all_spans(len(sentence.words), self.max_span_words)
        return Candidates(spans, np.zeros(len(spans)), np.zeros((len(spans), 1)))

    def _span_logits(self, rows: Iterator[Row], run_heads: RunHeads) -> Iterator[tuple[float, Floats]]:
        """For each span in the rows, the heads' logit that it is an entity, and their [types] logits."""
        groups = map(iter, batches(rows, _mask_bytes, _MASK_BYTES_AT_ONCE)) if self.shares_context else [rows]
        for chunk in (chunk for group in groups for chunk in chunks(group, _ROWS_AT_ONCE)):
            is_entity, which_type = run_heads(chunk)
            yield from zip((is_entity[:, 1] - is_entity[:, 0]).tolist(), which_type, strict=True)

    def _combine(self, found: Candidates, by_heads: Sequence[tuple[float, Floats]], weight: float) -> list[Scored]:
        """A candidate's logits are a weighted mean of the probe's and the heads'. `weight` is the probe's."""
        if not by_heads:
            return []
        is_entity, which_type = map(np.array, zip(*by_heads, strict=True))
        types = (weight * found.which_type + (1 - weight) * which_type).argmax(1)
        scores = sigmoid(weight * found.is_entity + (1 - weight) * is_entity)
        spans = zip(found.spans.tolist(), types.tolist(), scores.tolist(), strict=True)
        return [Scored(start, end, self.labels[kind], score) for (start, end), kind, score in spans]


def propose(
    sentences: Sequence[Sentence], pieces: Pieces, probe: Probe, run: RunRows, max_span_words: int | None
) -> list[Candidates]:
    """Each sentence's candidates, as the probe picks them."""
    return [
        candidates(sentence.words, features, probe, max_span_words)
        for sentence, features in zip(sentences, probe_features(sentences, pieces, run), strict=True)
    ]


def probe_features(sentences: Sequence[Sentence], pieces: Pieces, run: RunRows) -> list[Floats]:
    """For each sentence, [words, features]: the mean over each word's pieces, and its case."""
    words = [sentence.words for sentence in sentences]
    by_piece = run([all_pieces(pieces, sentence) for sentence in sentences])
    return list(map(word_features, words, word_means(pieces, words, by_piece)))


def _within_core(sentence: Sentence, found: Candidates) -> Candidates:
    """Leave out the candidates that an overlapping window of the same sentence scores."""
    kept = np.array([sentence.owns(start, end) for start, end in found.spans.tolist()], dtype=bool)
    return Candidates(*(values[kept] for values in found))


def _mask_bytes(row: Row) -> int:
    return 0 if row.mask is None else row.mask.nbytes
