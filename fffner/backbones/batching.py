"""Which rows run together: batches within a budget, and their padded shapes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import TypeVar

T = TypeVar("T")

# Pieces in one forward pass of prediction. On a GPU, padding counts.
CPU_PIECES, GPU_PIECES = 1024, 32_768
# Entries of one pass's [rows, length, length] attention mask. It is the tighter limit for rows of over 512 pieces.
GPU_MASK_ENTRIES = 2**24
_SHORTEST_BUCKET = 16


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
    """Indices of rows to predict together, within both budgets once padded to `gpu_shape`. A larger row goes alone."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        rows, length = gpu_shape(len(batch) + 1, lengths[index])
        if batch and (rows * length > GPU_PIECES or rows * length**2 > GPU_MASK_ENTRIES):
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
