"""The retraining job, which `fffner retrain` and the fffner/retrain flow both run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from fffner.datasets.splits import labels_of
from fffner.errors import OutputError
from fffner.formats.corrections import annotation_hash
from fffner.pipeline.params import Params
from fffner.pipeline.plan import Plan
from fffner.retraining.candidate import Candidate
from fffner.retraining.data import collect
from fffner.retraining.ledger import Version
from fffner.retraining.registry import WORK, Registry
from fffner.storage.files import remove
from fffner.storage.hashes import hash_value

logger = logging.getLogger(__name__)

# Runs a named step and returns its result. The flow's makes each a Prefect task.
StepRunner = Callable[[str, Callable[[], Any]], Any]


class Outcome(NamedTuple):
    """`version` is the one that this run made, if any, and `current` the one that now serves."""

    headline: str
    version: Version | None
    current: str | None
    notes: list[str]


def retrain(
    workspace: Path, params: Params, *, force: bool = False, step: StepRunner = lambda _, run: run()
) -> Outcome:
    """With `force`, train even if nothing is new. After any error, the current model serves on."""
    registry, work = Registry(workspace), workspace / WORK
    with _only_run(work.with_suffix(".lock")):
        with registry.change() as ledger:
            current, name = ledger.current.name if ledger.current else None, registry.next_name(ledger)
        data = step("collect", partial(collect, workspace, params.retrain, registry.folder / "inbox.json"))
        if not labels_of(data.train):
            return Outcome("No annotated entity to train on yet.", None, current, data.notes)
        candidate = Candidate(Plan(params, workspace, WORK, work), registry, name, data)
        fingerprint = hash_value([list(map(annotation_hash, data.train)), candidate.params])
        # The newest counts too, so that a version that was rejected or rolled back is not made again.
        recent = filter(None, (ledger.current, *ledger.versions[-1:]))
        same = [made for made in recent if made.is_made_from(fingerprint, data.files, candidate.params)]
        if same and not force:
            registry.discard_unfinished()
            remove(work)
            return Outcome(f"Nothing new to train on since {same[0].name}.", None, current, data.notes)

        logger.info("Training %s on %d records.", candidate.name, len(data.train))
        candidate.write_data()
        for job in candidate.training_jobs():
            step(job.stage, job.run_if_stale)
        step("store", candidate.store)
        version: Version = step("judge", partial(_judge, candidate, fingerprint))
        remove(work)
    headline = f"{version.name} is {'promoted' if version.promoted else 'rejected'}."
    return Outcome(headline, version, version.name if version.promoted else version.comparison.rival, data.notes)


def _judge(candidate: Candidate, fingerprint: str) -> Version:
    """Scoring holds no lock, so a rollback need not wait for it. After one, the comparison is made again."""
    registry, train = candidate.registry, candidate.data.train
    while True:
        rival = registry.read().current
        promoted, reason, comparison = candidate.judge(rival)
        version = Version(
            name=candidate.name,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            fingerprint=fingerprint,
            files=candidate.data.files,
            records=len(train),
            entities=sum(len(record.entities) for record in train),
            labels=labels_of(train),
            params=candidate.params,
            comparison=comparison,
            promoted=promoted,
            reason=reason,
        )
        with registry.change() as ledger:
            if ledger.current == rival:
                ledger.versions.append(version)
                if promoted:
                    ledger.served.append(version.name)
                return version


@contextmanager
def _only_run(path: Path) -> Iterator[None]:
    """Hold the lock of retraining, and word any fault of the disk for the user."""
    lock = FileLock(path)
    try:
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            logger.info("Another retraining run is under way. This one starts when it ends.")
            held = lock.acquire()
        with held:
            yield
    except OSError as error:
        raise OutputError(f"Cannot write {error.filename or path.parent}: {error.strerror or error}.") from error
