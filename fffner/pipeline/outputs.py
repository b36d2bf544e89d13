"""A job's output, and the record of which fingerprint it was made from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fffner.storage.files import write_text
from fffner.storage.hashes import hash_path, hash_value


@dataclass(frozen=True)
class Output:
    """A file or folder that only fffner replaces. The file `stamp` holds its fingerprint."""

    path: Path
    stamp: Path

    @classmethod
    def stamped_beside(cls, path: Path) -> Self:
        return cls(path, path.with_name(f".{path.name}.fingerprint"))

    @property
    def lock(self) -> Path:
        return self.stamp.with_suffix(".lock")

    def is_made_from(self, fingerprint: str) -> bool:
        return self.path.exists() and self.stamp.exists() and self.stamp.read_text("utf-8") == fingerprint

    def forget(self) -> None:
        write_text(self.stamp, "")

    def record(self, fingerprint: str) -> None:
        write_text(self.stamp, fingerprint)


class DvcOutput(Output):
    """An output that DVC may swap for an earlier one from its cache, which would make a single stamp lie.

    So `stamp` is a folder, with an empty file for each pair of a fingerprint and the content that it gave.
    """

    def is_made_from(self, fingerprint: str) -> bool:
        return self.path.exists() and self._receipt(fingerprint).exists()

    def forget(self) -> None:
        """A receipt stays true for good."""

    def record(self, fingerprint: str) -> None:
        write_text(self._receipt(fingerprint), "")

    def _receipt(self, fingerprint: str) -> Path:
        return self.stamp / hash_value([fingerprint, hash_path(self.path)])
