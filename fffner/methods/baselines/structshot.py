"""StructShot: nearest support word in a tagger's vectors, then Viterbi over abstract transitions.

It uses IO tags: 0 is O, and type `t` is `t + 1`. EntLM borrows its decoding.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fffner.config.base import Settings
from fffner.config.method import LanguageSettings, MethodSettings
from fffner.encoders import Encoder
from fffner.encoders.pieces import chunks
from fffner.formats import read_annotations
from fffner.methods.base import Method, MethodContext
from fffner.methods.network import Network
from fffner.methods.scorer import Scored
from fffner.methods.spans import Floats
from fffner.methods.tagger import by_sentence, gold_tags, tagged_spans
from fffner.methods.tagger_network import TaggerNetwork, first_vectors
from fffner.records import Record
from fffner.text.sentences import Sentence

_SOURCE_BATCH_SIZE = 32
# The most distances between a word and a support word that are held at once.
_DISTANCES_AT_ONCE = 2**26


class SourceSettings(LanguageSettings):
    # A labelled corpus, with any types, that trains the encoder and gives the transitions. Without one, the fold does.
    source: str | None = None
    source_epochs: int = Field(default=3, ge=1)


class StructShotModelSettings(Settings):
    tau: float = Field(default=0.05, gt=0)


class StructShotSettings(MethodSettings):
    propose: SourceSettings = SourceSettings()
    model: StructShotModelSettings = StructShotModelSettings()


class StructShotNetwork(TaggerNetwork[StructShotSettings]):
    moves: Tensor  # [3, 3]: see `count_moves`
    support: Tensor  # [training words, width]: unit vectors
    support_tags: Tensor  # [training words]: IO tags

    def __init__(self, context: MethodContext[StructShotSettings]) -> None:
        super().__init__(context)
        self.register_buffer("moves", torch.zeros(3, 3))
        self.register_buffer("support", torch.zeros(0))
        self.register_buffer("support_tags", torch.zeros(0, dtype=torch.long))

    def start(self, sentences: Sequence[Sentence], proposal: Path) -> None:
        super().start(sentences, proposal)
        self._count_moves(sentences)

    def transfer_from(self, source: Network[Any]) -> None:
        super().transfer_from(source)
        self._count_moves(source.sentences)

    def finish(self) -> None:
        support = torch.cat([_unit_vectors(self.encoder, chunk) for chunk in chunks(iter(self.sentences), 256)])
        # A word can be told from its vector, so in the order of the text the vectors would spell out its sentences.
        order = support[:, 0].argsort()
        tags = self.tensor(gold_tags(self.sentences, self.labels))
        self.support, self.support_tags = support[order], (tags[order] + 1) // 2

    def score(self, sentences: Sequence[Sentence], encoder: Encoder) -> list[list[Scored]]:
        matrix = transition_matrix(self.moves.cpu().numpy(), len(self.labels), self.settings.model.tau)
        batches = _unit_vectors(encoder, sentences).split(max(1, _DISTANCES_AT_ONCE // len(self.support)))
        logits = torch.cat([self._tag_logits(batch) for batch in batches])
        by_word = by_sentence(logits.softmax(-1).cpu().numpy(), sentences)
        return [io_spans(emissions, self.labels, matrix) for emissions in by_word]

    def extra_inputs(self) -> list[str]:
        source = self.settings.propose.source
        return [f"The encoder and the transitions come from the labelled source corpus {source}."] if source else []

    def _count_moves(self, sentences: Sequence[Sentence]) -> None:
        self.moves.copy_(torch.from_numpy(count_moves(map(io_tags, sentences))).float())

    def _tag_logits(self, vectors: Tensor) -> Tensor:
        """[words, width] to [words, IO tags]: minus the squared distance to the nearest support word of each tag."""
        with torch.autocast(self.support.device.type, enabled=False):
            closeness = (2 * vectors @ self.support.T).sub_(2)  # minus the squared distance, for unit vectors
        nearest = closeness.new_full((len(vectors), len(self.labels) + 1), -torch.inf)
        return nearest.scatter_reduce_(1, self.support_tags.expand_as(closeness), closeness, "amax")


class StructShot(Method[StructShotSettings]):
    settings_class = StructShotSettings
    recipes: ClassVar = {
        recipe: {"sample": {"epochs": 30, "batch_size": 8}, "train": {"warmup": 0.0}} for recipe in ("fast", "paper")
    }
    default_backbone = "google-bert/bert-base-cased"
    network = StructShotNetwork

    def why_unused(
        self, key: str, settings: StructShotSettings, context: MethodContext[StructShotSettings] | None
    ) -> str | None:
        if key == "propose.source_epochs" and not settings.propose.source:
            return "propose.source names no corpus"
        if key in ("sample.epochs", "sample.batch_size") and settings.propose.source:
            return "the encoder trains on propose.source alone, for propose.source_epochs"
        return super().why_unused(key, settings, context)

    def epoch_count(self, settings: StructShotSettings) -> int:
        """An encoder that a source corpus has trained stays frozen."""
        return 0 if settings.propose.source else settings.sample.epochs

    def source_task(self, context: MethodContext[StructShotSettings]) -> tuple[MethodContext[Any], list[Record]] | None:
        """A tagger on the source corpus."""
        if not (source := context.settings.propose.source):
            return None
        records = read_annotations(source)
        sample = {"epochs": context.settings.propose.source_epochs, "batch_size": _SOURCE_BATCH_SIZE}
        settings = MethodSettings.parse({"sample": sample, "train": context.settings.train}, "structshot")
        names = {entity.label: entity.label for record in records for entity in record.entities}
        return MethodContext("tagger", context.backbone, settings, names, context.device, context.seed), records


def _unit_vectors(encoder: Encoder, sentences: Sequence[Sentence]) -> Tensor:
    return nn.functional.normalize(first_vectors(encoder, sentences), dim=-1)


def io_tags(sentence: Sentence) -> list[str | None]:
    tags: list[str | None] = [None] * len(sentence.words)
    for start, end, label in sentence.entities:
        tags[start:end] = [label] * (end - start)
    return tags


def count_moves(sequences: Iterable[Sequence[str | None]]) -> Floats:
    """[3, 3] counts of transitions between neighbouring words.

    The rows are from the sentence's start, from O, and from an entity. The columns are to O, to an entity, and to
    an entity of another type than the one before.
    """
    counts = np.zeros((3, 3))
    for tags in sequences:
        counts[0, int(tags[0] is not None)] += 1
        for before, after in pairwise(tags):
            counts[1 if before is None else 2, 0 if after is None else 1 if before in (None, after) else 2] += 1
    return counts


def transition_matrix(counts: Floats, types: int, tau: float) -> Floats:
    """[types + 2, types + 1] probabilities: the first row is from the start, and the others are from each tag."""
    moves = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    matrix = np.empty((types + 2, types + 1))
    matrix[:2, 0], matrix[:2, 1:] = moves[:2, 0], moves[:2, 1:2] / types
    matrix[2:, 0], matrix[2:, 1:] = moves[2, 0], moves[2, 2] / max(1, types - 1)
    matrix[2:, 1:][np.diag_indices(types)] = moves[2, 1]
    matrix **= tau
    matrix /= np.maximum(matrix.sum(1, keepdims=True), 1e-12)
    return np.where(matrix > 0, matrix, 1e-6)


def viterbi(emissions: Floats, matrix: Floats) -> tuple[list[int], float]:
    """The most probable tags for [words, tags] emission probabilities, and the path's log-probability."""
    moves, words = np.log(matrix), np.log(np.maximum(emissions, 1e-30))
    scores = moves[0] + words[0]
    origins = []
    for word in words[1:]:
        paths = scores[:, None] + moves[1:]
        origins.append(paths.argmax(0))
        scores = paths.max(0) + word
    tags = [int(scores.argmax())]
    for origin in reversed(origins):
        tags.append(int(origin[tags[-1]]))
    return tags[::-1], float(scores.max())


def io_spans(emissions: Floats, labels: Sequence[str], matrix: Floats | None) -> list[Scored]:
    """Runs of one type are entities. Without a transition matrix, each word takes its best tag."""
    tags = emissions.argmax(1).tolist() if matrix is None else viterbi(emissions, matrix)[0]
    # IO tag t is the BIO tag 2t, an I tag, so its probability goes to that column.
    return tagged_spans([2 * tag for tag in tags], emissions.repeat(2, 1)[:, 1:], labels)
