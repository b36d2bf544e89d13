"""The probe's one or two frozen encoders, and its training on them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from torch import nn

from fffner.encoders.loading import load_network, revision_of, shared_pieces
from fffner.encoders.pieces import batches
from fffner.encoders.torch_encoder import FrozenEncoder, TorchEncoder
from fffner.errors import ModelError
from fffner.methods.base import MethodContext, read_unlabelled
from fffner.methods.network import Network
from fffner.methods.passages import SentenceInPassage
from fffner.methods.probe.fitting import Fitted, fit
from fffner.methods.probe.method import NO_SECOND, E, EncoderSettings, ProbeSettings
from fffner.methods.probe.scoring import sentence_features
from fffner.methods.scorer import Scorer
from fffner.methods.spans import Floats
from fffner.progress import counted
from fffner.storage.hashes import hash_value
from fffner.text.sentences import Sentence

logger = logging.getLogger(__name__)

_WORDS_AT_ONCE = 2048
# For calibrated scores the best threshold is half the F1. The left-out F1 is higher than that on new documents.
_THRESHOLD_FOR_F1, _LOWEST_THRESHOLD = 0.4, 0.15


class ProbeEncoders(Network[E]):
    """The part of a network that holds a probe's encoders: one on the backbone, and perhaps a second."""

    def __init__(self, context: MethodContext[E]) -> None:
        super().__init__(context)
        self.frozen: Any = nn.ModuleDict()
        self._lacks_default_second = False

    @property
    def has_probe(self) -> bool:
        return bool(self.frozen)

    def encoders(self) -> dict[str, TorchEncoder]:
        return super().encoders() | dict(self.frozen)

    def tokenizers(self) -> dict[str, Any]:
        second = {"second": self.frozen["second"].pieces.tokenizer} if "second" in self.frozen else {}
        return super().tokenizers() | second

    def extra_inputs(self) -> list[str]:
        if self._lacks_default_second:
            return [f"No second encoder: the default, {self.settings.propose.default_second}, could not be loaded."]
        if "second" not in self.frozen:
            return []
        revision = revision_of(self.frozen["second"].network)
        return [f"A second encoder, {self.settings.propose.second}{f', at revision {revision}' if revision else ''}."]

    def load_second(self, named: str | None) -> None:
        """Load that second encoder, or else the default if it can be had. The settings then name the one in use."""
        propose = self.settings.propose
        second = named or propose.default_second
        try:
            if second != NO_SECOND:
                self.load_frozen("second", second, propose.second_layers)
        except ModelError as error:
            if named:
                raise
            logger.warning("Going on without the second encoder, which costs some F1. %s", str(error).splitlines()[0])
            second = NO_SECOND
        self._lacks_default_second = propose.second is None and second == NO_SECOND
        self.settings = self.settings.with_second(second)
        self.context = self.context.changed(settings=self.settings)

    def adapt_threshold(self, left_out_f1: float) -> None:
        """Lower the default threshold if the model is trained on documents in which entities are hard to find."""
        model: Any = self.settings.model
        if "threshold" not in model.model_fields_set and any(isinstance(s, SentenceInPassage) for s in self.sentences):
            threshold = min(model.threshold, max(_LOWEST_THRESHOLD, round(_THRESHOLD_FOR_F1 * left_out_f1, 2)))
            self.settings = self.settings.model_copy(
                update={"model": model.model_copy(update={"threshold": threshold})}
            )

    def load_frozen(self, name: str, source: str, twelfths: Sequence[int]) -> None:
        if name in self.context.encoders:
            self.frozen[name] = self.context.encoders[name]
        elif self.context.saved:
            # A saved network has lost its upper layers, so its configuration names those to read.
            network = load_network(folder := str(self.context.saved / name))
            self.frozen[name] = FrozenEncoder(network, shared_pieces(folder), network.config.fffner_layers, self.device)
        else:
            self.frozen[name] = FrozenEncoder.shared(source, twelfths, self.device)


class ProbeNetwork(ProbeEncoders[ProbeSettings]):
    def __init__(self, context: MethodContext[ProbeSettings]) -> None:
        super().__init__(context)
        self.load_frozen("backbone", context.backbone, self.settings.propose.layers)
        self.load_second(self.settings.propose.second)

    def start(self, sentences: Sequence[Sentence], proposal: Path) -> None:
        super().start(sentences, proposal)
        self._proposal = proposal

    def finish(self) -> None:
        fitted = self.fit(self.sentences, read_unlabelled(self._proposal))
        self.arrays = fitted.weights._asdict()
        self.adapt_threshold(fitted.f1)

    def fit(self, sentences: Sequence[Sentence], unlabelled: Sequence[Sentence]) -> Fitted:
        """Unlabelled sentences are encoded only as far as it reads them."""
        features = list(counted("Encoding", self._features(sentences), len(sentences)))
        pairs = zip(unlabelled, self._features(unlabelled), strict=True)
        with closing(counted("Reading unlabelled text", pairs, len(unlabelled))) as more:
            return fit(sentences, features, self.labels, self.context.seed, more if unlabelled else None)

    def _features(self, sentences: Sequence[Sentence]) -> Iterator[Floats]:
        for batch in batches(sentences, lambda sentence: len(sentence.words), _WORDS_AT_ONCE):
            yield from sentence_features(self.frozen.values(), batch)


def probe_context(context: MethodContext[E]) -> MethodContext[Any]:
    """The context for the probe that is part of a method."""
    if isinstance(context.settings, ProbeSettings):
        return context
    encoders = EncoderSettings(**context.settings.propose.model_dump(include=set(EncoderSettings.model_fields)))
    return context.changed(method="probe", settings=ProbeSettings(propose=encoders))


def context_on_encoders(scorer: Scorer | None, version: str) -> MethodContext[ProbeSettings] | None:
    """For training a new probe on a model's own encoders, since a model does not say where a local backbone lies.

    `version` identifies the model in the vector cache. Returns None if the model has no probe with torch weights.
    """
    if not (scorer and isinstance(network := scorer.network, ProbeEncoders) and network.has_probe):
        return None
    encoders = dict(zip(("backbone", "second"), network.frozen.values(), strict=False))
    for name, encoder in encoders.items():
        encoder.identity = hash_value([version, name, encoder.device.place.type, encoder.device.precision])
    return probe_context(network.context).changed(saved=None, encoders=encoders)
