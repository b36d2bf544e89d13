"""One call of a stage's function, and the fingerprint that lets a finished one be skipped."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from filelock import FileLock

from fffner.errors import ConfigError
from fffner.pipeline.code import code_hash
from fffner.pipeline.outputs import Output
from fffner.storage.files import atomic_file, atomic_folder
from fffner.storage.hashes import hash_path, hash_value

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Job:
    """Calls `function`, given as "module:function", with `arguments` and with `out`, its output's path.

    The fingerprint covers the function's code, the content of `inputs`, and every argument that is not a path.

    Attributes:
        needs: The output paths of the jobs that must finish first.
        twin: Where another route through the pipeline keeps the same output.
        runs_model: Whether the job gains from a GPU.
    """

    stage: str
    title: str
    function: str
    arguments: Mapping[str, Any]
    inputs: Sequence[Path]
    output: Output
    needs: Sequence[Path] = ()
    twin: Output | None = None
    runs_model: bool = False
    # The function's code where the job was made. A cluster's worker may have loaded other code.
    code: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "code", code_hash(self.function))

    def is_finished(self) -> bool:
        return self.output.path.exists() and self.output.is_made_from(self._fingerprint())

    def run_if_stale(self) -> bool:
        """Make the output current, and say whether that took a run. Safe from two processes at once."""
        if self.code != code_hash(self.function):
            raise ConfigError("A worker runs other code than the flow. Give both the same fffner, and restart it.")
        self.output.lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.output.lock):
            fingerprint = self._fingerprint()
            if self.output.is_made_from(fingerprint):
                return False
            self.output.forget()
            copied = self._copy_twin(fingerprint)
            if not copied:
                resolve_name(self.function)(**self.arguments, out=self.output.path)
            self.output.record(fingerprint)
            return not copied

    def _fingerprint(self) -> str:
        contents = [hash_path(path) if path.exists() else None for path in self.inputs]
        values = {name: value for name, value in self.arguments.items() if not isinstance(value, Path)}
        return hash_value([self.function, self.code, contents, values])

    def _copy_twin(self, fingerprint: str) -> bool:
        if self.twin is None or not self.twin.is_made_from(fingerprint):
            return False
        logger.info("Taking %s, which was made from the same inputs.", self.twin.path)
        if self.twin.path.is_dir():
            with atomic_folder(self.output.path) as folder:
                shutil.copytree(self.twin.path, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            with atomic_file(self.output.path) as file:
                shutil.copyfile(self.twin.path, file)
        return self.twin.is_made_from(fingerprint)  # the other route may have replaced it during the copy
