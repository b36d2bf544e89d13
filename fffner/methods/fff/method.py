"""FFF-NER: two masks, six brackets, two heads and two losses. Its ablations change the markers alone."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit
from torch import Tensor, nn

from fffner.backbones.attention import BLOCK_FAMILIES
from fffner.backbones.batching import batches
from fffner.backbones.encoder import Encoder, Row
from fffner.methods.base import Epoch, Example, Method, MethodContext, Scored, Step, Workload, chunks, shuffled_steps
from fffner.methods.fff import sampling
from fffner.methods.fff.formulation import Formulation, Markers
from fffner.methods.fff.probe import Candidates
from fffner.methods.fff.proposer import Proposer, ranked_negatives
from fffner.methods.fff.settings import FAST_RECIPE, PAPER_RECIPE, PROBE_SETTINGS, FffSettings
from fffner.methods.spans import Floats, Spans, all_spans, negative_spans
from fffner.records import Range
from fffner.text.sentences import Sentence

# The most pieces of spans and markers in one shared row. Attention grows with the square of a row's length.
_SHARED_PIECES = 768
# Prediction runs at most this many rows at a time, and holds at most this many bytes of shared rows' masks.
_ROWS_AT_ONCE = 1024
_MASK_BYTES_AT_ONCE = 2**27
# A span with its markers is about as many pieces as this many words.
_SPAN_WORDS = 7


class Fff(Method[FffSettings]):
    settings_class = FffSettings
    recipes: ClassVar = {"fast": FAST_RECIPE, "paper": PAPER_RECIPE}
    judges_spans = True
    markers: ClassVar[Markers] = Markers("[ <> ] [", "] [ <> ]")

    def __init__(self, context: MethodContext[FffSettings]) -> None:
        super().__init__(context)
        self.formulation = Formulation(self.pieces, self.markers)
        self.encoder = Encoder(context.network())
        self.is_entity = _head(self.encoder.width, 2)
        self.which_type = _head(self.encoder.width, len(self.labels))
        self.proposer = Proposer(context) if context.settings.uses_probe else None

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def networks(self) -> dict[str, Any]:
        proposer = {"proposer": self.proposer.encoder.network} if self.proposer else {}
        return {"backbone": self.encoder.network, **proposer}

    @classmethod
    def why_unused(cls, key: str, settings: FffSettings, context: MethodContext[FffSettings] | None) -> str | None:
        if key == "sample.alpha" and settings.uses_probe:
            return "propose.candidates is 'probe', so sample.negatives sets the number of negative spans"
        if key in PROBE_SETTINGS and not settings.uses_probe:
            return "it applies to the probe, and propose.candidates is 'all'"
        if context and key == "model.context" and settings.model.context == "shared" and not _shares_context(context):
            return f"a {context.config.model_type} backbone cannot share one row among several spans"
        return super().why_unused(key, settings, context)

    @classmethod
    def workload(cls, settings: FffSettings, train: Sequence[tuple[int, int]], test: Sequence[int]) -> Workload:
        def row_words(words: int, spans: float) -> float:
            shared = settings.model.context == "shared"
            return 2 * words + spans * _SPAN_WORDS if shared else spans * (words + _SPAN_WORDS)

        if settings.uses_probe:
            drawn = [settings.sample.negatives * max(1, entities) for _, entities in train]
            scoring = sum(words + row_words(words, words / 3) for words in test)
        else:
            drawn = [min(sampling.paper_count(n, e, settings.sample.alpha), n * (n + 1) // 2) for n, e in train]
            cap = settings.model.max_span_words
            scoring = sum(row_words(words, words * min((words + 1) / 2, cap or words)) for words in test)
        epoch = sum(row_words(words, entities + count) for (words, entities), count in zip(train, drawn, strict=True))
        return Workload(settings.sample.epochs * epoch, scoring)

    @classmethod
    def prepare(cls, context: MethodContext[FffSettings], sentences: Sequence[Sentence], out: Path) -> None:
        if context.settings.uses_probe:
            Proposer(context).to(context.device.place).fit(sentences, out)

    @classmethod
    def draw(
        cls,
        context: MethodContext[FffSettings],
        sentences: Sequence[Sentence],
        prepared: Path,
        random: np.random.Generator,
    ) -> Iterator[Epoch]:
        settings, cap = context.settings.sample, context.settings.model.max_span_words
        ranked = ranked_negatives(prepared) if context.settings.uses_probe else None

        def draw_negatives(index: int, sentence: Sentence) -> Spans:
            # Built anew for each draw: the spans and weights of all sentences together may not fit in memory.
            if ranked is None:
                pool = negative_spans(sentence, cap)
                weights = sampling.overlap_weights(sentence, pool)
                count = sampling.paper_count(len(sentence.words), len(sentence.entities), settings.alpha)
            else:
                pool = ranked[index][ranked[index][:, 1] - ranked[index][:, 0] <= (cap or np.inf)]
                weights = sampling.rank_weights(len(pool))
                count = settings.negatives * max(1, len(sentence.entities))
            return sampling.draw(pool, weights, count, random)

        for _ in range(settings.epochs):
            groups = [
                [Example(index, *entity) for entity in sentence.entities]
                + [Example(index, *span) for span in draw_negatives(index, sentence).tolist()]
                for index, sentence in enumerate(sentences)
            ]
            if _shares_context(context):
                yield _sentence_steps(groups, settings.batch_size, random)
            else:
                yield shuffled_steps([example for group in groups for example in group], settings.batch_size, random)

    def start(self, sentences: Sequence[Sentence], prepared: Path) -> None:
        super().start(sentences, prepared)
        if self.proposer:
            self.proposer.load(prepared)

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """Is-entity cross-entropy averaged over the step, plus type cross-entropy averaged over its entities."""
        rows = [
            row
            for index, group in groupby(examples, lambda example: example.sentence)
            for row in self._rows(self.sentences[index], [example.range for example in group])
        ]
        is_entity, which_type = self._logits(rows)
        types = self.tensor([-1 if e.label is None else self.labels.index(e.label) for e in examples])
        entities = max(1, sum(example.label is not None for example in step))
        detection = nn.functional.cross_entropy(is_entity, (types >= 0).long(), reduction="sum") / len(step)
        return detection + nn.functional.cross_entropy(which_type, types, reduction="sum", ignore_index=-1) / entities

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        """With a probe, a candidate's logits are a weighted mean of the probe's and the heads'."""
        proposed = self.proposer.candidates(sentences) if self.proposer else map(self._every_span, sentences)
        candidates_by_sentence = list(map(_within_core, sentences, proposed))
        weight = self.proposer.weight.item() if self.proposer else 0
        head_logits = self._span_logits(
            row
            for sentence, candidates in zip(sentences, candidates_by_sentence, strict=True)
            for row in self._rows(sentence, [(start, end) for start, end in candidates.spans.tolist()])
        )

        def combine(span: Spans, probe_is_entity: float, probe_which_type: Floats) -> Scored:
            is_entity, which_type = next(head_logits)
            label = self.labels[(weight * probe_which_type + (1 - weight) * which_type).argmax()]
            score = float(expit(weight * probe_is_entity + (1 - weight) * is_entity))
            return Scored(int(span[0]), int(span[1]), label, score)

        return [list(map(combine, *candidates)) for candidates in candidates_by_sentence]

    def _every_span(self, sentence: Sentence) -> Candidates:
        spans = all_spans(len(sentence.words), self.settings.model.max_span_words)
        return Candidates(spans, np.zeros(len(spans)), np.zeros((len(spans), 1)))

    def _span_logits(self, rows: Iterator[Row]) -> Iterator[tuple[float, Floats]]:
        """For each span in the rows, the heads' logit that it is an entity, and their [types] logits."""
        groups = map(iter, batches(rows, _mask_bytes, _MASK_BYTES_AT_ONCE)) if _shares_context(self.context) else [rows]
        for chunk in (chunk for group in groups for chunk in chunks(group, _ROWS_AT_ONCE)):
            is_entity, which_type = self._logits(chunk)
            yield from zip((is_entity[:, 1] - is_entity[:, 0]).tolist(), which_type.cpu().numpy(), strict=True)

    def _rows(self, sentence: Sentence, spans: Sequence[Range]) -> Iterator[Row]:
        encoded = self.formulation.encode(sentence.words)
        if not _shares_context(self.context):
            return (self.formulation.separate(encoded, span) for span in spans)

        def size(span: Range) -> int:
            return self.formulation.extra + encoded.bounds[span[1]] - encoded.bounds[span[0]]

        return (self.formulation.shared(encoded, group) for group in batches(spans, size, _SHARED_PIECES))

    def _logits(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """The is-entity logits [spans, 2], and the type logits [spans, types]."""
        vectors = self.encoder(rows)
        return self.head(self.is_entity, vectors[0::2]), self.head(self.which_type, vectors[1::2])


class NotMask(Fff):
    markers = Markers("[ <span> ] [", "] [ <type> ]")


class NoBrackets(Fff):
    markers = Markers("<>", "<>")


class Together(Fff):
    markers = Markers("[", "] [ <> ]")


def _shares_context(context: MethodContext[FffSettings]) -> bool:
    return context.settings.model.context == "shared" and context.config.model_type in BLOCK_FAMILIES


def _within_core(sentence: Sentence, candidates: Candidates) -> Candidates:
    """Leave out the candidates that an overlapping window of the same sentence scores."""
    kept = np.array([sentence.owns(start, end) for start, end in candidates.spans.tolist()], dtype=bool)
    return Candidates(*(values[kept] for values in candidates))


def _mask_bytes(row: Row) -> int:
    return 0 if row.mask is None else row.mask.nbytes


def _sentence_steps(groups: Sequence[Step], batch_size: int, random: np.random.Generator) -> Epoch:
    """Steps of whole sentences, so that their spans can share a row. A step closes once it has `batch_size` spans."""
    steps: Epoch = [[]]
    for index in random.permutation(len(groups)):
        if len(steps[-1]) >= batch_size:
            steps.append([])
        steps[-1] += groups[index]
    return steps


def _head(width: int, classes: int) -> nn.Module:
    layers = nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width, eps=1e-12), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Linear(width, classes))
