"""A folder of results that remembers which files fffner wrote into it, and what each was made from."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fffner.errors import OutputError
from fffner.formats.options import Faults
from fffner.storage.files import read_json, remove, write_text, writing_to
from fffner.storage.hashes import hash_file, hash_value

STATE = ".fffner"

_LONGEST_NAME_BYTES = 255


class Stamp(BaseModel):
    """What is known of one output.

    Attributes:
        fingerprint: A hash of the input, the model and the options.
        content: The hash of the output.
        replaced: The hash of the output before it, which is still there if the run was killed between the two steps.
        warnings: With `dropped` and `failures`, the notes on the input. A rerun repeats them.
    """

    format_version: Literal[1] = 1
    fingerprint: str
    content: str = ""
    replaced: str | None = None
    warnings: list[str] = []
    dropped: dict[str, int] = {}
    failures: Faults = Faults()


@dataclass(frozen=True)
class Output:
    """One file of results. `name` is its path within `folder`."""

    folder: Path
    name: str

    @cached_property
    def path(self) -> Path:
        """A name that is too long for a file system is cut, and gets a hash that keeps it distinct."""
        path = self.folder / self.name
        if len(os.fsencode(path.name)) <= _LONGEST_NAME_BYTES:
            return path
        return path.with_name(f"{path.name[:40]}-{self._key[:16]}-{path.name[-18:]}")

    @property
    def work_folder(self) -> Path:
        """Holds all that is unfinished."""
        return self.folder / STATE / "work" / self._key

    @property
    def draft(self) -> Path:
        """Where to write the output before `publish`. Staging it beside its place would list that folder each time."""
        return self.work_folder / f"output{self.path.suffix}"

    def stamp(self) -> Stamp | None:
        with suppress(OSError, ValueError):
            return Stamp.model_validate(read_json(self._stamp_file))
        return None

    def content(self) -> str | None:
        """The hash of what is in the output's place. It is None if nothing is, and empty for anything but a file."""
        if not os.path.lexists(self.path):
            return None
        with writing_to(self.path):
            return hash_file(self.path) if self.path.is_file() and not self.path.is_symlink() else ""

    def check_replaceable(self) -> str | None:
        """Return `content`, or raise an `OutputError` if that is not what fffner wrote."""
        content, stamp = self.content(), self.stamp()
        if content is None or (stamp and content in (stamp.content, stamp.replaced)):
            return content
        # The predict flow of fffner 0.2 kept a stamp of another kind beside each output.
        if not stamp and os.path.lexists(self.path.with_name(f".{self.path.name}.fingerprint")):
            return content
        reason = "has been changed since fffner wrote it" if stamp else "exists, and fffner did not write it"
        raise OutputError(f"{self.path} {reason}. Move it away, or choose another folder.")

    def begin(self) -> None:
        with writing_to(self.path):
            self.work_folder.mkdir(0o700, parents=True, exist_ok=True)

    def publish(self, stamp: Stamp) -> None:
        """Move the draft into its place. The stamp goes first, so that no kill leaves an output without one."""
        with writing_to(self.path):
            hashes = {"content": hash_file(self.draft), "replaced": self.check_replaceable()}
            write_text(staged := self.work_folder / "stamp", json.dumps(stamp.model_dump() | hashes))
            for file in (self._stamp_file, self.path):
                file.parent.mkdir(parents=True, exist_ok=True)
            if hashes["replaced"]:
                shutil.copymode(self.path, self.draft)
            staged.replace(self._stamp_file)
            self.draft.replace(self.path)
        self.clean_up()

    def clean_up(self) -> None:
        with writing_to(self.work_folder):
            remove(self.work_folder)

    @cached_property
    def _key(self) -> str:
        return hash_value(self.name)[:32]

    @property
    def _stamp_file(self) -> Path:
        return self.folder / STATE / "stamps" / f"{self._key}.json"
