"""The probe as a method: its one or two frozen encoders, and its weights."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from fffner.config.languages import ENCODERS
from fffner.encoders.frozen import FrozenEncoder
from fffner.encoders.loading import revision_of
from fffner.encoders.pieces import Vectors, batches
from fffner.errors import ModelError
from fffner.methods.base import Example, Method, MethodContext, Scored, Step, Workload, read_unlabelled
from fffner.methods.probe import fitting as model
from fffner.methods.probe.scoring import Weights, all_candidates, type_logits
from fffner.methods.probe.settings import NO_SECOND, ProbeSettings, WithEncoders
from fffner.methods.spans import Floats, softmax, word_features
from fffner.progress import counted
from fffner.records import Range, Record
from fffner.storage.hashes import hash_value
from fffner.text.sentences import Sentence, training_sentences

logger = logging.getLogger(__name__)

E = TypeVar("E", bound=WithEncoders)

_WORDS_AT_ONCE = 2048


class HasProbe(Method[E]):
    """How a method with the probe in it chooses its encoders."""

    judges_spans = True

    @property
    def _probe(self) -> "Probe | None":
        return None

    def probe_context(self, version: str) -> MethodContext[ProbeSettings] | None:
        """For training a probe on this model's encoders, since a model does not say where a local backbone lies.

        `version` identifies the model in the vector cache. None if the model has no probe.
        """
        if (probe := self._probe) is None:
            return None
        encoders: dict[str, Any] = dict(probe.encoders)
        for name, encoder in encoders.items():
            encoder.identity = hash_value([version, name, encoder.device.place.type, encoder.device.precision])
        return probe.context.changed(method="probe", saved=None, encoders=encoders)

    @classmethod
    def own_backbone(cls, settings: E) -> str:
        return ENCODERS[settings.propose.language].backbone

    @classmethod
    def own_encoders(cls, settings: E) -> list[str]:
        second = settings.propose.second or settings.propose.default_second
        return [
            cls.own_backbone(settings),
            *([second] if second != NO_SECOND and cls.reads_unlabelled(settings) else []),
        ]

    @classmethod
    def for_named_backbone(cls, settings: E) -> E:
        return settings.with_second(settings.propose.second or NO_SECOND)

    @classmethod
    def why_unused(cls, key: str, settings: E, context: MethodContext[E] | None) -> str | None:
        if key == "propose.second_layers" and (context.settings if context else settings).propose.second == NO_SECOND:
            return "there is no second encoder; propose.second names one"
        return super().why_unused(key, settings, context)

    @classmethod
    def reads_unlabelled(cls, settings: E) -> bool:
        return True


class Probe(HasProbe[ProbeSettings]):
    settings_class = ProbeSettings
    splits_steps = False

    def __init__(self, context: MethodContext[ProbeSettings], backbone: FrozenEncoder | None = None) -> None:
        """`backbone` is given by a method that has the probe in it."""
        super().__init__(context)
        settings = context.settings.propose
        backbone = backbone or self._encoder("backbone", context.backbone, settings.layers)
        self.encoders = nn.ModuleDict({"backbone": backbone})
        self._lacks_default_second = False
        second = settings.second or settings.default_second
        try:
            if second != NO_SECOND:
                self.encoders["second"] = self._encoder("second", second, settings.second_layers)
        except ModelError as error:
            if settings.second:
                raise
            logger.warning("Going on without the second encoder, which costs some F1. %s", str(error).splitlines()[0])
            second, self._lacks_default_second = NO_SECOND, True
        self.settings = context.settings.with_second(second)
        self.context = context.changed(settings=self.settings)
        for name in Weights._fields:
            self.register_buffer(name, torch.zeros(0))

    @property
    def _probe(self) -> "Probe":
        return self

    def _encoder(self, name: str, source: str, twelfths: Sequence[int]) -> FrozenEncoder:
        device, saved = self.context.device, self.context.saved
        if name in self.context.encoders:
            return self.context.encoders[name]
        if saved:
            return FrozenEncoder.load(saved / name, device)
        return FrozenEncoder.shared(source, twelfths, device)

    @classmethod
    def why_unused(cls, key: str, settings: ProbeSettings, context: MethodContext[ProbeSettings] | None) -> str | None:
        if key.startswith(("sample.", "train.")) and key != "train.min_f1":
            return "the probe is fitted in one step, and fine-tunes nothing"
        return super().why_unused(key, settings, context)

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
            return [self.settings.propose.lacks_second]
        if "second" not in self.encoders:
            return []
        revision = revision_of(self.networks()["second"])
        return [f"A second encoder, {self.settings.propose.second}{f', at revision {revision}' if revision else ''}."]

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        raise AssertionError("a method with no epochs has no steps")

    def start(self, sentences: Sequence[Sentence], prepared: Path) -> None:
        super().start(sentences, prepared)
        self._prepared = prepared

    def finish(self) -> None:
        self.set_weights(self.fit(self.sentences, read_unlabelled(self._prepared))[0])

    def fit(self, sentences: Sequence[Sentence], unlabelled: Sequence[Sentence]) -> tuple[Weights, list[Floats]]:
        """What `model.fit` returns. Unlabelled sentences are encoded only as far as it reads them."""
        features = list(counted("Encoding", self._features(sentences), len(sentences)))
        pairs = zip(unlabelled, self._features(unlabelled), strict=True)
        with closing(counted("Reading unlabelled text", pairs, len(unlabelled))) as more:
            return model.fit(sentences, features, self.labels, self.context.seed, more if unlabelled else None)

    def set_weights(self, weights: Weights) -> None:
        for name, array in weights._asdict().items():
            setattr(self, name, torch.from_numpy(array).to(self.context.device.place))

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        found = all_candidates(sentences, self.vectors(sentences), self.weights())
        return [candidates.scored(self.labels) for candidates in found]

    def judge_types(self, record: Record) -> dict[Range, dict[str, float]]:
        judged = {}
        for sentence in training_sentences(record, self.pieces.size, self.longest_sentence, self.splitting):
            if sentence.entities:
                features = word_features(sentence.words, *(vectors for [vectors] in self.vectors([sentence])))
                spans = np.array([entity[:2] for entity in sentence.entities])
                by_span = softmax(type_logits(features.astype(np.float32), spans, self.weights()))
                for (start, end), probabilities in zip(spans, by_span.tolist(), strict=True):
                    characters = sentence.ranges[start][0], sentence.ranges[end - 1][1]
                    judged[characters] = dict(zip(self.labels, probabilities, strict=True))
        return judged

    def weights(self) -> Weights:
        return Weights(*(self.get_buffer(name).cpu().numpy() for name in Weights._fields))

    def vectors(self, sentences: Sequence[Sentence]) -> list[list[Vectors]]:
        """For each encoder, the word vectors of each sentence."""
        words = [sentence.words for sentence in sentences]
        return [encoder(words) for encoder in self.encoders.values()]

    def _features(self, sentences: Sequence[Sentence]) -> Iterator[Floats]:
        for batch in batches(sentences, lambda sentence: len(sentence.words), _WORDS_AT_ONCE):
            yield from map(word_features, (sentence.words for sentence in batch), *self.vectors(batch))
