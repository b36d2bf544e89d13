"""The model that is being served, which follows its folder."""

import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import fffner
from fffner.errors import FffnerError
from fffner.serving import metrics
from fffner.serving.failures import log_unexpected
from fffner.storage.files import read_json, real_path
from fffner.storage.hashes import hash_value
from fffner.storage.manifest import MANIFEST

if TYPE_CHECKING:
    from fffner.model.model import Model

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_VERSION_DIGITS = 12


class Served(NamedTuple):
    """A model, and a short hash that changes whenever its predictions may."""

    model: "Model"
    version: str


class ModelWatcher:
    """`current` is replaced in one step, once a new model has loaded and has predicted.

    A request keeps the model that it began with, so none is dropped or answered by two models.
    """

    def __init__(self, source: str, device: str | None) -> None:
        self._source, self._device = source, device
        self._seen = _folder_state(Path(source))
        self.current = self._load()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="model watcher")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _load(self) -> Served:
        model = fffner.load(self._source, device=self._device)
        model.predict("The first prediction is slow, and shows that the model works.")
        return Served(model, hash_value(model.manifest.model_dump())[:_VERSION_DIGITS])

    def _watch(self) -> None:
        if not self._seen:  # the model came from the hub
            return
        while not self._stopped.wait(_POLL_SECONDS):
            if (state := _folder_state(Path(self._source))) != self._seen:
                self._seen = state
                metrics.RELOADS.labels("loaded" if self._reload() else "failed").inc()

    def _reload(self) -> bool:
        try:
            self.current = self._load()
        except FffnerError as error:
            logger.warning("%s has changed, but model %s stays. %s", self._source, self.current.version, error)
            return False
        except Exception as error:
            log_unexpected(f"Model {self.current.version} stays, as loading {self._source}", error)
            return False
        logger.info("Now serving model %s, from %s.", self.current.version, real_path(Path(self._source)))
        return True


def _folder_state(path: Path) -> set[tuple[str, int, int, int]]:
    """Changes when a link moves, when the folder is replaced, and when a damaged file of the model is mended.

    Only the files that the manifest lists count: a log that grows beside them is no reason to load again.
    """
    folder, names, state = real_path(path), [MANIFEST], set()
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):  # loading says what is wrong with it
        names += map(str, read_json(folder / MANIFEST)["files"])
    for name in names:
        with suppress(OSError, ValueError):
            facts = (folder / name).stat()
            state.add((str(folder / name), facts.st_ino, facts.st_size, facts.st_mtime_ns))
    return state
