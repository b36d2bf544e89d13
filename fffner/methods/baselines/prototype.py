"""Prototypes, the paper's "Nearest Neighbor": a word takes the tag whose mean vector is nearest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fffner.config.method import MethodSettings, TrainSettings
from fffner.encoders import Encoder
from fffner.encoders.pieces import chunks
from fffner.methods.base import Epoch, Example, Method, MethodContext, Step
from fffner.methods.network import EncoderNetwork
from fffner.methods.scorer import Scored
from fffner.methods.tagger import best_tag_spans, by_sentence, gold_tags
from fffner.methods.tagger_network import first_vectors
from fffner.text.sentences import Sentence

# An episode has up to this many types, each with a block of support sentences and then query sentences.
_TYPES, _SUPPORTS, _QUERIES = 5, 2, 3
_BLOCK = _SUPPORTS + _QUERIES
# How often a block is drawn again while its queries have an I tag that its supports lack.
_REDRAWS = 20
_UNSUPPORTED_LOGIT = -1e9


class PrototypeTrainSettings(TrainSettings):
    clip_norm: float = Field(default=0.0, ge=0)


class PrototypeSettings(MethodSettings):
    train: PrototypeTrainSettings = PrototypeTrainSettings()


def prototype_logits(queries: Tensor, sums: Tensor, counts: Tensor) -> Tensor:
    """[words, tags]: minus the squared distance to each tag's mean. A tag that has no support cannot win.

    queries: [words, width]. sums: [tags, width], over each tag's support words. counts: [tags], their number.
    """
    means = sums / counts.clamp(min=1)[:, None]
    with torch.autocast(queries.device.type, enabled=False):
        distances = queries.square().sum(1, keepdim=True) - 2 * queries @ means.T + means.square().sum(1)
    return (-distances).masked_fill(counts == 0, _UNSUPPORTED_LOGIT)


class PrototypeNetwork(EncoderNetwork[PrototypeSettings]):
    """A step is an episode: for each of its types, two support sentences and then three query sentences."""

    splits_steps = False
    sums: Tensor  # [tags, width]: the sum of the vectors of each tag's training words
    words: Tensor  # [tags]: the number of those words

    def __init__(self, context: MethodContext[PrototypeSettings]) -> None:
        super().__init__(context)
        self.register_buffer("sums", torch.zeros(2 * len(self.labels) + 1, self.encoder.width))
        self.register_buffer("words", torch.zeros(2 * len(self.labels) + 1))

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """The sum over the episode's types of the mean cross-entropy of that type's queries."""
        sentences = [self.sentences[example.sentence] for example in step]
        types = {self.labels.index(example.label) for example in step if example.label is not None}
        tags = np.array([tag if (tag - 1) // 2 in types else 0 for tag in gold_tags(sentences, self.labels)])
        places = np.repeat(np.arange(len(step)), [len(sentence.words) for sentence in sentences])
        supports = np.flatnonzero(places % _BLOCK < _SUPPORTS)
        queries = np.flatnonzero((places % _BLOCK >= _SUPPORTS) & np.isin(tags, tags[supports]))
        blocks = places[queries] // _BLOCK
        self.encoder.network.eval()  # no dropout: its noise would enter every squared distance
        vectors = first_vectors(self.encoder, sentences)
        totals = self._totals(vectors[self.tensor(supports)], tags[supports].tolist())
        logits = prototype_logits(vectors[self.tensor(queries)], *totals)
        losses = nn.functional.cross_entropy(logits, self.tensor(tags[queries]), reduction="none")
        return (losses / self.tensor(np.bincount(blocks)[blocks])).sum()

    def finish(self) -> None:
        for chunk in chunks(iter(self.sentences), 256):
            sums, words = self._totals(first_vectors(self.encoder, chunk), gold_tags(chunk, self.labels))
            self.sums += sums
            self.words += words

    def score(self, sentences: Sequence[Sentence], encoder: Encoder) -> list[list[Scored]]:
        # Distances are small differences of large numbers, so float32 would round them differently in each batch.
        inputs = (tensor.cpu().double() for tensor in (first_vectors(encoder, sentences), self.sums, self.words))
        probabilities = prototype_logits(*inputs).softmax(-1).numpy()
        return [best_tag_spans(words, self.labels) for words in by_sentence(probabilities, sentences)]

    def _totals(self, vectors: Tensor, tags: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The sum of each tag's vectors [tags, width], and their number [tags]."""
        sums = torch.zeros_like(self.sums).index_add(0, self.tensor(tags), vectors)
        return sums, self.tensor(np.bincount(tags, minlength=len(self.sums))).float()


class Prototype(Method[PrototypeSettings]):
    settings_class = PrototypeSettings
    default_backbone = "FacebookAI/roberta-base"
    network = PrototypeNetwork

    def why_unused(
        self, key: str, settings: PrototypeSettings, context: MethodContext[PrototypeSettings] | None
    ) -> str | None:
        if key == "sample.batch_size":
            return f"a step is an episode of {_BLOCK} sentences for each of up to {_TYPES} types"
        if key == "train.attention_dropout":
            return "prototypes train without dropout"
        return super().why_unused(key, settings, context)

    def sample(
        self,
        context: MethodContext[PrototypeSettings],
        sentences: Sequence[Sentence],
        proposal: Path,
        random: np.random.Generator,
    ) -> Iterator[Epoch]:
        # For each type, the sentences that hold it, and whether they have its I tag.
        sentences_by_type: dict[str, dict[int, bool]] = {}
        for index, sentence in enumerate(sentences):
            for start, end, label in sentence.entities:
                has_i_tag = sentences_by_type.setdefault(label, {})
                has_i_tag[index] = has_i_tag.get(index, False) or end - start > 1
        labels, types = sorted(sentences_by_type), min(_TYPES, len(sentences_by_type))

        def block(label: str) -> list[Example]:
            pool = list(sentences_by_type[label])
            for _ in range(_REDRAWS):
                drawn = random.choice(pool, _BLOCK, replace=len(pool) < _BLOCK).tolist()
                continues = [sentences_by_type[label][index] for index in drawn]
                if any(continues[:_SUPPORTS]) or not any(continues):
                    break
            return [Example(index, label=label) for index in drawn]

        for _ in range(context.settings.sample.epochs):
            yield [
                [example for kind in random.permutation(len(labels))[:types] for example in block(labels[kind])]
                for _ in range(len(sentences) // (_BLOCK * types) + 1)
            ]
