"""Jobs, the stamps that let a finished one be skipped, and the runners that need no Prefect."""

import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from filelock import FileLock

from fffner.errors import ConfigError, FffnerError
from fffner.storage.files import write_text
from fffner.storage.hashes import hash_file, hash_path, hash_value
from fffner.storage.manifest import MANIFEST

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# The code that a job depends on. Training and scoring depend only on the core, so other edits do not repeat them.
Scope = Literal["all", "core"]
_OUTSIDE_CORE = ("cli", "reporting", "retraining", "serving", "spacy_component.py")


@cache
def _source_files() -> dict[tuple[str, ...], str]:
    """Hash each module and template of the imported package, once, so that a process ignores later edits."""
    # An editable install keeps flows and tasks outside the package's folder.
    roots = {(): "fffner", ("flows",): "fffner.flows", ("tasks",): "fffner.tasks"}
    hashes = {}
    for prefix, package in roots.items():
        folder = Path(str(files(package)))
        for path in [*folder.rglob("*.py"), *folder.rglob("templates/*.html")]:
            hashes[*prefix, *path.relative_to(folder).parts] = hash_file(path)
    return hashes


@cache
def source_hash(scope: Scope) -> str:
    hashes = _source_files().items()
    return hash_value(sorted(item for item in hashes if scope == "all" or item[0][0] not in _OUTSIDE_CORE))


@cache
def code_version(scope: Scope) -> str:
    """Describe the installed code. The CPU and GPU builds of one torch release count as the same."""
    libraries = (f"{name} {version(name).partition('+')[0]}\n" for name in ("torch", "transformers"))
    return f"fffner {source_hash(scope)}\n{''.join(libraries)}"


def stamp_beside(output: Path) -> Path:
    return output.with_name(f".{output.name}.fingerprint")


@dataclass(eq=False)
class Job:
    """One call of a task, which writes one file or folder.

    Attributes:
        name: The task's name, such as "train".
        title: What this call works on, such as "sample, 5 shots, fold 0".
        work: Writes `output`.
        stamp: The file that records what `output` was made from. Without one, the job always runs.
        inputs: The jobs whose outputs `work` reads.
        reads: The other files and folders that `work` reads.
        settings: The values that shape the output.
        runs_model: Whether the job gains from a GPU.
    """

    name: str
    title: str
    work: Callable[[], None]
    output: Path
    stamp: Path | None
    inputs: Mapping[str, "Job"] = field(default_factory=dict)
    reads: Sequence[Path] = ()
    settings: Any = None
    code: Scope = "all"
    runs_model: bool = False

    def __post_init__(self) -> None:
        self.source_hash = source_hash(self.code)  # A Dask worker compares it with its own.

    @property
    def lineage(self) -> dict[str, "Job"]:
        """Every job that this one needs, by name and in an order in which they can run, and then itself."""
        earlier = {name: job for parent in self.inputs.values() for name, job in parent.lineage.items()}
        return earlier | {self.name: self}

    def is_fresh(self) -> bool:
        if not (self.stamp and self.stamp.exists() and self.output.exists()):
            return False
        return self.stamp.read_text("utf-8") == self._fingerprint()

    def run_if_stale(self) -> bool:
        """Make the output fresh, and say whether that took a run. Two processes may call this at once."""
        if self.source_hash != source_hash(self.code):
            raise ConfigError("A worker runs other code than the flow. Give both the same fffner, and restart it.")
        if self.stamp is None:
            self.work()
            return True
        self.stamp.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.stamp.with_suffix(".lock")):
            if self.is_fresh():
                return False
            fingerprint = self._fingerprint()
            write_text(self.stamp, "")  # A crash must not leave the old stamp beside a new output.
            self.work()
            write_text(self.stamp, fingerprint)
            return True

    def _fingerprint(self) -> str:
        # A model's manifest holds the hashes of its weights, which are slow to read.
        outputs = [job.output for job in self.inputs.values()]
        paths = [*(path / MANIFEST if (path / MANIFEST).exists() else path for path in outputs), *self.reads]
        contents = [hash_path(path) if path.exists() else None for path in paths]
        return hash_value([self.name, self.title, code_version(self.code), self.settings, contents])


class Runner:
    """The `submit` that a graph is given. This base class only records the jobs; its subclasses run them."""

    def __init__(self) -> None:
        self.jobs: dict[Path, Job] = {}

    def __call__(self, task: Callable[P, Job], /, *args: P.args, **inputs: P.kwargs) -> Job:
        """Submit a task. Calls that would write the same output share one job, as the runs on one dataset do."""
        job = task(*args, **inputs)
        if self.jobs.setdefault(job.output, job) is job:
            self._start(job)
        return self.jobs[job.output]

    def call(self, task: Callable[..., T], /, *args: Any, after: Sequence[Job] = ()) -> T:
        """Run an uncached task in this process once the jobs `after` have succeeded, and return its result."""
        raise NotImplementedError

    def errors(self, results: Mapping[T, Job]) -> dict[T, str]:
        """Wait for these jobs, and return the first error on the way to each one that has not succeeded."""
        return {key: describe_error(error) for key, job in results.items() if (error := self._first_error(job))}

    def _first_error(self, job: Job) -> Exception | None:
        return next(filter(None, map(self._error, job.lineage.values())), None)

    def _start(self, job: Job) -> None:
        pass

    def _error(self, job: Job) -> Exception | None:
        return None


class Inline(Runner):
    """Runs each job as it is submitted. With `keep_going`, a failure stops only the jobs that need the failed one."""

    def __init__(self, *, keep_going: bool = False) -> None:
        super().__init__()
        self._keep_going = keep_going
        self._errors: dict[Job, Exception] = {}

    def call(self, task: Callable[..., T], /, *args: Any, after: Sequence[Job] = ()) -> T:
        return task(*args)

    def _start(self, job: Job) -> None:
        if self._first_error(job):
            return
        try:
            if job.run_if_stale():
                logger.info("Finished %s: %s.", job.name, job.title)
        except Exception as error:
            if not self._keep_going:
                raise
            logger.error("%s", describe_error(error), exc_info=not isinstance(error, FffnerError))
            traceback.clear_frames(error.__traceback__)  # The frames would keep a model in memory.
            self._errors[job] = error

    def _error(self, job: Job) -> Exception | None:
        return self._errors.get(job)


def describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, FffnerError) else f"{type(error).__name__}: {error}"
