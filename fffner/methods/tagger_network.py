"""The torch side of the methods that tag words. `fffner.methods.tagger` has the tags' numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fffner.encoders import Encoder
from fffner.encoders.pieces import first_pieces
from fffner.methods.base import Example, MethodContext, S, Step
from fffner.methods.network import EncoderNetwork, run_head
from fffner.methods.spans import CASE_FEATURES
from fffner.methods.tagger import case_logits, gold_tags, word_cases
from fffner.text.sentences import Sentence


def first_vectors(encoder: Encoder, sentences: Sequence[Sentence]) -> Tensor:
    """[all words, width]: the vector of each word's first piece."""
    return torch.as_tensor(encoder([first_pieces(encoder.pieces, sentence.words) for sentence in sentences]))


class TaggerNetwork(EncoderNetwork[S]):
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
        logits, tags = self.logits(sentences), self.tensor(gold_tags(sentences, self.labels))
        words = sum(len(self.sentences[example.sentence].words) for example in step)
        return nn.functional.cross_entropy(logits, tags, reduction="sum") / words

    def logits(self, sentences: Sequence[Sentence]) -> Tensor:
        """[all words, tags]."""
        return run_head(self.classifier, first_vectors(self.encoder, sentences))


class StudentNetwork(TaggerNetwork[S]):
    def __init__(self, context: MethodContext[S]) -> None:
        super().__init__(context)
        self.by_case = nn.Parameter(torch.zeros(CASE_FEATURES, 2 * len(self.labels) + 1))

    def logits(self, sentences: Sequence[Sentence]) -> Tensor:
        return super().logits(sentences) + case_logits(self.tensor(word_cases(sentences)), self.by_case)
