"""A backbone that is never trained, as a source of word vectors, and the cache that keeps them on disk."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import nn

from fffner.encoders.device import Device, device_lock, keep_cast_weights
from fffner.encoders.encoder import Encoder
from fffner.encoders.loading import (
    keep_layers,
    layers_of,
    load_config,
    load_network,
    load_tokenizer,
    position_count,
    scaled_layers,
    shared_pieces,
    version_of,
)
from fffner.encoders.pieces import Pieces, Vectors, Words, frozen_vectors
from fffner.storage.hashes import hash_value

if TYPE_CHECKING:
    import diskcache


logger = logging.getLogger(__name__)

# About 330,000 words on two base-size encoders. Above it, the entries that were used longest ago go.
MOST_BYTES = 2 * 10**9
_CHECKSUM_BYTES = 4

_IN_USE: "WeakValueDictionary[str, FrozenEncoder]" = WeakValueDictionary()
_remembered: ContextVar["dict[tuple[FrozenEncoder, Words], Vectors] | None"] = ContextVar("remembered", default=None)


def cache_folder() -> Path | None:
    """FFFNER_CACHE names the folder, or is "none" for no cache."""
    named = os.environ.get("FFFNER_CACHE", "")
    if named.lower() == "none":
        return None
    from platformdirs import user_cache_path

    return (Path(named).expanduser() if named else user_cache_path("fffner")) / "vectors"


def fetch(keys: Sequence[str]) -> dict[str, bytes]:
    """The entries that the cache has. A damaged one counts as missing."""
    found: dict[str, bytes] = {}
    if folder := cache_folder():
        with _optional(folder), _open(folder) as cache, cache.transact():
            for key in keys:
                stored = cache.get(key)
                if isinstance(stored, bytes) and stored.endswith(_checksum(key, value := stored[:-_CHECKSUM_BYTES])):
                    found[key] = value
    return found


def store(entries: Mapping[str, bytes]) -> None:
    if entries and (folder := cache_folder()):
        with _optional(folder), _open(folder) as cache, cache.transact():
            for key, value in entries.items():
                cache.set(key, value + _checksum(key, value))


def _checksum(key: str, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)


def _open(folder: Path) -> "diskcache.Cache":
    import diskcache

    folder.mkdir(0o700, parents=True, exist_ok=True)  # vectors can betray the text that they came from
    return diskcache.Cache(folder, size_limit=MOST_BYTES, eviction_policy="least-recently-used")


@contextmanager
def _optional(folder: Path) -> Iterator[None]:
    """Training only takes longer without the cache, so its failure is no reason to stop."""
    import diskcache

    try:
        yield
    except (OSError, sqlite3.Error, diskcache.Timeout) as error:
        logger.warning("Going on without the cache in %s (%s). FFFNER_CACHE names another folder.", folder, error)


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
        found = fetch(keys)
        if missing := [key for key in words_by_key if key not in found]:
            encoded = self._encode([words_by_key[key] for key in missing])
            computed = {key: vectors.tobytes() for key, vectors in zip(missing, encoded, strict=True)}
            store(computed)
            found |= computed
        return [np.frombuffer(found[key], np.float16).reshape(-1, self.width) for key in keys]
