"""The projects that the backend knows, each with a folder and a model of its own."""

import logging
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from fffner.errors import InputError
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.learning import Learned
from fffner.serving.studio.store import TaskStore

logger = logging.getLogger(__name__)

# Readers of the folder pass over hidden folders.
_SET_ASIDE = ".deleted"
_FOLDER = re.compile(r"project-([0-9]+)-([0-9]+)")


@dataclass(eq=False)
class Project:
    """Ids start again at 1 in each installation of Label Studio, so `created`, a Unix time, is part of its identity."""

    id: int
    created: int
    store: TaskStore
    # None until the first fit since the service started.
    learned: Learned | None = None
    # When a catch-up was last asked for, by `time.monotonic`, and whether that one has yet to succeed.
    catch_up_asked: float = float("-inf")
    is_behind: bool = False
    # How many annotations Label Studio has by its newest event, and the time of that event's annotation.
    counted: int | None = None
    counted_at: str = ""
    # What the log has said, so that it says each thing once.
    failure: str = ""
    missing_annotations: int = 0
    missing_types: set[str] = field(default_factory=set)
    disputed: set[int] = field(default_factory=set)

    @property
    def is_deleted(self) -> bool:
        return self.store.folder.parent.name == _SET_ASIDE

    def config(self, xml: str | None) -> LabellingConfig:
        """The config that a request brings, or else the last that one brought."""
        if xml and xml != self.store.state.label_config:
            for old, new in self.store.configure(xml).items():
                logger.warning(
                    "Project %d renames %s to %s, and its pre-labels follow. If they are two types, "
                    "list both in the labelling config once.",
                    self.id,
                    old,
                    new,
                )
        if self.store.config is None:
            raise InputError("label_config: the request has none, and none came before it.")
        return self.store.config

    def set_aside(self) -> None:
        """Move the folder of a deleted project to where nothing trains on it."""
        if not self.is_deleted:
            folder = self.store.folder.parent / _SET_ASIDE / self.store.folder.name
            if folder.exists():  # a user has copied the project back
                folder.rename(folder.with_name(f"{folder.name}.{time.time_ns()}"))
            self.store.move(folder)
            logger.warning("Project %d has been deleted in Label Studio. It is set aside in %s.", self.id, folder)

    def bring_back(self) -> None:
        """For a project that was taken for deleted, and still connects."""
        self.store.move(self.store.folder.parent.parent / self.store.folder.name)
        self.store.note(elsewhere=True)
        logger.warning("Project %d still exists, so it is back in %s.", self.id, self.store.folder)


class Projects:
    """`known` gets a project that is set aside only if a request names it."""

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
            created = max((made for other, made in self.known if other == number), default=0)
        if project := self.known.get((number, created)) or self.known.get((number, 0)):
            return project
        name = f"project-{number}-{created}"
        folder = aside if (aside := self._folder / _SET_ASIDE / name).is_dir() else self._folder / name
        self.known[number, created] = Project(number, created, TaskStore(folder))
        return self.known[number, created]
