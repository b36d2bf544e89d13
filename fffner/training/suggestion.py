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
_LOWEST_SHARE = 0.2


def suggest(
    method: Method[Any], text: Iterable[Record], done: Iterable[Record], *, count: int, pool: int, seed: int
) -> list[Record]:
    """Sentences of `text` that are not in `done`, the most useful first, with the model's entities."""
    known = {text_key(sentence.text) for sentence in sentences_of(method, done)}
    fresh = (sentence for sentence in sentences_of(method, text) if text_key(sentence.text) not in known)
    scored = list({text_key(record.text): record for record in score_sample(method, fresh, pool, seed)}.values())
    if len(scored) < count:
        logger.warning("There are only %d different new sentences to pick from.", len(scored))
    picked = (scored[index] for index in pick(scored, method.threshold, count))
    return [replace(record, entities=tuple(resolve(record.entities, method.threshold))) for record in picked]


def pick(scored: Sequence[Record], threshold: float, count: int) -> list[int]:
    """The indices of the most useful sentences, picked one at a time.

    A sentence is worth more if it has much doubt for its length, and is unlike those already picked. A phrase that a
    picked sentence holds adds no more doubt.
    """
    doubts = _doubts(scored, threshold)
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(record.text for record in scored)
    effort = np.sqrt([len(record.words or ()) + 10 for record in scored])
    likeness = np.zeros(len(scored))
    picked: list[int] = []
    asked: set[str] = set()
    for _ in range(min(count, len(scored))):
        # The constant lets variety decide among sentences that hold no doubt.
        unasked = [sum(value for phrase, value in phrases.items() if phrase not in asked) for phrases in doubts]
        doubt = np.array(unasked) + 1e-3
        worth = doubt / effort * (1 - likeness)
        worth[picked] = -np.inf
        picked.append(best := int(worth.argmax()))
        asked.update(doubts[best])
        likeness = np.maximum(likeness, (vectors @ vectors[best].T).toarray().ravel())
    return picked


def _doubts(scored: Sequence[Record], threshold: float) -> list[dict[str, float]]:
    """For each sentence, its phrases' doubt: a score far from 0 and 1, or a type that the phrase lacks elsewhere."""
    spans_by_sentence = [resolve(record.entities, _LOWEST_SHARE * threshold) for record in scored]
    types: dict[str, Counter[str]] = defaultdict(Counter)
    for span in (span for spans in spans_by_sentence for span in spans):
        types[span.text.casefold()][span.label] += 1
    doubts: list[dict[str, float]] = [{} for _ in scored]
    for phrases, spans in zip(doubts, spans_by_sentence, strict=True):
        for span in spans:
            score, votes = span.score or 0, types[phrase := span.text.casefold()]
            phrases[phrase] = 4 * score * (1 - score) + score * (1 - votes[span.label] / votes.total())
    return doubts
