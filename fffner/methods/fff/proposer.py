"""Proposes candidate spans: runs the probe on a frozen copy of the backbone's lower layers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

from fffner.backbones.batching import batches, chunks
from fffner.backbones.device import keep_cast_weights
from fffner.backbones.encoder import Encoder
from fffner.backbones.loading import keep_layers, scaled_layers
from fffner.backbones.rows import Row
from fffner.errors import OutputError
from fffner.methods.arithmetic import affine
from fffner.methods.base import MethodContext
from fffner.methods.fff import probe
from fffner.methods.fff.scoring import probe_features, propose
from fffner.methods.fff.settings import FffSettings
from fffner.methods.span_features import SPAN_FEATURES
from fffner.methods.spans import Floats, Spans, negative_spans
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence

_FILE = "probe.safetensors"
# The probe learns from at most this many sentences and words. More add nothing, and their vectors must fit in memory.
_MOST_SENTENCES, _MOST_WORDS = 500, 50_000


class Proposer(nn.Module):
    word_weights: Tensor
    span_weights: Tensor
    type_weights: Tensor
    cutoff: Tensor
    weight: Tensor

    def __init__(self, context: MethodContext[FffSettings]) -> None:
        super().__init__()
        self.context = context
        layers = scaled_layers(context.settings.propose.layers, context.config.num_hidden_layers)
        network = context.network("proposer")
        keep_layers(network, layers[-1])
        self.encoder = Encoder(network, layers).requires_grad_(False).eval()
        keep_cast_weights(self.encoder)
        self.register_buffer("word_weights", torch.zeros(self.encoder.width + CASE_FEATURES + 1, 3))
        self.register_buffer("span_weights", torch.zeros(SPAN_FEATURES + 1))
        self.register_buffer("type_weights", torch.zeros(len(self.word_weights), len(context.labels)))
        self.register_buffer("cutoff", torch.zeros(1))
        self.register_buffer("weight", torch.zeros(1))

    def fit(self, sentences: Sequence[Sentence], out: Path) -> None:
        """Write the probe, and each sentence's non-entity spans as ranked by a probe that did not see it."""
        order = np.random.default_rng(self.context.seed).permutation(len(sentences)).tolist()
        order.sort(key=lambda index: not sentences[index].entities)  # those with an entity are chosen first
        first, *rest = (
            batch
            for chunk in chunks(iter(order), _MOST_SENTENCES)
            for batch in batches(chunk, lambda index: len(sentences[index].words), _MOST_WORDS)
        )
        seen = sorted(first)
        chosen = [sentences[index] for index in seen]
        fitted, held_out = probe.fit_probe(chosen, self._vectors(chosen), self.context.labels)
        word_logits = dict(zip(seen, held_out, strict=True))
        for unseen in rest:
            for index, features in zip(unseen, self._vectors([sentences[index] for index in unseen]), strict=True):
                word_logits[index] = affine(features, fitted.word_weights)
        ranked = []
        for index, sentence in enumerate(sentences):
            spans = negative_spans(sentence)
            logits = probe.span_logits(sentence.words, word_logits[index], spans, fitted.span_weights)
            ranked.append(spans[np.argsort(-logits, kind="stable")].astype(np.int16))
        arrays = fitted._asdict() | {"negatives": np.concatenate(ranked), "ends": np.cumsum(list(map(len, ranked)))}
        try:
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, out / _FILE)
        except SafetensorError as error:
            raise OutputError(f"Cannot write {out / _FILE}: {error}") from error

    def load(self, prepared: Path) -> None:
        arrays = load_file(prepared / _FILE)
        for name in probe.Probe._fields:
            self.get_buffer(name).copy_(torch.from_numpy(arrays[name]))
        if cutoff := self.context.settings.model.cutoff:
            self.cutoff.fill_(cutoff)
        if (weight := self.context.settings.model.probe_weight) is not None:
            self.weight.fill_(weight)

    def fitted(self) -> probe.Probe:
        return probe.Probe(*(self.get_buffer(name).cpu().numpy() for name in probe.Probe._fields))

    def candidates(self, sentences: Sequence[Sentence]) -> list[probe.Candidates]:
        longest = self.context.settings.model.max_span_words
        return propose(sentences, self.context.pieces, self.fitted(), self.run, longest)

    @torch.inference_mode()
    def run(self, rows: Sequence[Row]) -> NDArray[np.float32]:
        """[all reads, width], from the frozen layers."""
        with self.context.device.autocast():
            return self.encoder.to_numpy(rows)

    def _vectors(self, sentences: Sequence[Sentence]) -> list[Floats]:
        return probe_features(sentences, self.context.pieces, self.run)


def ranked_negatives(prepared: Path) -> list[Spans]:
    """For each training sentence, the spans that are no entity, the most entity-like first."""
    arrays = load_file(prepared / _FILE)
    return np.split(arrays["negatives"], arrays["ends"][:-1])
