"""The probe on its frozen copy of the backbone's lower layers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

from fffner.backbones.device import keep_cast_weights
from fffner.backbones.encoder import Encoder
from fffner.backbones.loading import keep_layers
from fffner.methods.base import MethodContext, all_pieces, chunks
from fffner.methods.fff import probe
from fffner.methods.fff.settings import FffSettings
from fffner.methods.spans import Spans, negative_spans
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence

_FILE = "probe.safetensors"
# A linear probe gains nothing from more sentences, and their vectors must fit in memory.
_MOST_SENTENCES = 500


class Proposer(nn.Module):
    word_weights: Tensor
    span_weights: Tensor
    type_weights: Tensor
    cutoff: Tensor
    weight: Tensor

    def __init__(self, context: MethodContext[FffSettings]) -> None:
        super().__init__()
        self.context = context
        depth = context.config.num_hidden_layers
        layers = sorted({min(depth, max(1, round(n * depth / 12))) for n in context.settings.propose.layers})
        network = context.network("proposer")
        keep_layers(network, layers[-1])
        self.encoder = Encoder(network, layers).requires_grad_(False).eval()
        keep_cast_weights(self.encoder)
        self.register_buffer("word_weights", torch.zeros(self.encoder.width + CASE_FEATURES + 1, 3))
        self.register_buffer("span_weights", torch.zeros(probe.SPAN_FEATURES + 1))
        self.register_buffer("type_weights", torch.zeros(len(self.word_weights), len(context.labels)))
        self.register_buffer("cutoff", torch.zeros(1))
        self.register_buffer("weight", torch.zeros(1))

    def fit(self, sentences: Sequence[Sentence], out: Path) -> None:
        """Write the probe, and each sentence's non-entity spans as ranked by a probe that did not see it."""
        order = np.random.default_rng(self.context.seed).permutation(len(sentences)).tolist()
        order.sort(key=lambda index: not sentences[index].entities)  # a rare entity must not miss the cut
        seen = sorted(order[:_MOST_SENTENCES])
        chosen = [sentences[index] for index in seen]
        fitted, held_out = probe.fit_probe(chosen, self._vectors(chosen), self.context.labels)
        logits = dict(zip(seen, held_out, strict=True))
        for unseen in chunks(iter(order[_MOST_SENTENCES:]), _MOST_SENTENCES):
            vectors = self._vectors([sentences[index] for index in unseen])
            logits.update(zip(unseen, (probe.affine(own, fitted.word_weights) for own in vectors), strict=True))
        ranked = []
        for index, sentence in enumerate(sentences):
            spans = negative_spans(sentence)
            own = probe.span_logits(sentence.words, logits[index], spans, fitted.span_weights)
            ranked.append(spans[np.argsort(-own, kind="stable")])
        arrays = {"negatives": np.concatenate(ranked).astype(np.int16), "ends": np.cumsum(list(map(len, ranked)))}
        save_file({name: np.ascontiguousarray(own) for name, own in (fitted._asdict() | arrays).items()}, out / _FILE)

    def load(self, prepared: Path) -> None:
        arrays = load_file(prepared / _FILE)
        for name in probe.Probe._fields:
            self.get_buffer(name).copy_(torch.from_numpy(arrays[name]))
        if cutoff := self.context.settings.model.cutoff:
            self.cutoff.fill_(cutoff)
        if (weight := self.context.settings.model.probe_weight) is not None:
            self.weight.fill_(weight)

    def candidates(self, sentences: Sequence[Sentence]) -> list[probe.Candidates]:
        fitted = probe.Probe(*(self.get_buffer(name).cpu().numpy() for name in probe.Probe._fields))
        return [
            probe.candidates(sentence.words, own, fitted, self.context.settings.model.max_span_words)
            for sentence, own in zip(sentences, self._vectors(sentences), strict=True)
        ]

    @torch.inference_mode()
    def _vectors(self, sentences: Sequence[Sentence]) -> list[probe.Floats]:
        """For each sentence, [words, features]: the mean over each word's pieces, and its case."""
        pieces = self.context.pieces
        encoded = [pieces.encode(sentence.words) for sentence in sentences]
        rows = [all_pieces(pieces, sentence) for sentence in sentences]
        with self.context.device.autocast():
            vectors = self.encoder(rows).cpu().split([len(ids) for ids, _ in encoded])
        means = (
            np.add.reduceat(own.numpy(), bounds[:-1]) / np.diff(bounds).astype(np.float32)[:, None]
            for own, (_, bounds) in zip(vectors, encoded, strict=True)
        )
        return list(map(probe.word_features, (sentence.words for sentence in sentences), means))


def ranked_negatives(prepared: Path) -> list[Spans]:
    arrays = load_file(prepared / _FILE)
    return np.split(arrays["negatives"].astype(np.int64), arrays["ends"][:-1])
