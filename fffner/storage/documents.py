"""JSON files with a fixed shape and a format version."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from fffner.errors import InputError
from fffner.storage.files import read_json, write_json


class Document(BaseModel):
    """The content of one JSON file. `remedy` is the sentence of advice for a file that is missing or damaged."""

    newest_format: ClassVar[int] = 1
    remedy: ClassVar[str] = "Run the stage that writes it again."

    format_version: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises `InputError` if the file is missing, unreadable, damaged or of a newer format."""
        try:
            fields = read_json(path)
            version = fields.get("format_version") if isinstance(fields, dict) else None
            if not isinstance(version, int):
                raise ValueError("it has no format_version")
            if version > cls.newest_format:
                raise InputError(
                    f"{path} has format {version}, and this fffner reads up to {cls.newest_format}. Upgrade fffner."
                )
            return cls.model_validate(fields)
        except (OSError, ValueError, RecursionError) as error:
            raise unreadable(path, error, cls.remedy) from error

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))


def unreadable(path: Path, error: Exception, remedy: str) -> InputError:
    """The error for the user, where reading or checking the JSON file `path` raised `error`."""
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path} is missing. {remedy}")
    if isinstance(error, OSError):
        return InputError(f"Cannot read {path}: {error.strerror or error}. {remedy}")
    reason = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        reason = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    return InputError(f"{path} is damaged: {reason}. {remedy}")
