"""The one scorer: records to sentences, sentences through a method in batches, and spans back to characters."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fffner.encoders.pieces import batches
from fffner.methods.scorer import Scorer
from fffner.records import Entity, Record
from fffner.text.sentences import Sentence


def score_records(method: Scorer, records: Iterable[Record], *, floor: float = 0.0) -> Iterator[Record]:
    """Each record, in order, with every candidate that scores `floor` or more as its entities."""
    waiting: deque[Record] = deque()

    def sentences() -> Iterator[Sentence | None]:
        """Every record's sentences, with None after each record's last."""
        for record in records:
            waiting.append(record)
            yield from method.split(record)
            yield None

    found: list[Entity] = []
    for batch in batches(sentences(), lambda sentence: len(sentence.words) if sentence else 1, method.words_at_once):
        present = [sentence for sentence in batch if sentence]
        scored = iter(method.score_batch(present) if present else ())
        for sentence in batch:
            if sentence is None:
                yield replace(waiting.popleft(), entities=tuple(found))
                found = []
                continue
            for start, end, label, exact in next(scored):
                if (score := round(exact, 4)) >= floor and sentence.owns(start, end):
                    first, last = sentence.ranges[start][0], sentence.ranges[end - 1][1]
                    found.append(Entity(first, last, label, waiting[0].text[first:last], score))
