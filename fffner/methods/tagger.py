"""Sequence labelling: the tagger that is the benchmark's control, and the student that distillation trains."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fffner.config.method import MethodSettings
from fffner.encoders.encoder import Encoder
from fffner.encoders.pieces import first_pieces
from fffner.methods.base import TABLE_5, Example, Method, MethodContext, S, Scored, Step
from fffner.methods.tags import STUDENT_THRESHOLD, best_tag_spans, case_logits, likely_spans, split_words, word_cases
from fffner.text.sentences import Sentence
from fffner.text.words import CASE_FEATURES


class WordMethod(Method[S]):
    """The base of the methods that tag words. `fffner.methods.tags` has the tags' numbers."""

    def __init__(self, context: MethodContext[S]) -> None:
        super().__init__(context)
        self.encoder = Encoder(context.network())

    def networks(self) -> dict[str, Any]:
        return {"backbone": self.encoder.network}

    def word_vectors(self, sentences: Sequence[Sentence]) -> Tensor:
        """[all words, width]: the vector of each word's first piece."""
        return self.encoder([first_pieces(self.pieces, sentence) for sentence in sentences])

    def tags(self, sentences: Sequence[Sentence]) -> list[int]:
        """The gold tag of every word."""
        tags: list[int] = []
        for sentence in sentences:
            sentence_tags = [0] * len(sentence.words)
            for start, end, label in sentence.entities:
                begins = 2 * self.labels.index(label) + 1
                sentence_tags[start:end] = [begins, *[begins + 1] * (end - start - 1)]
            tags += sentence_tags
        return tags

    def decode(self, sentences: Sequence[Sentence], logits: Tensor) -> list[list[Scored]]:
        """Entities from each word's best tag. logits: [all words, tags]."""
        return [
            best_tag_spans(probabilities, self.labels) for probabilities in by_sentence(logits.softmax(-1), sentences)
        ]


class Tagger(WordMethod[S]):
    recipes: ClassVar = {
        recipe: {"sample": {"epochs": 100, "batch_size": 32}, "train": TABLE_5} for recipe in ("fast", "paper")
    }

    def __init__(self, context: MethodContext[S]) -> None:
        super().__init__(context)
        linear = nn.Linear(self.encoder.width, 2 * len(self.labels) + 1)
        nn.init.normal_(linear.weight, std=0.02)
        nn.init.zeros_(linear.bias)
        self.classifier = nn.Sequential(nn.Dropout(0.1), linear)

    def heads(self) -> dict[str, nn.Module]:
        return {"classifier": self.classifier}

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        sentences = [self.sentences[example.sentence] for example in examples]
        logits = self.logits(sentences)
        words = sum(len(self.sentences[example.sentence].words) for example in step)
        return nn.functional.cross_entropy(logits, self.tensor(self.tags(sentences)), reduction="sum") / words

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        return self.decode(sentences, self.logits(sentences))

    def logits(self, sentences: Sequence[Sentence]) -> Tensor:
        """[all words, tags]."""
        return self.head(self.classifier, self.word_vectors(sentences))


def by_sentence(values: Tensor, sentences: Sequence[Sentence]) -> list[NDArray[Any]]:
    """Cut [all words, ...] into one array for each sentence."""
    return split_words(values.cpu().numpy(), sentences)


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
