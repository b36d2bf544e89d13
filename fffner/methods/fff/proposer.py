"""Picks the negative spans that FFF-NER trains on and the spans that it scores, at random or with the probe."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

from fffner.encoders.frozen import FrozenEncoder, remembering_vectors
from fffner.encoders.loading import freeze
from fffner.errors import OutputError
from fffner.methods.base import MethodContext, read_unlabelled
from fffner.methods.fff.scoring import Proposal
from fffner.methods.fff.settings import FffSettings
from fffner.methods.probe.method import Probe
from fffner.methods.probe.scoring import Weights, all_candidates, span_logits
from fffner.methods.probe.settings import EncoderSettings, ProbeSettings
from fffner.methods.spans import Spans, negative_spans
from fffner.text.sentences import Sentence

# The paper counts an entity as ten words, CoNLL's ratio of words to entities.
_WORDS_FOR_AN_ENTITY = 10

_FILE = "probe.safetensors"
# The probe's share in a candidate's logits, and the lowest probability of a candidate.
_WEIGHT, _CUTOFF = 0.7, 0.05
# Above this many training sentences, the probe's weight shrinks, as the heads learn more than the probe.
_FEW_SENTENCES = 100
_LEAST_WEIGHT = 0.4


def paper_count(words: int, entities: int, alpha: float) -> int:
    """How many negative spans the paper draws from a sentence."""
    return int(alpha * (words + _WORDS_FOR_AN_ENTITY * entities))


def overlap_weights(sentence: Sentence, spans: Spans) -> NDArray[np.float64]:
    """The paper's weight: exp(c / length), for a span with c words that lie in entities."""
    inside = np.zeros(len(sentence.words) + 1)
    for start, end, _ in sentence.entities:
        inside[start + 1 : end + 1] = 1
    totals = inside.cumsum()
    return np.exp((totals[spans[:, 1]] - totals[spans[:, 0]]) / (spans[:, 1] - spans[:, 0]))


def rank_weights(count: int) -> NDArray[np.float64]:
    """The weights of spans that the probe has ranked, most entity-like first."""
    return (np.arange(count) + 2.0) ** -1.5


def draw(spans: Spans, weights: NDArray[np.float64], count: int, random: np.random.Generator) -> Spans:
    """A weighted subset, without replacement. A short sentence may have fewer than `count` spans to give."""
    if count >= len(spans):
        return spans
    return spans[random.choice(len(spans), count, replace=False, p=weights / weights.sum())]


class Proposer(nn.Module):
    """The probe reads the backbone's own frozen layers. Only those that it reads and that train are copied."""

    cutoff: Tensor
    weight: Tensor

    def __init__(self, context: MethodContext[FffSettings], backbone: Any) -> None:
        super().__init__()
        settings = context.settings
        freeze(backbone, embeddings=settings.train.freeze_embeddings, twelfths=settings.train.freeze_layers)
        lower = FrozenEncoder.within(backbone, context.pieces, settings.propose.layers, context.device)
        self.probe = Probe(_probe_context(context), lower)
        self.max_span_words = settings.model.max_span_words
        self.register_buffer("cutoff", torch.zeros(1))
        self.register_buffer("weight", torch.zeros(1))

    @classmethod
    def prepared(
        cls, context: MethodContext[FffSettings], backbone: Any, sentences: Sequence[Sentence], folder: Path
    ) -> "Proposer":
        """With the probe that `fit_probe` wrote into `folder`."""
        with safe_open(folder / _FILE, "np") as file:
            if not file.metadata():  # a workspace's proposal from fffner 0.1.0, which DVC holds to be up to date
                with TemporaryDirectory() as anew:
                    fit_probe(context, sentences, Path(anew))
                    return cls.prepared(context, backbone, sentences, Path(anew))
            second, arrays = file.metadata()["second"], Weights(*map(file.get_tensor, Weights._fields))
        model = context.settings.model
        proposer = cls(context.changed(settings=context.settings.with_second(second)), backbone)
        proposer.probe.set_weights(arrays)
        weight = max(_LEAST_WEIGHT, _WEIGHT * min(1, _FEW_SENTENCES / len(sentences)) ** 0.5)
        proposer.cutoff.fill_(model.cutoff or _CUTOFF)
        proposer.weight.fill_(weight if model.probe_weight is None else model.probe_weight)
        return proposer.to(context.device.place)

    def networks(self) -> dict[str, Any]:
        return {name: network for name, network in self.probe.networks().items() if name != "backbone"}

    def forward(self, sentences: Sequence[Sentence]) -> Proposal:
        vectors, weights = self.probe.vectors(sentences), self.probe.weights()
        found = all_candidates(sentences, vectors, weights, self.cutoff.item(), self.max_span_words)
        return Proposal(found, self.weight.item())


def fit_probe(context: MethodContext[FffSettings], sentences: Sequence[Sentence], out: Path) -> None:
    """Write the probe, and each sentence's non-entity spans as ranked by a probe that did not see it."""
    probe = Probe(_probe_context(context))
    with remembering_vectors():
        weights, outputs = probe.fit(sentences, read_unlabelled(out))
    ranked = []
    for sentence, by_word in zip(sentences, outputs, strict=True):
        spans = negative_spans(sentence, int(weights.longest[0]))
        logits = span_logits(sentence.words, by_word, weights, spans)
        ranked.append(spans[np.argsort(-logits, kind="stable")].astype(np.int16))
    arrays = weights._asdict() | {"negatives": np.concatenate(ranked), "ends": np.cumsum(list(map(len, ranked)))}
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    try:
        save_file(contiguous, out / _FILE, {"second": str(probe.settings.propose.second)})
    except SafetensorError as error:
        raise OutputError(f"Cannot write {out / _FILE}: {error}") from error


def ranked_negatives(prepared: Path) -> list[Spans]:
    """For each training sentence, the spans that are no entity, the most entity-like first."""
    arrays = load_file(prepared / _FILE)
    return np.split(arrays["negatives"], arrays["ends"][:-1])


def _probe_context(context: MethodContext[FffSettings]) -> MethodContext[Any]:
    encoders = EncoderSettings(**context.settings.propose.model_dump(exclude={"candidates"}))
    return context.changed(settings=ProbeSettings(propose=encoders))
