"""The one-pass model that distillation trains: a tagger that also reads letter case, and that scores whole spans."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from fffner.config.method import MethodSettings
from fffner.methods.base import MethodContext, Scored
from fffner.methods.tagger import Tagger, by_sentence
from fffner.methods.tags import STUDENT_THRESHOLD, case_logits, likely_spans, word_cases
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence


class Student(Tagger[MethodSettings]):
    recipes: ClassVar = {
        recipe: {"train": {"freeze_embeddings": False, "attention_dropout": False}} for recipe in ("fast", "paper")
    }

    def __init__(self, context: MethodContext[MethodSettings]) -> None:
        super().__init__(context)
        self.by_case = nn.Parameter(torch.zeros(CASE_FEATURES, 2 * len(self.labels) + 1))

    @property
    def threshold(self) -> float:
        return STUDENT_THRESHOLD

    def logits(self, sentences: Sequence[Sentence]) -> Tensor:
        return super().logits(sentences) + case_logits(self.tensor(word_cases(sentences)), self.by_case)

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        by_word = by_sentence(self.logits(sentences).softmax(-1), sentences)
        return [likely_spans(probabilities, self.labels) for probabilities in by_word]
