"""One thread runs the models, on batches made from the texts of all waiting requests."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from fastapi import HTTPException, Request

from fffner.encoders.pieces import batches
from fffner.methods.passages import words_to_encode
from fffner.methods.scorer import Scored, Scorer
from fffner.model.model import Model
from fffner.records import Record
from fffner.serving.monitoring import BATCH_TEXTS, QUEUE_LENGTH
from fffner.serving.workers import Worker
from fffner.text.sentences import Sentence

# How much may wait for the model at one time. An empty queue takes any request.
MAX_QUEUED_REQUESTS, MAX_QUEUED_CHARACTERS = 256, 2_000_000
# About a thousand words: enough to keep the model efficient, and a short wait for a request that has just missed it.
_BATCH_CHARACTERS = 6000
# A longer text is scored over several turns. A turn has this share of `Scorer.words_at_once`: 512 words on a CPU.
_LONG_CHARACTERS, _TURN_SHARE = 3000, 0.25
# An empty text is not free: it counts as this many characters.
_CHARACTERS_PER_TEXT = 10
# The longest wait for clients who were just answered to ask again: in seconds, and as a share of a batch's time.
_GATHER_SECONDS, _GATHER_SHARE = 0.03, 0.25
# nginx's status for a client that left before the reply. Only the metrics see it.
_CLIENT_LEFT = 499


def queue_full() -> HTTPException:
    return HTTPException(503, "The queue is full. Try again in a moment.", {"Retry-After": "1"})


def client_left() -> HTTPException:
    return HTTPException(_CLIENT_LEFT, "The client has left.")


class _Job:
    """One request's texts. They move from `waiting`, through a batch, to `scored`."""

    def __init__(self, model: Model, texts: Sequence[str], floor: float, nested: bool) -> None:
        self.model, self.floor, self.nested = model, floor, nested
        self.waiting, self.waiting_characters, self.size = deque(texts), sum(map(len, texts)), len(texts)
        self.scored: list[Record] = []
        self.future: Future[list[Record]] = Future()
        # The remaining turns of the long text that is being scored.
        self.turns: Iterator[Record | None] | None = None

    @property
    def is_at_long_text(self) -> bool:
        return not self.future.done() and len(self.waiting[0]) > _LONG_CHARACTERS

    def take(self) -> str:
        self.waiting_characters -= len(self.waiting[0])
        return self.waiting.popleft()

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):  # cancelled meanwhile
            self.future.set_exception(error)

    def answer_if_complete(self) -> None:
        if len(self.scored) == self.size:
            with suppress(InvalidStateError):
                self.future.set_result(self.scored)


_Batch = dict[_Job, list[str]]


