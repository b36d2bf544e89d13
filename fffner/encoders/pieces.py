"""From words to pieces (sub-word tokens), to rows of pieces, and to batches of rows. It needs no torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from fffner.text.words import is_unspaced

T = TypeVar("T")

# Pieces in one forward pass of prediction. On a GPU, padding counts.
CPU_PIECES, GPU_PIECES = 1024, 32_768
# Entries of one pass's [rows, length, length] attention mask. It is the tighter limit for rows of over 512 pieces.
GPU_MASK_ENTRIES = 2**24
_SHORTEST_BUCKET = 16

# The model reads this much of one word, such as a URL or a hash. The word's offsets stay whole.
MAX_WORD_PIECES = 24
_MAX_WORD_CHARACTERS = 400


def batches(items: Iterable[T], size: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Runs of consecutive items whose sizes add up to `budget` at most. A larger item goes alone."""
    batch: list[T] = []
    total = 0
    for item in items:
        if batch and total + size(item) > budget:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size(item)
    if batch:
        yield batch


def chunks(items: Iterator[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` consecutive items. The last may be shorter."""
    while chunk := list(islice(items, size)):
        yield chunk


def cpu_batches(lengths: Sequence[int], *, packed: bool) -> Iterator[list[int]]:
    """Indices of rows to predict together. No row gets padded, so no row's rounding depends on another.

    Rows that are not `packed` end to end therefore share a batch only with rows of their length.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    for _, group in groupby(order, lambda index: 0 if packed else lengths[index]):
        yield from batches(group, lengths.__getitem__, CPU_PIECES)


def gpu_batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices of rows to predict together, within both budgets once padded to `gpu_shape`."""

    def fits(count: int, longest: int) -> bool:
        rows, length = gpu_shape(count, longest)
        return rows * length <= GPU_PIECES and rows * length**2 <= GPU_MASK_ENTRIES

    return padded_batches(lengths, fits)


def padded_batches(lengths: Sequence[int], fits: Callable[[int, int], bool]) -> Iterator[list[int]]:
    """Indices, shortest row first, in batches for which `fits(rows, longest)`. A row that never fits goes alone."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and not fits(len(batch) + 1, lengths[index]):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def gpu_shape(rows: int, length: int) -> tuple[int, int]:
    """The [rows, length] to pad a batch to. cuDNN builds a plan for each new shape, so there must be few of them."""
    return _bucket(rows), _bucket(max(length, _SHORTEST_BUCKET))


def padded(rows: Sequence[Sequence[int]], filler: int, length: int | None = None) -> list[list[int]]:
    """The rows filled up to `length`, by default that of the longest."""
    length = length or max(map(len, rows))
    return [[*row, *[filler] * (length - len(row))] for row in rows]


def _bucket(size: int) -> int:
    """The first of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on that is at least `size`."""
    step = 1 << max(0, size.bit_length() - 2)
    return size + -size % step


class Encoded(NamedTuple):
    """A run of words as pieces. Word `i` is `ids[bounds[i]:bounds[i + 1]]`, and is never empty."""

    ids: list[int]
    bounds: list[int]


class StoredTokenizer(NamedTuple):
    """All that `Pieces` reads of a transformers tokenizer, under the same names. `definition` is its JSON."""

    definition: str
    unk_token_id: int | None
    pad_token_id: int | None
    mask_token_id: int | None
    all_special_ids: list[int]


class Pieces:
    """Splits each word by itself, as if after a space, so that tokens and raw text give the same pieces."""

    def __init__(self, tokenizer: Any) -> None:
        """`tokenizer` is one of transformers, or a `StoredTokenizer`."""
        self.tokenizer = tokenizer
        stored = isinstance(tokenizer, StoredTokenizer)
        self.backend = Tokenizer.from_str(tokenizer.definition if stored else tokenizer.backend_tokenizer.to_str())
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True
        self.unknown: int = next(id_ for id_ in (tokenizer.unk_token_id, tokenizer.pad_token_id, 0) if id_ is not None)
        self._special = set(tokenizer.all_special_ids) - {self.unknown}
        framed = self.backend.encode("a")
        first = framed.special_tokens_mask.index(0)
        last = len(framed.ids) - framed.special_tokens_mask[::-1].index(0)
        self.prefix: list[int] = framed.ids[:first]
        self.suffix: list[int] = framed.ids[last:]
        self.of_word = lru_cache(maxsize=20_000)(self._split)

    def __reduce__(self) -> tuple[type["Pieces"], tuple[Any]]:
        """The cache of words cannot be pickled, and all else follows from the tokenizer."""
        return Pieces, (self.tokenizer,)

    def size(self, word: str) -> int:
        return len(self.of_word(word))

    def encode(self, words: Iterable[str]) -> Encoded:
        split = [self.of_word(word) for word in words]
        return Encoded(list(chain.from_iterable(split)), [0, *accumulate(map(len, split))])

    def of_phrase(self, phrase: str) -> list[int]:
        return self.encode(phrase.split()).ids

    def frame(self, ids: Iterable[int]) -> list[int]:
        """Put the backbone's start and end pieces around `ids`."""
        return [*self.prefix, *ids, *self.suffix]

    def _split(self, word: str) -> tuple[int, ...]:
        word = word[:_MAX_WORD_CHARACTERS].encode("utf-8", "replace").decode()
        ids = self._ids(" " + word)
        if self._special.intersection(ids):  # a literal "<mask>" in the text stays text
            ids = [id_ for character in word for id_ in self._ids(character) if id_ not in self._special]
        if len(ids) > 1 and is_unspaced(word) and self.backend.id_to_token(ids[0]) in ("▁", "Ġ"):
            ids = ids[1:]
        return tuple(ids[:MAX_WORD_PIECES]) or (self.unknown,)

    def _ids(self, text: str) -> list[int]:
        return list(self.backend.encode(text, add_special_tokens=False).ids)


class Row(NamedTuple):
    """One input. `reads` indexes the pieces whose vectors are wanted.

    A row may give its own `positions`, and a [length, length] `mask` that is true where a piece sees another.
    """

    ids: Sequence[int]
    reads: Sequence[int]
    positions: Sequence[int] | None = None
    mask: NDArray[np.bool_] | None = None


def first_pieces(pieces: Pieces, words: Iterable[str]) -> Row:
    """The words as a row that reads the first piece of each."""
    ids, bounds = pieces.encode(words)
    return Row(pieces.frame(ids), [len(pieces.prefix) + bound for bound in bounds[:-1]])


def all_pieces(pieces: Pieces, words: Iterable[str]) -> Row:
    """The words as a row that reads each of their pieces."""
    ids = pieces.encode(words).ids
    return Row(pieces.frame(ids), range(len(pieces.prefix), len(pieces.prefix) + len(ids)))
