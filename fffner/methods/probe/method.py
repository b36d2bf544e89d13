"""The probe as a method: its settings, its one or two frozen encoders, and its weights."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fffner.backbones.batching import batches
from fffner.backbones.frozen import FrozenEncoder
from fffner.backbones.loading import load_config, revision_of, scaled_layers
from fffner.config.base import Settings
from fffner.config.method import MethodSettings
from fffner.errors import ModelError
from fffner.methods.base import Example, Method, MethodContext, Scored, Step, Workload
from fffner.methods.probe import model
from fffner.methods.span_features import word_features
from fffner.methods.spans import Floats
from fffner.progress import progress
from fffner.text.sentences import Sentence

logger = logging.getLogger(__name__)

ROBERTA = "FacebookAI/roberta-base"
NO_SECOND = "none"
_WORDS_AT_ONCE = 2048


class EncoderSettings(Settings):
    """Layers are counted out of 12, and scaled to the encoder's depth."""

    layers: tuple[PositiveInt, ...] = Field(default=(6, 10), min_length=1)
    # A second encoder, or "none". By default it is RoBERTa beside the default backbone, and none beside a named one.
    second: str | None = Field(default=None, min_length=1)
    second_layers: tuple[PositiveInt, ...] = Field(default=(8, 11), min_length=1)


class ScoreSettings(Settings):
    threshold: float = Field(default=0.3, ge=0, le=1)


class ProbeSettings(MethodSettings):
    propose: EncoderSettings = EncoderSettings()
    model: ScoreSettings = ScoreSettings()

    def with_second(self, second: str) -> "ProbeSettings":
        return self.model_copy(update={"propose": self.propose.model_copy(update={"second": second})})


class Probe(Method[ProbeSettings]):
    settings_class = ProbeSettings
    judges_spans = True
    splits_steps = False

    def __init__(self, context: MethodContext[ProbeSettings]) -> None:
        super().__init__(context)
        settings = context.settings.propose
        self.encoders = nn.ModuleDict({"backbone": self._encoder("backbone", context.backbone, settings.layers)})
        self._lacks_default_second = False
        second = settings.second or ROBERTA
        try:
            if second != NO_SECOND:
                self.encoders["second"] = self._encoder("second", second, settings.second_layers)
        except ModelError as error:
            if settings.second:
                raise
            logger.warning("Going on without the second encoder, which costs some F1. %s", str(error).splitlines()[0])
            second, self._lacks_default_second = NO_SECOND, True
        self.settings = context.settings.with_second(second)
        self.context = replace(context, settings=self.settings)
        # A cached property is lost in `replace`, and prediction must not go back to the folder for it.
        vars(self.context).update(config=context.config, pieces=context.pieces)
        for name in model.Weights._fields:
            self.register_buffer(name, torch.zeros(0))

    def _encoder(self, name: str, source: str, twelfths: Sequence[int]) -> FrozenEncoder:
        device, saved = self.context.device, self.context.saved
        if saved:
            return FrozenEncoder.load(saved / name, device)
        return FrozenEncoder.shared(source, scaled_layers(twelfths, load_config(source).num_hidden_layers), device)

    @classmethod
    def for_named_backbone(cls, settings: ProbeSettings) -> ProbeSettings:
        return settings.with_second(settings.propose.second or NO_SECOND)

    @classmethod
    def why_unused(cls, key: str, settings: ProbeSettings, context: MethodContext[ProbeSettings] | None) -> str | None:
        if key.startswith(("sample.", "train.")) and key != "train.min_f1":
            return "the probe is fitted in one step, and fine-tunes nothing"
        if key == "propose.second_layers" and (context.settings if context else settings).propose.second == NO_SECOND:
            return "there is no second encoder; propose.second names one"
        return None

    @classmethod
    def epoch_count(cls, settings: ProbeSettings) -> int:
        return 0

    @classmethod
    def workload(cls, settings: ProbeSettings, train: Sequence[tuple[int, int]], test: Sequence[int]) -> Workload:
        passes = 1 if settings.propose.second == NO_SECOND else 2
        return Workload(0, passes * (sum(words for words, _ in train) + sum(test)))

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def networks(self) -> dict[str, Any]:
        return {name: encoder.network for name, encoder in self.encoders.items()}

    def tokenizers(self) -> dict[str, Any]:
        encoders: Any = self.encoders
        return {name: encoder.pieces.tokenizer for name, encoder in encoders.items()}

    def extra_inputs(self) -> list[str]:
        if self._lacks_default_second:
            return [f"No second encoder: the default, {ROBERTA}, could not be loaded."]
        if "second" not in self.encoders:
            return []
        revision = revision_of(self.networks()["second"])
        return [f"A second encoder, {self.settings.propose.second}{f', at revision {revision}' if revision else ''}."]

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        raise AssertionError("a method with no epochs has no steps")

    def finish(self) -> None:
        features: list[Floats] = []
        with progress("Encoding", len(self.sentences)) as advance:
            for batch in batches(self.sentences, lambda sentence: len(sentence.words), _WORDS_AT_ONCE):
                features += self._features(batch)
                advance(len(batch))
        for name, array in model.fit(self.sentences, features, self.labels, self.context.seed)._asdict().items():
            setattr(self, name, torch.from_numpy(array).to(self.context.device.place))

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        """A span's score is the probability that it is an entity, times that of its type."""
        weights = model.Weights(*(self.get_buffer(name).cpu().numpy() for name in model.Weights._fields))
        scored = []
        for sentence, features in zip(sentences, self._features(sentences), strict=True):
            spans, is_entity, which_type = model.candidates(sentence.words, features, weights)
            best = zip(spans.tolist(), which_type.argmax(1), (is_entity * which_type.max(1)).tolist(), strict=True)
            scored.append([Scored(start, end, self.labels[label], score) for (start, end), label, score in best])
        return scored

    def _features(self, sentences: Sequence[Sentence]) -> list[Floats]:
        """For each sentence, [words, features] in half precision: each encoder's vector, then letter case."""
        words = [sentence.words for sentence in sentences]
        return list(map(word_features, words, *(encoder(words) for encoder in self.encoders.values())))
