"""FFF-NER's prediction around its networks, without torch: which spans to score, their rows, and their scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from fffner.backbones.batching import batches, chunks
from fffner.backbones.rows import Row
from fffner.methods.fff.formulation import Formulation
from fffner.methods.probe.scoring import Candidates
from fffner.methods.scorer import Scored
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


class Proposal(NamedTuple):
    """Each sentence's candidates, and the probe's share in their logits."""

    candidates: list[Candidates]
    weight: float
    # Whether the probability of a span's type is a factor of its score.
    scores_types: bool = True


@dataclass(frozen=True)
class SpanScoring:
    formulation: Formulation
    labels: Sequence[str]
    # Whether several spans of a sentence share a row.
    shares_context: bool
    max_span_words: int | None

    def score(
        self, sentences: Sequence[Sentence], run_heads: RunHeads, proposal: Proposal | None
    ) -> list[list[Scored]]:
        """Without the probe's `proposal`, the heads score every span."""
        proposal = proposal or Proposal(list(map(self._every_span, sentences)), 0.0, scores_types=False)
        candidates_by_sentence = list(map(_within_core, sentences, proposal.candidates))
        rows = (
            row
            for sentence, found in zip(sentences, candidates_by_sentence, strict=True)
            for row in self.rows(sentence, [(start, end) for start, end in found.spans.tolist()])
        )
        head_logits = self._span_logits(rows, run_heads)
        return [
            self._combine(found, list(islice(head_logits, len(found.spans))), proposal)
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

    def _combine(self, found: Candidates, by_heads: Sequence[tuple[float, Floats]], proposal: Proposal) -> list[Scored]:
        """A candidate's logits are a weighted mean of the probe's and the heads'."""
        if not by_heads:
            return []
        pairs = zip(found[1:], map(np.array, zip(*by_heads, strict=True)), strict=True)
        logits = (proposal.weight * of_probe + (1 - proposal.weight) * of_heads for of_probe, of_heads in pairs)
        return Candidates(found.spans, *logits).scored(self.labels, with_type=proposal.scores_types)


def _within_core(sentence: Sentence, found: Candidates) -> Candidates:
    """Leave out the candidates that an overlapping window of the same sentence scores."""
    kept = np.array([sentence.owns(start, end) for start, end in found.spans.tolist()], dtype=bool)
    return Candidates(*(values[kept] for values in found))


def _mask_bytes(row: Row) -> int:
    return 0 if row.mask is None else row.mask.nbytes
