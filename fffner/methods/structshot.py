"""StructShot: nearest support word in a tagger's vectors, then Viterbi over abstract transitions."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import torch
from pydantic import Field
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from fffner.config.base import Settings
from fffner.config.method import MethodSettings
from fffner.formats import read_annotations
from fffner.methods import transitions
from fffner.methods.base import MethodContext, Scored, chunks
from fffner.methods.tagger import Tagger, by_sentence
from fffner.text.sentences import Sentence
from fffner.training.fitting import Fitting

_FILE = "source.safetensors"


class SourceSettings(Settings):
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
    moves: Tensor
    support: Tensor
    support_tags: Tensor

    def __init__(self, context: MethodContext[StructShotSettings]) -> None:
        super().__init__(context)
        self.register_buffer("moves", torch.zeros(3, 3))
        self.register_buffer("support", torch.zeros(0))
        self.register_buffer("support_tags", torch.zeros(0, dtype=torch.long))

    @classmethod
    def epoch_count(cls, settings: StructShotSettings) -> int:
        """An encoder that a source corpus has trained stays frozen."""
        return 0 if settings.propose.source else settings.sample.epochs

    @classmethod
    def prepare(cls, context: MethodContext[StructShotSettings], sentences: Sequence[Sentence], out: Path) -> None:
        if (source := context.settings.propose.source) is None:
            return
        records = read_annotations(source)
        sample = {"epochs": context.settings.propose.source_epochs, "batch_size": 32}
        settings = MethodSettings.parse({"sample": sample, "train": context.settings.train}, "structshot")
        names = {entity.label: entity.label for record in records for entity in record.entities}
        fitting = Fitting(
            MethodContext("tagger", context.backbone, settings, names, context.device, context.seed), records
        )
        weights = fitting.run().method.networks()["backbone"].state_dict()
        moves = transitions.count_moves(map(transitions.io_tags, fitting.sentences))
        save_file({**{name: w.clone() for name, w in weights.items()}, "moves": torch.from_numpy(moves)}, out / _FILE)

    def start(self, sentences: Sequence[Sentence], prepared: Path) -> None:
        super().start(sentences, prepared)
        if self.settings.propose.source:
            weights = load_file(prepared / _FILE)
            self.moves.copy_(weights.pop("moves"))
            self.encoder.network.load_state_dict(weights)
        else:
            self.moves.copy_(torch.from_numpy(transitions.count_moves(map(transitions.io_tags, sentences))))

    def finish(self) -> None:
        self.support = torch.cat([self._unit_vectors(chunk) for chunk in chunks(iter(self.sentences), 256)])
        self.support_tags = (self.tensor(self.tags(self.sentences)) + 1) // 2

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        matrix = transitions.transition_matrix(self.moves.cpu().numpy(), len(self.labels), self.settings.model.tau)
        vectors = self._unit_vectors(sentences)
        with torch.autocast(self.support.device.type, enabled=False):
            closeness = 2 * vectors @ self.support.T - 2  # minus the squared distance, for unit vectors
        nearest = closeness.new_full((len(vectors), len(self.labels) + 1), -torch.inf)
        nearest.scatter_reduce_(1, self.support_tags.expand_as(closeness), closeness, "amax")
        return [transitions.io_spans(own, self.labels, matrix) for own in by_sentence(nearest.softmax(-1), sentences)]

    def extra_inputs(self) -> list[str]:
        source = self.settings.propose.source
        return [f"The encoder and the transitions come from the labelled source corpus {source}."] if source else []

    def _unit_vectors(self, sentences: Sequence[Sentence]) -> Tensor:
        return nn.functional.normalize(self.word_vectors(sentences), dim=-1)
