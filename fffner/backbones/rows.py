"""An encoder's input, and its output as word vectors. The encoder may run on torch or on an exported graph."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fffner.backbones.batching import batches
from fffner.backbones.pieces import Pieces
from fffner.text.sentences import Sentence

Vectors = NDArray[np.float16]  # [words, width]. Half precision halves the cache, and costs no accuracy.
Words = tuple[str, ...]

_LARGEST_HALF = np.finfo(np.float16).max


class Row(NamedTuple):
    """One input. `reads` indexes the pieces whose vectors are wanted.

    A row may give its own `positions`, and a [length, length] `mask` that is true where a piece sees another.
    """

    ids: Sequence[int]
    reads: Sequence[int]
    positions: Sequence[int] | None = None
    mask: NDArray[np.bool_] | None = None


# An encoder as a function: rows in, [all reads, width] out.
RunRows = Callable[[Sequence[Row]], NDArray[np.float32]]


def first_pieces(pieces: Pieces, sentence: Sentence) -> Row:
    """The sentence as a row that reads each word's first piece."""
    ids, bounds = pieces.encode(sentence.words)
    return Row(pieces.frame(ids), [len(pieces.prefix) + bound for bound in bounds[:-1]])


def all_pieces(pieces: Pieces, sentence: Sentence) -> Row:
    """The sentence as a row that reads every piece of its words."""
    return _reading_all(pieces, pieces.encode(sentence.words).ids)


def word_means(pieces: Pieces, sentences: Sequence[Words], by_piece: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """For each sentence, [words, width]: the mean over each word's pieces. by_piece: [all pieces, width]."""
    sizes = np.array([pieces.size(word) for word in chain.from_iterable(sentences)])
    means = np.add.reduceat(by_piece, sizes.cumsum() - sizes) / sizes[:, None].astype(np.float32)
    return np.split(means, np.cumsum([len(words) for words in sentences])[:-1])


def frozen_vectors(run: RunRows, pieces: Pieces, positions: int, sentences: Sequence[Words]) -> list[Vectors]:
    """`word_means` in half precision. A sentence that outgrows the encoder's `positions` is read in parts."""
    room = positions - len(pieces.frame(()))
    parts = (pieces.encode(part).ids for words in sentences for part in batches(words, pieces.size, room))
    by_piece = run([_reading_all(pieces, ids) for ids in parts])
    return [
        means.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)
        for means in word_means(pieces, sentences, by_piece)
    ]


def _reading_all(pieces: Pieces, ids: Sequence[int]) -> Row:
    return Row(pieces.frame(ids), range(len(pieces.prefix), len(pieces.prefix) + len(ids)))
