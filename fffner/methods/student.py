"""The one-pass model that distillation trains: a tagger that also reads letter case, and that scores whole spans."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fffner.config.method import MethodSettings
from fffner.methods.base import MethodContext, Scored
from fffner.methods.tagger import Tagger, by_sentence
from fffner.text.case import CASE_FEATURES, case_features
from fffner.text.sentences import Sentence

# Lets the few case weights grow large at a learning rate that suits the backbone.
_CASE_SCALE = 50
# Spans that score less are not returned.
_LOWEST_SCORE = 0.02


class Student(Tagger[MethodSettings]):
    recipes: ClassVar = {
        recipe: {"train": {"freeze_embeddings": False, "attention_dropout": False}} for recipe in ("fast", "paper")
    }

    def __init__(self, context: MethodContext[MethodSettings]) -> None:
        super().__init__(context)
        self.by_case = nn.Parameter(torch.zeros(CASE_FEATURES, 2 * len(self.labels) + 1))

    @property
    def threshold(self) -> float:
        return 0.4

    def logits(self, sentences: Sequence[Sentence]) -> Tensor:
        case = self.tensor(np.concatenate([case_features(sentence.words) for sentence in sentences]))
        return super().logits(sentences) + _CASE_SCALE * (case[:, :, None] * self.by_case).sum(1)

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        by_word = by_sentence(self.logits(sentences).softmax(-1), sentences)
        return [likely_spans(probabilities, self.labels) for probabilities in by_word]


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