class Batcher(Worker):
    """Requests take turns text by text, and within a long text, so a short one does not wait for a long one to end."""

    def __init__(self) -> None:
        super().__init__("batcher")
        self._jobs: deque[_Job] = deque()
        QUEUE_LENGTH.set_function(lambda: len(self._jobs))

    async def candidates(
        self, request: Request, model: Model, texts: Sequence[str], floor: float, nested: bool = False
    ) -> list[Record]:
        """Return each text with its candidate entities, including all that score `floor` or more.

        If the client hangs up first, the rest of its work is dropped. If the queue is full, the reply is a 503.
        """
        if not texts:
            return []
        job = _Job(model, texts, floor, nested)
        with self._changed:
            characters = sum(one.waiting_characters for one in (job, *self._jobs))
            if self._jobs and (len(self._jobs) >= MAX_QUEUED_REQUESTS or characters > MAX_QUEUED_CHARACTERS):
                raise queue_full()
            self._jobs.append(job)
            self._changed.notify()
        answer = asyncio.wrap_future(job.future)
        # The body has been read, so the only message that can still come is the disconnect.
        hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise client_left()
            return answer.result()
        finally:
            answer.cancel()
            hang_up.cancel()

    def _work(self) -> None:
        clients, patience = 1, 0.0
        while self._wait(clients, patience):
            started = time.monotonic()
            first = self._jobs[0]  # only this thread takes jobs out
            jobs = [first]
            if first.is_at_long_text:
                self._score_one_turn(first)
            elif batch := self._take_batch(first):
                BATCH_TEXTS.observe(sum(map(len, batch.values())))
                _score(batch)
                jobs = list(batch)
            with self._changed:
                clients = len({*jobs, *self._jobs})
            for job in jobs:
                job.answer_if_complete()
            patience = min(_GATHER_SECONDS, _GATHER_SHARE * (time.monotonic() - started))

    def _wait(self, clients: int, patience: float) -> bool:
        """Wait for work, and then briefly for as many requests as there just were. Return False once closed.

        Without the second wait, the first client to ask again would get a batch to itself.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            self._changed.wait_for(lambda: len(self._jobs) >= clients, patience)
            return not self._closed

    def _take_batch(self, first: _Job) -> _Batch:
        """Take short texts, in turn, from the jobs that have the same model and `nested` as the first."""
        batch: _Batch = {}
        passed_over, room = [], _BATCH_CHARACTERS
        with self._changed:
            while self._jobs and room > 0:
                job = self._jobs.popleft()
                if job.is_at_long_text or job.model is not first.model or job.nested != first.nested:
                    passed_over.append(job)
                elif not job.future.done():  # a job that was cancelled or has failed leaves the queue
                    batch.setdefault(job, []).append(text := job.take())
                    room -= len(text) + _CHARACTERS_PER_TEXT
                    if job.waiting:
                        self._jobs.append(job)
            self._jobs.extendleft(job for job in reversed(passed_over) if not job.future.done())
        return batch

    def _score_one_turn(self, job: _Job) -> None:
        """Score a part of the first job's long text, and send the job to the back of the queue."""
        job.turns, record = job.turns or _in_turns(job), None
        try:
            record = next(job.turns)
        except Exception as error:
            job.fail(error)
        with self._changed:
            self._jobs.popleft()
            if record:
                job.take()
                job.scored.append(record)
                job.turns = None
            if job.waiting:
                self._jobs.append(job)


def _score(batch: _Batch) -> None:
    """If the model fails on a batch, each request is tried alone, so that only the one at fault fails."""
    first, floor = next(iter(batch)), min(job.floor for job in batch)
    try:
        records = [Record(text) for texts in batch.values() for text in texts]
        scored = iter(list(first.model.candidates(records, floor=floor, nested=first.nested)))
    except Exception as error:
        if len(batch) == 1:
            first.fail(error)
            return
        for job, texts in batch.items():
            _score({job: texts})
    else:
        for job, texts in batch.items():
            job.scored += islice(scored, len(texts))


@dataclass
class _Replay(Scorer):
    """Stands in for a scorer that has already scored all the sentences of one text."""

    scores: dict[Sentence, list[Scored]]

    def split(self, record: Record) -> Iterator[Sentence]:
        return iter(self.scores)

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        return [self.scores[sentence] for sentence in sentences]


def _in_turns(job: _Job) -> Iterator[Record | None]:
    """Score the job's next text a few sentences at a time. Yield None after each part, and the record at the end.

    The model splits the whole text and applies its rules to all of it, so the turns do not change the result.
    """
    model, record = job.model, Record(job.waiting[0])
    BATCH_TEXTS.observe(1)
    if (scorer := model.scorer) is not None:
        scores: dict[Sentence, list[Scored]] = {}
        for part in batches(scorer.split(record), words_to_encode, int(scorer.words_at_once * _TURN_SHARE)):
            scores.update(zip(part, scorer.score_batch(part), strict=True))
            yield None
        model = replace(model, scorer=_Replay(scores))
    yield from model.candidates([record], floor=job.floor, nested=job.nested)
