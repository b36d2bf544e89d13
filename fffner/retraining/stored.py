"""The JSON files in which retraining keeps its state."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel

from fffner.errors import InputError
from fffner.storage.files import remove_leftovers, write_json


class Stored(BaseModel):
    newest_format: ClassVar[int] = 1
    format_version: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        """The file's content, or an empty state if there is no file."""
        if not path.exists():
            return cls()
        try:
            fields = json.loads(path.read_bytes())
            if (found := fields["format_version"]) > cls.newest_format:
                raise InputError(
                    f"{path} has format {found}, and this fffner reads up to {cls.newest_format}. Upgrade fffner."
                )
            return cls.model_validate(fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            reason = " ".join(str(error).splitlines()[:3])
            raise InputError(f"{path} is damaged: {reason}. Restore it from git.") from None

    def write(self, path: Path) -> None:
        """The caller holds the lock that guards `path`."""
        remove_leftovers(path)
        write_json(path, self.model_dump(mode="json"))
