"""Cuts a method's work into parts that fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def chunks(items: Iterator[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` consecutive items. The last may be shorter."""
    while chunk := list(islice(items, size)):
        yield chunk


def limited_chunks(items: Iterable[T], count: int, size: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Lists of at most `count` consecutive items whose sizes add up to `budget` at most. A larger item goes alone."""
    chunk: list[T] = []
    total = 0
    for item in items:
        if chunk and (len(chunk) == count or total + size(item) > budget):
            yield chunk
            chunk, total = [], 0
        chunk.append(item)
        total += size(item)
    if chunk:
        yield chunk
