"""Picks the sentences whose annotation should teach a model most: doubtful ones, and unlike each other."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from fffner.methods.base import Method
from fffner.model.decoding import resolve
from fffner.records import Record
from fffner.text.identity import text_key
from fffner.training.unlabelled import score_sample, sentences_of

logger = logging.getLogger(__name__)

# Spans below this share of the model's threshold are plainly no entity.
_FAINTEST = 0.2


def suggest(
    method: Method[Any], text: Iterable[Record], done: Iterable[Record], *, count: int, pool: int, seed: int
) -> list[Record]:
    """Sentences of `text` that are not in `done`, the most useful first, with the model's entities."""
    known = {text_key(sentence.text) for sentence in sentences_of(method, done)}
    fresh = (sentence for sentence in sentences_of(method, text) if text_key(sentence.text) not in known)
    scored = list({text_key(own.text): own for own in score_sample(method, fresh, pool, seed)}.values())
    if len(scored) < count:
        logger.warning("There are only %d different new sentences to pick from.", len(scored))
    picked = (scored[index] for index in pick(scored, method.threshold, count))
    return [replace(own, entities=tuple(resolve(own.entities, method.threshold))) for own in picked]


def pick(scored: Sequence[Record], threshold: float, count: int) -> list[int]:
    """Greedily, by a sentence's doubt for its length, less its likeness to those picked. A phrase counts once."""
    doubts = _doubts(scored, threshold)
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(own.text for own in scored)
    effort = np.sqrt([len(own.words or ()) + 10 for own in scored])
    likeness = np.zeros(len(scored))
    picked: list[int] = []
    asked: set[str] = set()
    for _ in range(min(count, len(scored))):
        # The constant lets variety decide among sentences that hold no doubt.
        doubt = np.array([sum(value for phrase, value in own.items() if phrase not in asked) for own in doubts]) + 1e-3
        worth = doubt / effort * (1 - likeness)
        worth[picked] = -np.inf
        picked.append(best := int(worth.argmax()))
        asked.update(doubts[best])
        likeness = np.maximum(likeness, (vectors @ vectors[best].T).toarray().ravel())
    return picked


def _doubts(scored: Sequence[Record], threshold: float) -> list[dict[str, float]]:
    """For each sentence, its phrases' doubt: a score far from 0 and 1, or a type that the phrase lacks elsewhere."""
    spans = [resolve(own.entities, _FAINTEST * threshold) for own in scored]
    types: dict[str, Counter[str]] = defaultdict(Counter)
    for span in (span for own in spans for span in own):
        types[span.text.casefold()][span.label] += 1
    doubts: list[dict[str, float]] = [{} for _ in scored]
    for own, found in zip(doubts, spans, strict=True):
        for span in found:
            score, votes = span.score or 0, types[phrase := span.text.casefold()]
            own[phrase] = 4 * score * (1 - score) + score * (1 - votes[span.label] / votes.total())
    return doubts
