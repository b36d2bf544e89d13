"""The one scorer: records to sentences, sentences through a method in batches, and spans back to characters."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import torch

from fffner.backbones.batching import batches, run_halving
from fffner.backbones.device import use_one_thread_after_fork
from fffner.methods.base import Method
from fffner.records import Entity, Record
from fffner.text.sentences import Sentence, prediction_sentences

# Words handed to the method at once: enough to fill its batches, few enough to stream.
_CPU_WORDS, _GPU_WORDS = 2048, 32_768


def score_records(method: Method[Any], records: Iterable[Record], *, floor: float = 0.0) -> Iterator[Record]:
    """Each record, in order, with every candidate that scores `floor` or more as its entities."""
    use_one_thread_after_fork()
    limit = method.piece_limit(method.context)
    waiting: deque[Record] = deque()

    def sentences() -> Iterator[Sentence | None]:
        """Every record's sentences, with None after each record's last."""
        for record in records:
            waiting.append(record)
            yield from prediction_sentences(record, method.pieces.size, limit, method.splitting)
            yield None

    device = method.context.device
    budget = _CPU_WORDS if device.place.type == "cpu" else _GPU_WORDS
    found: list[Entity] = []
    for batch in batches(sentences(), lambda sentence: len(sentence.words) if sentence else 1, budget):
        present = [sentence for sentence in batch if sentence]
        with torch.inference_mode(), device.autocast():
            scored = chain.from_iterable(run_halving(method.score, present, device.place) if present else ())
        for sentence in batch:
            if sentence is None:
                yield replace(waiting.popleft(), entities=tuple(found))
                found = []
                continue
            for start, end, label, exact in next(scored):
                if (score := round(exact, 4)) >= floor and sentence.owns(start, end):
                    first, last = sentence.ranges[start][0], sentence.ranges[end - 1][1]
                    found.append(Entity(first, last, label, waiting[0].text[first:last], score))
