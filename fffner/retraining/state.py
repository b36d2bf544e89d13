"""The JSON files in which retraining keeps its state."""

from pathlib import Path
from typing import ClassVar, Self

from fffner.storage.documents import Document


class State(Document):
    remedy: ClassVar[str] = "Restore it from the branch fffner-backup."

    @classmethod
    def read(cls, path: Path) -> Self:
        """The file's content, or an empty state if there is no file."""
        return super().read(path) if path.exists() else cls()
