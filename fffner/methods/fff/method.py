"""FFF-NER: two masks, six brackets, two heads and two losses. Its ablations change the markers alone."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit
from torch import Tensor, nn

from fffner.backbones.attention import BLOCK_FAMILIES
from fffner.backbones.encoder import Encoder, Row, batches
from fffner.methods.base import Epoch, Example, Method, MethodContext, Scored, Step, Workload, chunks, shuffled_steps
from fffner.methods.fff import sampling
from fffner.methods.fff.formulation import Formulation, Markers
from fffner.methods.fff.probe import Candidates, Floats
from fffner.methods.fff.proposer import Proposer, ranked_negatives
from fffner.methods.fff.settings import FAST_RECIPE, PAPER_RECIPE, FffSettings
from fffner.methods.spans import all_spans, negative_spans
from fffner.records import Range
from fffner.text.sentences import Sentence

# The span pieces in one shared row. Attention grows with the square of a row's length.
_SHARED_PIECES = 768
_ROWS_AT_ONCE = 1024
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
        self.proposer = Proposer(context) if context.settings.recipe == "fast" else None

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def networks(self) -> dict[str, Any]:
        proposer = {"proposer": self.proposer.encoder.network} if self.proposer else {}
        return {"backbone": self.encoder.network, **proposer}

    @classmethod
    def workload(cls, settings: FffSettings, train: Sequence[tuple[int, int]], test: Sequence[int]) -> Workload:
        def row_words(words: int, spans: float) -> float:
            shared = settings.model.context == "shared"
            return 2 * words + spans * _SPAN_WORDS if shared else spans * (words + _SPAN_WORDS)

        if settings.recipe == "fast":
            drawn = [settings.sample.negatives * max(1, entities) for _, entities in train]
            scoring = sum(words + row_words(words, words / 3) for words in test)
        else:
            drawn = [min(sampling.paper_count(n, e, settings.sample.alpha), n * (n + 1) // 2) for n, e in train]
            cap = settings.model.max_span_words
            scoring = sum(row_words(words, words * min((words + 1) / 2, cap or words)) for words in test)
        epoch = sum(row_words(words, entities + own) for (words, entities), own in zip(train, drawn, strict=True))
        return Workload(settings.sample.epochs * epoch, scoring)

    @classmethod
    def prepare(cls, context: MethodContext[FffSettings], sentences: Sequence[Sentence], out: Path) -> None:
        if context.settings.recipe == "fast":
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
        if context.settings.recipe == "fast":
            pools = [spans[spans[:, 1] - spans[:, 0] <= (cap or np.inf)] for spans in ranked_negatives(prepared)]
            weights = [sampling.rank_weights(len(spans)) for spans in pools]
            counts = [settings.negatives * max(1, len(sentence.entities)) for sentence in sentences]
        else:
            pools = [negative_spans(sentence, cap) for sentence in sentences]
            weights = list(map(sampling.overlap_weights, sentences, pools))
            counts = [sampling.paper_count(len(s.words), len(s.entities), settings.alpha) for s in sentences]
        for _ in range(settings.epochs):
            groups = [
                [Example(index, *entity) for entity in sentence.entities]
                + [
                    Example(index, *span)
                    for span in sampling.draw(pools[index], weights[index], counts[index], random).tolist()
                ]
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
            for index, own in groupby(examples, lambda example: example.sentence)
            for row in self._rows(self.sentences[index], [example.range for example in own])
        ]
        is_entity, which_type = self._logits(rows)
        types = self.tensor([-1 if e.label is None else self.labels.index(e.label) for e in examples])
        entities = max(1, sum(example.label is not None for example in step))
        detection = nn.functional.cross_entropy(is_entity, (types >= 0).long(), reduction="sum") / len(step)
        return detection + nn.functional.cross_entropy(which_type, types, reduction="sum", ignore_index=-1) / entities

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        """The probe and the scorer err differently, so in the fast recipe a weighted mean of their logits decides."""
        found = self.proposer.candidates(sentences) if self.proposer else list(map(self._every_span, sentences))
        weight = self.proposer.weight.item() if self.proposer else 0
        owned = [
            {(a, b): index for index, (a, b) in enumerate(own.spans.tolist()) if sentence.owns(a, b)}
            for sentence, own in zip(sentences, found, strict=True)
        ]
        verdicts = self._verdicts(row for s, own in zip(sentences, owned, strict=True) for row in self._rows(s, [*own]))

        def scored(span: Range, probe: Candidates, index: int) -> Scored:
            is_entity, which_type = next(verdicts)
            label = self.labels[(weight * probe.which_type[index] + (1 - weight) * which_type).argmax()]
            return Scored(*span, label, float(expit(weight * probe.is_entity[index] + (1 - weight) * is_entity)))

        return [
            [scored(span, probe, index) for span, index in own.items()] for own, probe in zip(owned, found, strict=True)
        ]

    def _every_span(self, sentence: Sentence) -> Candidates:
        spans = all_spans(len(sentence.words), self.settings.model.max_span_words)
        return Candidates(spans, np.zeros(len(spans)), np.zeros((len(spans), 1)))

    def _verdicts(self, rows: Iterator[Row]) -> Iterator[tuple[float, Floats]]:
        """Each span's logit of being an entity, and its logits of the types."""
        for chunk in chunks(rows, _ROWS_AT_ONCE):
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
        """[spans, 2] and [spans, types]."""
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
