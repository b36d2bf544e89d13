"""A random choice of the sentences of unlabelled text, and a model's candidates in them."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from fffner.errors import InputError
from fffner.methods.base import Method
from fffner.model.scoring import score_records
from fffner.progress import counted
from fffner.records import Record
from fffner.text.sentences import prediction_sentences

logger = logging.getLogger(__name__)


def sentences_of(method: Method[Any], records: Iterable[Record]) -> Iterator[Record]:
    """Each sentence as a record with its words, spaced as in the original, and with no entities."""
    limit = method.piece_limit(method.context)
    for record in records:
        for sentence in prediction_sentences(record, method.pieces.size, limit):
            first, last = sentence.ranges[0][0], sentence.ranges[-1][1]
            words = tuple((start - first, end - first) for start, end in sentence.ranges)
            yield replace(record, text=record.text[first:last], entities=(), words=words)


def score_sample(method: Method[Any], sentences: Iterator[Record], most: int, seed: int) -> list[Record]:
    """At most `most` of the sentences, each with all its candidates. Reservoir sampling lets any corpus stream."""
    random, chosen = np.random.default_rng(seed), list(islice(sentences, most))
    total = len(chosen)
    for sentence in sentences:
        total += 1
        if (place := random.integers(total)) < most:
            chosen[place] = sentence
    if not chosen:
        raise InputError("The unlabelled input holds no text that is new to the model.")
    logger.info("The model reads %d of the %d unlabelled sentences.", len(chosen), total)
    return list(counted("Labelling", score_records(method, chosen), len(chosen)))
