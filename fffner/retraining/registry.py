"""A workspace's `models` folder: the versions, the ledger that describes them, and the link to the current one.

Writing the ledger is the one step that commits a change. The link and the folders then follow it, and whoever next
takes the lock completes that if a crash came between.
"""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from fffner.config.base import merge
from fffner.datasets.splits import labels_of
from fffner.errors import ConfigError, ModelError, OutputError
from fffner.retraining.backup import Backup, protect_from_experiments
from fffner.retraining.ledger import Ledger, Version
from fffner.retraining.scores import Comparison
from fffner.storage.files import real_path, remove, replace_link, write_text
from fffner.storage.tables import read_records

logger = logging.getLogger(__name__)

WORK = Path("work/retrain")


class Registry:
    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.folder = workspace / "models"
        self._ledger, self._link = self.folder / "versions.json", self.folder / "current"
        # Names the one version's folder that may be overwritten: a run is making it, and the ledger lacks it so far.
        self._claim = workspace / WORK / "unfinished-version"

    def model(self, name: str) -> Path:
        return self.folder / name / "model"

    def read(self) -> Ledger:
        if not self._ledger.exists() and self._link.is_symlink():
            raise ModelError(f"{self._ledger} is missing, though {self.folder} holds a model. Restore it from git.")
        return Ledger.read(self._ledger)

    def read_settled(self) -> Ledger:
        """The ledger, after completing any change that a crash or a checkout left half done."""
        ledger = self.read()
        if ledger.served[-1:] != self._linked() or self._unlisted(ledger):
            with self.change() as ledger:
                pass
        return ledger

    @contextmanager
    def change(self) -> Iterator[Ledger]:
        """Yield the ledger under a lock, and commit what the block did to it."""
        try:
            self.folder.mkdir(exist_ok=True)
            with FileLock(self.folder / ".lock"):
                protect_from_experiments(self.workspace)
                ledger = self.read()
                if self._recover(ledger):
                    ledger.write(self._ledger)
                self._follow(ledger)
                before = ledger.model_copy(deep=True)
                yield ledger
                if ledger != before:
                    ledger.write(self._ledger)
                    self._follow(ledger)
        except OSError as error:
            raise OutputError(f"Cannot write to {self.folder}: {error.strerror or error}.") from error

    def next_name(self, ledger: Ledger) -> str:
        """The name of the unfinished version, or one that neither the ledger nor any file has."""
        taken = [*ledger.names, *self._names_on_disk()]
        return next(iter(self._claimed()), f"v{max(map(_number, taken), default=0) + 1}")

    def claim(self, name: str) -> None:
        write_text(self._claim, name)

    def discard_unfinished(self) -> None:
        for name in self._claimed():
            self._delete(name)

    def track(self, name: str) -> None:
        """Copy a version's folder into DVC's cache, and write its `.dvc` file."""
        with self._dvc(f"DVC cannot track {self.folder / name}") as dvc:
            dvc.add(str(Path(dvc.root_dir, name)), relink=False)

    def back_up(self) -> tuple[Backup, str | None]:
        """Push the versions to DVC's default remote, and commit the rest to git. Return the branch and the remote."""
        backup = Backup(self.workspace)
        with self.change() as ledger:
            backup.save()
            names = [name for name in ledger.names if (self.folder / name).exists()]
        with self._dvc(f"DVC cannot back up the versions in {self.folder}") as dvc:
            remote = dvc.config["core"].get("remote")
            for name in names:
                self.verify(name)
                # `dvc gc` in the workspace does not know the versions, so the cache may have lost this one.
                dvc.commit(target := str(Path(dvc.root_dir, name)), relink=False)
                if remote:
                    dvc.push(target)
        return backup, remote

    def restore(self, name: str | None = None) -> None:
        """Fetch the named version again. Without a name, restore the newest backup, and each version that needs it."""
        if name is None:
            self.folder.mkdir(exist_ok=True)
            with FileLock(self.folder / ".lock"):
                Backup(self.workspace).restore()
        with self.change() as ledger:
            versions = [ledger.version(name)] if name else ledger.versions
        for version in versions:
            if version.pruned and name:
                raise ConfigError(f"{name} has been pruned.")
            if not version.pruned and (name or not self._is_whole(version.name)):
                with self._dvc(f"DVC cannot restore {self.folder / version.name}") as dvc:
                    fetch = dvc.pull if dvc.config["core"].get("remote") else dvc.checkout
                    fetch([str(Path(dvc.root_dir, f"{version.name}.dvc"))], force=True)

    def verify(self, name: str) -> None:
        from fffner.model.folder import verify_model

        try:
            verify_model(self.model(name))
        except ModelError as error:
            raise ModelError(f"{error} To restore it: fffner restore {name}") from None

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
            old = [
                version for version in stored[: max(0, len(stored) - keep)] if version.name not in ledger.served[-2:]
            ]
            for version in old:
                version.pruned = True
            ledger.served = [name for name in ledger.served if not ledger.version(name).pruned]
            return [version.name for version in old]

    @contextmanager
    def _dvc(self, failure: str) -> Iterator[Any]:
        """`models/` as a DVC project without git, with the workspace's cache and remotes. No experiment can see it."""
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        try:
            with Repo(str(real_path(self.workspace))) as outer:
                core, cache = {"no_scm": True}, {"dir": outer.cache.local_cache_dir}
                config = merge(outer.config, {"core": core, "cache": cache})
            (self.folder / ".dvc").mkdir(exist_ok=True)
            with Repo(str(real_path(self.folder)), config=config, _wait_for_lock=True) as repo:
                yield repo
        except (DvcException, OSError, sqlite3.Error) as error:
            raise OutputError(f"{failure}: {error} {error.__cause__ or ''}".strip()) from error

    def _is_whole(self, name: str) -> bool:
        try:
            self.verify(name)
        except ModelError:
            return False
        return True

    def _recover(self, ledger: Ledger) -> bool:
        """Mend a ledger that is older than the folders, as after a restore. Say whether it changed."""
        unlisted = self._unlisted(ledger)
        for name in unlisted:
            logger.warning("%s lacked %s, which is listed again, without its scores.", self._ledger, name)
            ledger.versions.append(self._describe(name))
        ledger.versions.sort(key=lambda version: _number(version.name))
        for serving in self._linked():
            is_gone = ledger.current is not None and not self.model(ledger.current.name).exists()
            if serving in unlisted or (is_gone and serving in ledger.names and self._link.exists()):
                ledger.served = [*(name for name in ledger.served if name != serving), serving]
                return True
        return bool(unlisted)

    def _describe(self, name: str) -> Version:
        train = self.folder / name / "train.parquet"
        records = list(read_records(train))
        return Version(
            name=name,
            created=datetime.fromtimestamp(train.stat().st_mtime, UTC).isoformat(timespec="seconds"),
            fingerprint="",
            files={},
            records=len(records),
            entities=sum(len(record.entities) for record in records),
            labels=labels_of(records),
            params={},
            comparison=Comparison(records=0, entities=0),
            promoted=name in self._linked(),
            reason="Its entry was lost, and was made again from its folder.",
        )

    def _follow(self, ledger: Ledger) -> None:
        if os.path.lexists(self._link) and not self._link.is_symlink():
            raise OutputError(f"{self._link} must be a link, which fffner keeps. Move what is there out of the way.")
        if set(self._claimed()) & set(ledger.names):
            remove(self._claim)
        if current := ledger.current:
            replace_link(self._link, self.model(current.name).relative_to(self.folder))
        for version in ledger.versions:
            if version.pruned:
                self._delete(version.name)

    def _delete(self, name: str) -> None:
        remove(self.folder / f"{name}.dvc")
        remove(self.folder / name)

    def _unlisted(self, ledger: Ledger) -> list[str]:
        strangers = self._names_on_disk() - {*ledger.names, *self._claimed()}
        return sorted(name for name in strangers if (self.folder / name / "train.parquet").exists())

    def _names_on_disk(self) -> set[str]:
        return {path.stem for path in self.folder.glob("v*") if re.fullmatch(r"v\d+(\.dvc)?", path.name)}

    def _linked(self) -> list[str]:
        """The version that the link points to, if any."""
        return [self._link.readlink().parent.name] if self._link.is_symlink() else []

    def _claimed(self) -> list[str]:
        try:
            return re.findall(r"^v\d+$", self._claim.read_text("utf-8"))
        except FileNotFoundError:
            return []


def _number(name: str) -> int:
    return int(name.removeprefix("v"))
