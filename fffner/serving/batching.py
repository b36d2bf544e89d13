"""One thread runs the models, on batches made from the texts of all waiting requests."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, Self

from fffner.encoders.pieces import batches
from fffner.methods.scorer import Scored, Scorer
from fffner.records import Record
from fffner.serving import limits, metrics
from fffner.text.sentences import Sentence

if TYPE_CHECKING:
    from fffner.model.model import Model


# About a thousand words: enough to keep the model efficient, and a short wait for a request that has just missed it.
_BATCH_CHARACTERS = 6000
# A longer text is scored over several turns. A turn has this share of `Scorer.words_at_once`: 512 words on a CPU.
_LONG_CHARACTERS, _TURN_SHARE = 3000, 0.25
# An empty text is not free: it counts as this many characters.
_CHARACTERS_PER_TEXT = 10
# The longest wait for clients who were just answered to ask again: in seconds, and as a share of a batch's time.
_GATHER_SECONDS, _GATHER_SHARE = 0.03, 0.25


class Worker(ABC):
    """Runs `_work` on a thread for the length of a `with` block. `_changed` guards `_closed` and the waiting work."""

    def __init__(self, name: str) -> None:
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name=name)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    @abstractmethod
    def _work(self) -> None:
        """Returns once `_closed` is set."""


class QueueFullError(Exception):
    """More is waiting for the model than the limits allow."""


@dataclass(eq=False)
class _Job:
    model: "Model"
    texts: Sequence[str]
    floor: float
    nested: bool
    future: "Future[list[Record]]" = field(default_factory=Future)
    scored: list[Record] = field(default_factory=list)
    # How many of the texts have been put into batches.
    taken: int = 0
    # The remaining turns of the long text that is being scored.
    turns: Iterator[Record | None] | None = None

    @property
    def is_at_long_text(self) -> bool:
        return not self.future.done() and len(self.texts[self.taken]) > _LONG_CHARACTERS

    def answer_if_complete(self) -> None:
        if len(self.scored) == len(self.texts):
            with suppress(InvalidStateError):  # cancelled meanwhile
                self.future.set_result(self.scored)


@dataclass
class _Replay(Scorer):
    """Stands in for a method that has already scored all the sentences of one text."""

    scores: dict[Sentence, list[Scored]]
    longest_sentence = 0

    def split(self, record: Record) -> Iterator[Sentence]:
        return iter(self.scores)

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        return [self.scores[sentence] for sentence in sentences]


class Batcher(Worker):
    """Requests take turns text by text, and within a long text, so a short one does not wait for a long one to end."""

    def __init__(self) -> None:
        super().__init__("batcher")
        self._jobs: deque[_Job] = deque()
        self._characters = 0
        metrics.QUEUED_REQUESTS.set_function(lambda: len(self._jobs))

    def submit(
        self, model: "Model", texts: Sequence[str], *, floor: float, nested: bool = False
    ) -> "Future[list[Record]]":
        """Each text with its candidates, including all that score `floor` or more. Cancel it to drop the work.

        Raises:
            QueueFullError: Too many requests or characters are waiting.
        """
        job, size = _Job(model, texts, floor, nested), sum(map(len, texts))
        if not texts:
            job.future.set_result([])
            return job.future
        with self._changed:
            is_full = len(self._jobs) >= limits.QUEUED_REQUESTS or self._characters + size > limits.QUEUED_CHARACTERS
            if self._jobs and is_full:
                raise QueueFullError
            self._jobs.append(job)
            self._characters += size
            self._changed.notify()
        return job.future

    def _work(self) -> None:
        clients, patience = 1, 0.0
        while self._wait(clients, patience):
            started = time.monotonic()
            first = self._jobs[0]  # only this thread takes jobs out
            clients = self._advance(first) if first.is_at_long_text else self._run(self._take())
            patience = min(_GATHER_SECONDS, _GATHER_SHARE * (time.monotonic() - started))

    def _wait(self, clients: int, patience: float) -> bool:
        """Wait for work, and then briefly for as many requests as there just were. False once the batcher is closed.

        Without the second wait, the first client to ask again would get a batch to itself.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            self._changed.wait_for(lambda: len(self._jobs) >= clients, patience)
            return not self._closed

    def _take(self) -> list[tuple[_Job, str]]:
        """The next batch: texts for the model and the `nested` of the job whose turn it is."""
        batch: list[tuple[_Job, str]] = []
        passed_over, room = [], _BATCH_CHARACTERS
        with self._changed:
            first = self._jobs[0]
            while self._jobs and room > 0:
                job = self._jobs.popleft()
                if job.future.done():  # cancelled, or failed on an earlier text
                    self._characters -= sum(map(len, job.texts[job.taken :]))
                elif job.is_at_long_text or job.model is not first.model or job.nested != first.nested:
                    passed_over.append(job)
                else:
                    batch.append((job, text := job.texts[job.taken]))
                    job.taken += 1
                    self._characters -= len(text)
                    room -= len(text) + _CHARACTERS_PER_TEXT
                    if job.taken < len(job.texts):
                        self._jobs.append(job)
            self._jobs.extendleft(reversed(passed_over))
        return batch

    def _run(self, batch: list[tuple[_Job, str]]) -> int:
        """Score a batch, answer the requests that it completes, and return how many clients are at work."""
        jobs = dict.fromkeys(job for job, _ in batch)
        if batch:
            metrics.BATCH_TEXTS.observe(len(batch))
            _score(batch)
        with self._changed:
            clients = len({*jobs, *self._jobs})
        for job in jobs:
            job.answer_if_complete()
        return clients

    def _advance(self, job: _Job) -> int:
        """Give the first job's long text one turn, send the job to the back, and return how many clients wait."""
        job.turns, record = job.turns or _in_turns(job), None
        try:
            record = next(job.turns)
        except Exception as error:
            with suppress(InvalidStateError):
                job.future.set_exception(error)
        with self._changed:
            clients = len(self._jobs)
            self._jobs.popleft()
            if record:
                job.scored.append(record)
                job.taken, job.turns = job.taken + 1, None
                self._characters -= len(record.text)
            if job.taken < len(job.texts):
                self._jobs.append(job)
        job.answer_if_complete()
        return clients


