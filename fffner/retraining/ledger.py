"""`models/versions.json`: each version that retraining has made, and the order in which they served."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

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


class Ledger(State):
    versions: list[Version] = Field(default=[])
    # The versions that have served, the current one last. A rollback takes the last away.
    served: list[_Name] = Field(default=[])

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
