"""FFF-NER: two masks, six brackets, two heads and two losses. Its ablations change the markers alone."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from fffner.encoders.encoder import BLOCK_FAMILIES, Encoder
from fffner.encoders.pieces import Row
from fffner.methods.base import Epoch, Example, MethodContext, Scored, Step, Workload, shuffled_steps
from fffner.methods.fff import proposer as sampling
from fffner.methods.fff.old_proposer import OldProposer
from fffner.methods.fff.proposer import Proposer, fit_probe, ranked_negatives
from fffner.methods.fff.scoring import MARKERS, Formulation, Markers, SpanScoring
from fffner.methods.fff.settings import PROBE_SETTINGS, RECIPES, FffSettings
from fffner.methods.probe.method import HasProbe, Probe
from fffner.methods.probe.settings import NO_SECOND
from fffner.methods.spans import Floats, Spans, negative_spans
from fffner.text.sentences import Sentence

# A span with its markers is about as many pieces as this many words.
_SPAN_WORDS = 7


class Fff(HasProbe[FffSettings]):
    settings_class = FffSettings
    recipes: ClassVar = RECIPES
    markers: ClassVar[Markers] = MARKERS["fff"]

    def __init__(self, context: MethodContext[FffSettings]) -> None:
        super().__init__(context)
        self.formulation = Formulation(self.pieces, self.markers)
        self.scoring = SpanScoring(
            self.formulation, self.labels, _shares_context(context), context.settings.model.max_span_words
        )
        self.encoder = Encoder(context.network())
        self.is_entity = _head(self.encoder.width, 2)
        self.which_type = _head(self.encoder.width, len(self.labels))
        # In training, `start` adds it.
        self.proposer: Proposer | OldProposer | None = None
        self._lacks_default_second = False
        if context.saved and self.settings.has_old_probe:
            self.proposer = OldProposer(context)
        elif context.saved and self.settings.uses_probe:
            self.proposer = Proposer(context, self.encoder.network)

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def networks(self) -> dict[str, Any]:
        return {"backbone": self.encoder.network, **(self.proposer.networks() if self.proposer else {})}

    def views(self) -> dict[str, Any]:
        return {"proposer": self._probe.networks()["backbone"]} if self._probe else {}

    def tokenizers(self) -> dict[str, Any]:
        return self._probe.tokenizers() if self._probe else super().tokenizers()

    def extra_inputs(self) -> list[str]:
        if self._lacks_default_second:
            return [self.settings.propose.lacks_second]
        return self._probe.extra_inputs() if self._probe else []

    @property
    def _probe(self) -> Probe | None:
        return self.proposer.probe if isinstance(self.proposer, Proposer) else None

    def heads(self) -> dict[str, nn.Module]:
        return {"is_entity": self.is_entity, "which_type": self.which_type}

    @classmethod
    def reads_unlabelled(cls, settings: FffSettings) -> bool:
        return settings.uses_probe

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
            passes = 1 if settings.propose.second == NO_SECOND else 2
            scoring = sum(passes * words + row_words(words, words / 3) for words in test)
        else:
            drawn = [min(sampling.paper_count(n, e, settings.sample.alpha), n * (n + 1) // 2) for n, e in train]
            cap = settings.model.max_span_words
            scoring = sum(row_words(words, words * min((words + 1) / 2, cap or words)) for words in test)
        epoch = sum(row_words(words, entities + count) for (words, entities), count in zip(train, drawn, strict=True))
        return Workload(settings.sample.epochs * epoch, scoring)

    @classmethod
    def prepare(cls, context: MethodContext[FffSettings], sentences: Sequence[Sentence], out: Path) -> None:
        if context.settings.uses_probe:
            fit_probe(context, sentences, out)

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
        if self.settings.uses_probe:
            self.proposer = Proposer.prepared(self.context, self.encoder.network, sentences, prepared)
            second = str(self.proposer.probe.settings.propose.second)
            self._lacks_default_second = self.settings.propose.second is None and second == NO_SECOND
            self.settings = self.settings.with_second(second)
            self.context = self.context.changed(settings=self.settings)

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """Is-entity cross-entropy averaged over the step, plus type cross-entropy averaged over its entities."""
        rows = [
            row
            for index, group in groupby(examples, lambda example: example.sentence)
            for row in self.scoring.rows(self.sentences[index], [example.range for example in group])
        ]
        is_entity, which_type = self._logits(rows)
        types = self.tensor([-1 if e.label is None else self.labels.index(e.label) for e in examples])
        entities = max(1, sum(example.label is not None for example in step))
        detection = nn.functional.cross_entropy(is_entity, (types >= 0).long(), reduction="sum") / len(step)
        return detection + nn.functional.cross_entropy(which_type, types, reduction="sum", ignore_index=-1) / entities

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        return self.scoring.score(sentences, self._numpy_logits, self.proposer(sentences) if self.proposer else None)

    def _numpy_logits(self, rows: Sequence[Row]) -> tuple[Floats, Floats]:
        is_entity, which_type = self._logits(rows)
        return is_entity.cpu().numpy(), which_type.cpu().numpy()

    def _logits(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """The is-entity logits [spans, 2], and the type logits [spans, types]."""
        vectors = self.encoder(rows)
        return self.head(self.is_entity, vectors[0::2]), self.head(self.which_type, vectors[1::2])


class NotMask(Fff):
    markers = MARKERS["fff-not-mask"]


class NoBrackets(Fff):
    markers = MARKERS["fff-no-brackets"]


class Together(Fff):
    markers = MARKERS["fff-together"]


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