def _in_turns(job: _Job) -> Iterator[Record | None]:
    """Score the job's next text a few sentences at a time. Yield None after each part, and the record at the end.

    The model splits the whole text and applies its rules to all of it, so the turns do not change the result.
    """
    model, record = job.model, Record(job.texts[job.taken])
    metrics.BATCH_TEXTS.observe(1)
    if (method := model.method) is not None:
        scores: dict[Sentence, list[Scored]] = {}
        for part in batches(method.split(record), lambda one: len(one.words), int(method.words_at_once * _TURN_SHARE)):
            scores.update(zip(part, method.score_batch(part), strict=True))
            yield None
        model = replace(model, method=_Replay(scores))
    yield from model.candidates([record], floor=job.floor, nested=job.nested)


def _score(batch: list[tuple[_Job, str]]) -> None:
    """If the model fails on a batch, each request is tried alone, so that only the one at fault fails."""
    first, floor = batch[0][0], min(job.floor for job, _ in batch)
    try:
        records = [Record(text) for _, text in batch]
        scored = list(first.model.candidates(records, floor=floor, nested=first.nested))
    except Exception as error:
        by_job = [list(part) for _, part in groupby(sorted(batch, key=lambda item: id(item[0])), lambda item: item[0])]
        if len(by_job) == 1:
            with suppress(InvalidStateError):
                first.future.set_exception(error)
            return
        for part in by_job:
            _score(part)
    else:
        for (job, _), record in zip(batch, scored, strict=True):
            job.scored.append(record)
