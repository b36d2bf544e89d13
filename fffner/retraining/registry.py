"""A workspace's `models` folder: the versions, the ledger that describes them, and the link to the current one.

Writing the ledger is the one step that commits a change. The link and the folders then follow it, and whoever next
takes the lock completes that if a crash came between.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock
from pydantic import BaseModel, Field

from fffner.config.base import unknown
from fffner.errors import ConfigError, ModelError, OutputError
from fffner.pipeline.programs import DVC, run_program
from fffner.retraining.decision import Comparison
from fffner.retraining.stored import Stored
from fffner.storage.files import remove, replace_link, write_text

_Name = Annotated[str, Field(pattern=r"^v\d+$")]
_IGNORED = "/v*/\n/.lock\n*.tmp\n"


class Version(BaseModel):
    """`fingerprint` covers the training records and `params`: all that shapes the model."""

    name: _Name
    created: str
    fingerprint: str
    files: dict[str, str]
    records: int
    entities: int
    labels: list[str]
    params: dict[str, Any]
    comparison: Comparison
    promoted: bool
    reason: str
    pruned: bool = False


class Ledger(Stored):
    versions: list[Version] = Field(default=[])
    # The versions that have served, the current one last. A rollback takes the last away.
    served: list[_Name] = Field(default=[])

    @property
    def current(self) -> Version | None:
        return self.version(self.served[-1]) if self.served else None

    @property
    def next_name(self) -> str:
        return f"v{len(self.versions) + 1}"

    def version(self, name: str) -> Version:
        by_name = {version.name: version for version in self.versions}
        if name not in by_name:
            raise ConfigError(unknown("version", name, by_name))
        return by_name[name]


class Registry:
    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.folder = workspace / "models"
        self._ledger = self.folder / "versions.json"

    def model(self, name: str) -> Path:
        return self.folder / name / "model"

    def read(self) -> Ledger:
        if not self._ledger.exists() and (self.folder / "current").is_symlink():
            raise ModelError(f"{self._ledger} is missing, though {self.folder} holds a model. Restore it from git.")
        return Ledger.read(self._ledger)

    @contextmanager
    def change(self) -> Iterator[Ledger]:
        """Yield the ledger under a lock, and commit what the block did to it."""
        try:
            self.folder.mkdir(exist_ok=True)
            with FileLock(self.folder / ".lock"):
                if not (self.folder / ".gitignore").exists():
                    write_text(self.folder / ".gitignore", _IGNORED)
                ledger = self.read()
                self._follow(ledger)
                before = ledger.model_copy(deep=True)
                yield ledger
                if ledger != before:
                    ledger.write(self._ledger)
                    self._follow(ledger)
        except OSError as error:
            raise OutputError(f"Cannot write to {self.folder}: {error.strerror or error}.") from error

    def track(self, name: str) -> None:
        """Copy a version's folder into DVC's cache, and write the `.dvc` file that git keeps."""
        command = [*DVC, "--wait-for-lock", "add", "--no-relink", f"{self.folder.name}/{name}"]
        run_program(command, self.workspace, f"DVC cannot track {self.folder / name}")

    def verify(self, name: str) -> None:
        from fffner.model.folder import verify_model

        try:
            verify_model(self.model(name))
        except ModelError as error:
            raise ModelError(f"{error} To restore it: dvc pull --force {self.folder.name}/{name}.dvc") from None

    def roll_back(self, name: str | None = None) -> Version:
        """Serve the version that served before the current one, or the one named, whatever was decided about it."""
        with self.change() as ledger:
            if name is None:
                if len(ledger.served) < 2:
                    raise ConfigError("No earlier version is left to go back to. `fffner versions` lists them all.")
                name = ledger.served[-2]
            version = ledger.version(name)
            if version.pruned:
                raise ConfigError(f"{name} has been pruned.")
            self.verify(name)
            place = ledger.served.index(name) if name in ledger.served else len(ledger.served)
            ledger.served[place:] = [name]
            return version

    def prune(self, keep: int) -> list[str]:
        """Delete all but the newest `keep` versions, the current one, and the one that a rollback would serve."""
        with self.change() as ledger:
            stored = [version for version in ledger.versions if not version.pruned]
            old = [own for own in stored[: max(0, len(stored) - keep)] if own.name not in ledger.served[-2:]]
            for version in old:
                version.pruned = True
            ledger.served = [name for name in ledger.served if not ledger.version(name).pruned]
            return [version.name for version in old]

    def _follow(self, ledger: Ledger) -> None:
        link = self.folder / "current"
        if os.path.lexists(link) and not link.is_symlink():
            raise OutputError(f"{link} must be a link, which fffner keeps. Move what is there out of the way.")
        if current := ledger.current:
            replace_link(link, self.model(current.name).relative_to(self.folder))
        for version in ledger.versions:
            if version.pruned:
                remove(self.folder / f"{version.name}.dvc")
                remove(self.folder / version.name)
