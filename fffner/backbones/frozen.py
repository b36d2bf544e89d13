"""A backbone that is never trained, as a source of one vector for each word."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import nn

from fffner.backbones import vector_cache
from fffner.backbones.device import Device, device_lock, keep_cast_weights
from fffner.backbones.encoder import Encoder
from fffner.backbones.hub import version_of
from fffner.backbones.loading import (
    keep_layers,
    layers_of,
    load_config,
    load_network,
    load_tokenizer,
    position_count,
    scaled_layers,
    shared_pieces,
)
from fffner.backbones.pieces import Pieces
from fffner.backbones.rows import Vectors, Words, frozen_vectors
from fffner.storage.hashes import hash_value

_IN_USE: "WeakValueDictionary[str, FrozenEncoder]" = WeakValueDictionary()
_remembered: ContextVar["dict[tuple[FrozenEncoder, Words], Vectors] | None"] = ContextVar("remembered", default=None)


@contextmanager
def remembering_vectors() -> Iterator[None]:
    """Within the block, this thread's encoders use the cache on disk, and keep what they return in memory too."""
    outer = _remembered.get()
    token = _remembered.set({} if outer is None else outer)
    try:
        yield
    finally:
        _remembered.reset(token)


class FrozenEncoder(nn.Module):
    """A word's vector is the mean of its pieces' vectors at each of `layers`, side by side.

    Layers are counted from 1, and those above the last are dropped. Only an encoder with an `identity` uses the cache.
    """

    def __init__(self, network: Any, pieces: Pieces, layers: Sequence[int], device: Device, identity: str = "") -> None:
        super().__init__()
        self.pieces, self.device, self.identity = pieces, device, identity
        keep_layers(network, max(layers))
        network.config.fffner_layers = list(layers)
        self.encoder = Encoder(network, layers).requires_grad_(False).eval()
        keep_cast_weights(self.encoder)
        self.width = self.encoder.width

    @classmethod
    def load(cls, folder: Path, device: Device) -> Self:
        """From a model's folder. The network there has lost layers, so its configuration names those to read."""
        network = load_network(str(folder))
        return cls(network, Pieces(load_tokenizer(str(folder))), network.config.fffner_layers, device)

    @classmethod
    def within(cls, network: Any, pieces: Pieces, twelfths: Sequence[int], device: Device) -> Self:
        """The lower layers of a network that is fine-tuned. It shares the frozen weights, and copies the others."""
        layers = scaled_layers(twelfths, network.config.num_hidden_layers)
        stack = network.get_encoder() if network.config.is_encoder_decoder else network
        read = set(stack.parameters()) - set(layers_of(network)[max(layers) :].parameters())
        shared = {id(w): w for w in network.parameters() if not (w in read and w.requires_grad)}
        training = [weight for weight in shared.values() if weight.requires_grad]
        encoder = cls(deepcopy(network, shared), pieces, layers, device)
        for weight in training:  # a decoder, which is shared and never run
            weight.requires_grad_()
        return encoder

    @classmethod
    def shared(cls, source: str, twelfths: Sequence[int], device: Device) -> "FrozenEncoder":
        """An encoder for training, with layers counted out of 12. One that is in use already costs no request."""

        def key() -> str:
            return hash_value([version_of(source), twelfths, str(device.place), device.precision])

        if (encoder := _IN_USE.get(key())) is None:
            layers = scaled_layers(twelfths, load_config(source).num_hidden_layers)  # may fetch another version
            identity = hash_value([version_of(source), layers, device.place.type, device.precision])
            encoder = cls(load_network(source), shared_pieces(source), layers, device, identity)
            with device_lock(device.place):
                _IN_USE[key()] = encoder.to(device.place)
        return encoder

    def train(self, mode: bool = True) -> Self:
        """It stays in evaluation mode, since other models may be predicting with it."""
        return super().train(False)

    @property
    def network(self) -> Any:
        return self.encoder.network

    def forward(self, sentences: Sequence[Words]) -> list[Vectors]:
        remembered = _remembered.get()
        if remembered is None or not self.identity:
            return self._encode(sentences)
        if new := [words for words in dict.fromkeys(sentences) if (self, words) not in remembered]:
            remembered.update(zip(((self, words) for words in new), self._cached(new), strict=True))
        return [remembered[self, words] for words in sentences]

    @torch.inference_mode()
    def _encode(self, sentences: Sequence[Words]) -> list[Vectors]:
        with self.device.autocast():
            return frozen_vectors(self.encoder.to_numpy, self.pieces, position_count(self.network.config), sentences)

    def _cached(self, sentences: Sequence[Words]) -> list[Vectors]:
        """Only the sentences that the cache lacks are encoded, and then added to it."""
        keys = [hash_value([self.identity, self.pieces.encode(words)]) for words in sentences]
        words_by_key = dict(zip(keys, sentences, strict=True))
        found = vector_cache.fetch(keys)
        if missing := [key for key in words_by_key if key not in found]:
            encoded = self._encode([words_by_key[key] for key in missing])
            computed = {key: vectors.tobytes() for key, vectors in zip(missing, encoded, strict=True)}
            vector_cache.store(computed)
            found |= computed
        return [np.frombuffer(found[key], np.float16).reshape(-1, self.width) for key in keys]
