"""A backbone's name: a folder, a model on the Hugging Face hub, or `NAME@REVISION` for one version of such a model."""

from pathlib import Path
from typing import NamedTuple

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from fffner.errors import ModelError

_EXPECTED = "Expected a Hugging Face model name, NAME@REVISION or a folder."
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN."


class Location(NamedTuple):
    """A folder or a name on the hub, and the branch, tag or commit that was asked for."""

    name: str
    revision: str | None = None


def locate(source: str) -> Location:
    """An existing folder wins, whatever its name holds."""
    if Path(source).is_dir():
        return Location(source)
    name, pinned, revision = source.partition("@")
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise ModelError(f"The backbone folder '{source}' does not exist.")
    if pinned and not (name and revision):
        raise ModelError(f"The backbone '{source}' is incomplete. {_EXPECTED}")
    if pinned and Path(name).is_dir():
        raise ModelError(f"The backbone '{source}' asks for a revision, but '{name}' is a folder, which has none.")
    return Location(name, revision or None)


def cached_commit(source: str) -> str | None:
    """The commit that a backbone on the hub resolved to when it was last loaded. This sends no request."""
    name, revision = locate(source)
    if Path(name).is_dir():
        return None
    config = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else None


def explain_failure(error: BaseException) -> str:
    """Why a backbone did not load, and what to do about it."""
    reason = (str(error).strip() or type(error).__name__).splitlines()[0]
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, RepositoryNotFoundError):
        cause = cause.__cause__
    if isinstance(cause, GatedRepoError):
        return f"It is a gated model.\nAsk for access on its page on the hub, and then {_LOG_IN}"
    return f"{reason}\n{_EXPECTED}" + (f" If the model is private, {_LOG_IN}" if cause else "")


def version_of(source: str) -> object:
    """A commit on the hub. A folder's file times and sizes stand for its content, which would take seconds to hash."""
    if not Path(source).is_dir():
        return cached_commit(source)
    files = sorted(file for file in Path(source).resolve().iterdir() if file.is_file())
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
