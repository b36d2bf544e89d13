"""Ways to train that fffner does not offer, and that rows of docs/results.md compare it with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from fffner.methods.base import Epoch, Example, MethodContext
from fffner.methods.fff.method import Fff, FffSettings, overlap_weights, paper_count, sentence_steps
from fffner.methods.spans import negative_spans
from fffner.model.model import Model
from fffner.records import Record
from fffner.text.sentences import Sentence, training_sentences
from fffner.training import trainer
from fffner.training.fitting import Fitting


class BySentence(Fitting):
    """Trains a model that reads each sentence alone, as those of format 2 do."""

    @cached_property
    def sentences(self) -> list[Sentence]:
        size, limit = self.context.pieces.size, self.context.piece_limit
        return [s for record in self.records for s in training_sentences(record, size, limit, self.splitting)]

    def run(self, *_: Any) -> Model:
        model = super().run()
        assert model.scorer
        scorer = self.method.load(replace(model.scorer.parts, by_document=False))
        return Model(scorer, model.manifest.model_copy(update={"by_document": False}))


class DrawnOnce(Fff):
    """Draws the negative spans once for all epochs, with replacement, and with one more entity word in each weight."""

    def sample(
        self,
        context: MethodContext[FffSettings],
        sentences: Sequence[Sentence],
        proposal: Path,
        random: np.random.Generator,
    ) -> Iterator[Epoch]:
        settings, groups = context.settings.sample, []
        for index, sentence in enumerate(sentences):
            pool = negative_spans(sentence, context.settings.model.max_span_words)
            words, entities = len(sentence.words), len(sentence.entities)
            count = min(paper_count(words, entities, settings.alpha), words * (words + 1) // 2)
            weights = overlap_weights(sentence, pool) * np.exp(1 / (pool[:, 1] - pool[:, 0]))
            drawn = random.choice(pool, count, p=weights / weights.sum()).tolist() if len(pool) else []
            groups.append([Example(index, *span) for span in (*sentence.entities, *drawn)])
        for _ in range(settings.epochs):
            yield sentence_steps(groups, settings.batch_size, random)


class AsTheAuthors(Fitting):
    """Trains FFF-NER as its authors' code does, where no setting can: in the negative spans and the learning rate."""

    @cached_property
    def method(self) -> Fff:
        return DrawnOnce()

    def run(self, *_: Any) -> Model:
        def one_step_an_epoch(index: int, total: int, _: Any) -> float:
            return 1 - index * self.context.settings.sample.epochs // total / total

        with patch.object(trainer, "learning_rate_factor", one_step_an_epoch):
            return super().run()


def first_mentions(record: Record) -> Record:
    """The record as a hurried annotator leaves it."""
    firsts = {entity.text.lower(): entity for entity in reversed(record.entities)}
    return replace(record, entities=tuple(sorted(firsts.values())))


# By a row's `variant`.
FITTINGS = {"sentences": BySentence, "authors": AsTheAuthors}
