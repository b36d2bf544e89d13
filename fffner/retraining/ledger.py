"""`models/versions.json`: each version that retraining has made, and the order in which they served."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field, field_serializer

from fffner.config.base import unknown
from fffner.errors import ConfigError
from fffner.retraining.scores import Comparison
from fffner.retraining.state import State

_Name = Annotated[str, Field(pattern=r"^v\d+$")]


class Version(BaseModel):
    """`fingerprint` covers the training records and `params`: all that shapes the model.

    It is empty for a version whose entry was lost, and made again from its folder.
    """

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

    def is_made_from(self, fingerprint: str, files: Mapping[str, str], params: Mapping[str, Any]) -> bool:
        """A version of format 1 has a fingerprint of only the records that it did not withhold, so its files count."""
        withheld = self.comparison.judged_by == "withheld records"
        same_files = sorted(self.files.values()) == sorted(files.values())
        return self.fingerprint == fingerprint or (withheld and same_files and self.params == params)


class Ledger(State):
    newest_format: ClassVar[int] = 2

    versions: list[Version] = Field(default=[])
    # The versions that have served, the current one last. A rollback takes the last away.
    served: list[_Name] = Field(default=[])

    @field_serializer("format_version")
    def _written_in_the_newest_format(self, _: int) -> int:
        return self.newest_format

    @property
    def current(self) -> Version | None:
        return self.version(self.served[-1]) if self.served else None

    @property
    def names(self) -> list[str]:
        return [version.name for version in self.versions]

    def version(self, name: str) -> Version:
        by_name = {version.name: version for version in self.versions}
        if name not in by_name:
            raise ConfigError(unknown("version", name, by_name))
        return by_name[name]
