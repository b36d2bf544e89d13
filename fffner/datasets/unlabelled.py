"""Unlabelled text: a random choice of it, and none that is held out for judging."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from fffner.errors import InputError
from fffner.records import Record
from fffner.text.identity import text_key

T = TypeVar("T")

UNLABELLED_FILE = "unlabelled.parquet"
# Training reads at most this many sentences.
MOST_UNLABELLED = 2000


def random_choice(items: Iterable[T], most: int, seed: int) -> tuple[list[T], int]:
    """At most `most` of the texts, and how many there were. Reservoir sampling lets any corpus stream."""
    rest, random = iter(items), np.random.default_rng(seed)
    chosen = list(islice(rest, most))
    total = len(chosen)
    for item in rest:
        total += 1
        if (place := random.integers(total)) < most:
            chosen[place] = item
    if not chosen:
        raise InputError("The unlabelled input holds no text.")
    return chosen, total


def bare_text(records: Iterable[Record], held_out: Iterable[Record]) -> Iterator[Record]:
    """The records without their labels. Empty ones are left out, as are those whose text is held out."""
    judged = {text_key(record.text) for record in held_out}
    return (Record(r.text, (), r.words) for r in records if r.text.strip() and text_key(r.text) not in judged)


def unlabelled_choice(records: Iterable[Record], held_out: Iterable[Record], seed: int) -> list[Record]:
    """As much `bare_text` as training can use, to be stored beside the training records."""
    return random_choice(bare_text(records, held_out), MOST_UNLABELLED, seed)[0]
