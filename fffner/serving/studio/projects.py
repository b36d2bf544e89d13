"""The projects that the backend knows, each with a folder and a model of its own."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from fffner.errors import InputError
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.learning import Learned
from fffner.serving.studio.store import TaskStore

_FOLDER = re.compile(r"project-([0-9]+)-([0-9]+)")


@dataclass(eq=False)
class Project:
    """Ids start again at 1 in each installation of Label Studio, so `created`, a Unix time, is part of its identity."""

    id: int
    created: int
    store: TaskStore
    # None until the first fit since the service started.
    learned: Learned | None = None
    # When it was last compared with Label Studio's export, by `time.monotonic`.
    caught_up: float = float("-inf")
    # The types of MODEL that its config lacks, and that the log has named.
    missing_types: set[str] = field(default_factory=set)
    _config: LabellingConfig | None = None

    def config(self, xml: str | None) -> LabellingConfig:
        """The config that a request brings, or else the last that one brought."""
        if xml:
            self._config = LabellingConfig.parse(xml)
        if self._config is None:
            raise InputError("label_config: the request has none, and none came before it.")
        return self._config


class Projects:
    """A project's folder is made by its first annotation."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.known: dict[tuple[int, int], Project] = {}
        for path in sorted(folder.iterdir()):
            if (parts := _FOLDER.fullmatch(path.name)) and path.is_dir():
                number, created = map(int, parts.groups())
                self.known[number, created] = Project(number, created, TaskStore(path))

    def named(self, name: str) -> Project:
        """From "ID.CREATED"."""
        number, _, created = name.partition(".")
        return self.get(int(number), int(created) if created else None)

    def get(self, number: int, created: int | None) -> Project:
        """With no time, the newest project of that id. One that never had a time has 0, and answers to any."""
        if created is None:
            created = max((time for other, time in self.known if other == number), default=0)
        if project := self.known.get((number, created)) or self.known.get((number, 0)):
            return project
        self.known[number, created] = Project(number, created, TaskStore(self._folder / f"project-{number}-{created}"))
        return self.known[number, created]
