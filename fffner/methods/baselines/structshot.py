"""StructShot: nearest support word in a tagger's vectors, then Viterbi over abstract transitions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from fffner.config.base import Settings
from fffner.config.method import LanguageSettings, MethodSettings
from fffner.encoders.pieces import chunks
from fffner.formats import read_annotations
from fffner.methods.base import Method, MethodContext, Scored, SourceTask
from fffner.methods.baselines import transitions
from fffner.methods.tagger import Tagger, by_sentence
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


class StructShot(Tagger[StructShotSettings]):
    settings_class = StructShotSettings
    recipes: ClassVar = {
        recipe: {"sample": {"epochs": 30, "batch_size": 8}, "train": {"warmup": 0.0}} for recipe in ("fast", "paper")
    }
    default_backbone = "google-bert/bert-base-cased"
    moves: Tensor  # [3, 3]: see `transitions.count_moves`
    support: Tensor  # [training words, width]: unit vectors
    support_tags: Tensor  # [training words]: IO tags

    def __init__(self, context: MethodContext[StructShotSettings]) -> None:
        super().__init__(context)
        self.register_buffer("moves", torch.zeros(3, 3))
        self.register_buffer("support", torch.zeros(0))
        self.register_buffer("support_tags", torch.zeros(0, dtype=torch.long))

    @classmethod
    def why_unused(
        cls, key: str, settings: StructShotSettings, context: MethodContext[StructShotSettings] | None
    ) -> str | None:
        if key == "propose.source_epochs" and not settings.propose.source:
            return "propose.source names no corpus"
        if key in ("sample.epochs", "sample.batch_size") and settings.propose.source:
            return "the encoder trains on propose.source alone, for propose.source_epochs"
        return super().why_unused(key, settings, context)

    @classmethod
    def epoch_count(cls, settings: StructShotSettings) -> int:
        """An encoder that a source corpus has trained stays frozen."""
        return 0 if settings.propose.source else settings.sample.epochs

    @classmethod
    def source_task(cls, context: MethodContext[StructShotSettings]) -> SourceTask | None:
        """A tagger on the source corpus."""
        if not (source := context.settings.propose.source):
            return None
        records = read_annotations(source)
        sample = {"epochs": context.settings.propose.source_epochs, "batch_size": _SOURCE_BATCH_SIZE}
        settings = MethodSettings.parse({"sample": sample, "train": context.settings.train}, "structshot")
        names = {entity.label: entity.label for record in records for entity in record.entities}
        tagger = MethodContext("tagger", context.backbone, settings, names, context.device, context.seed)
        return SourceTask(tagger, records)

    def start(self, sentences: Sequence[Sentence], prepared: Path) -> None:
        super().start(sentences, prepared)
        self._count_moves(sentences)

    def transfer_from(self, source: Method[Any]) -> None:
        super().transfer_from(source)
        self._count_moves(source.sentences)

    def finish(self) -> None:
        support = torch.cat([self._unit_vectors(chunk) for chunk in chunks(iter(self.sentences), 256)])
        # A word can be told from its vector, so in the order of the text the vectors would spell out its sentences.
        order = support[:, 0].argsort()
        self.support, self.support_tags = support[order], (self.tensor(self.tags(self.sentences))[order] + 1) // 2

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        matrix = transitions.transition_matrix(self.moves.cpu().numpy(), len(self.labels), self.settings.model.tau)
        batches = self._unit_vectors(sentences).split(max(1, _DISTANCES_AT_ONCE // len(self.support)))
        logits = torch.cat([self._tag_logits(batch) for batch in batches])
        by_word = by_sentence(logits.softmax(-1), sentences)
        return [transitions.io_spans(emissions, self.labels, matrix) for emissions in by_word]

    def extra_inputs(self) -> list[str]:
        source = self.settings.propose.source
        return [f"The encoder and the transitions come from the labelled source corpus {source}."] if source else []

    def _count_moves(self, sentences: Sequence[Sentence]) -> None:
        self.moves.copy_(torch.from_numpy(transitions.count_moves(map(transitions.io_tags, sentences))).float())

    def _tag_logits(self, vectors: Tensor) -> Tensor:
        """[words, width] to [words, IO tags]: minus the squared distance to the nearest support word of each tag."""
        with torch.autocast(self.support.device.type, enabled=False):
            closeness = (2 * vectors @ self.support.T).sub_(2)  # minus the squared distance, for unit vectors
        nearest = closeness.new_full((len(vectors), len(self.labels) + 1), -torch.inf)
        return nearest.scatter_reduce_(1, self.support_tags.expand_as(closeness), closeness, "amax")

    def _unit_vectors(self, sentences: Sequence[Sentence]) -> Tensor:
        return nn.functional.normalize(self.word_vectors(sentences), dim=-1)
