"""Sequence labelling, the control: one linear layer gives each word's first piece a BIO tag."""

from collections.abc import Sequence
from typing import Any, ClassVar

from numpy.typing import NDArray
from torch import Tensor, nn

from fffner.backbones.encoder import Encoder
from fffner.backbones.rows import first_pieces
from fffner.methods.base import Example, Method, MethodContext, S, Scored, Step
from fffner.methods.paper_settings import TABLE_5
from fffner.methods.tags import best_tag_spans, split_words
from fffner.text.sentences import Sentence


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
