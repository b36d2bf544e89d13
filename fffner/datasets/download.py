"""Files that are pinned by checksum: downloaded once, or checked where they lie."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pooch

from fffner.datasets.pins import HOST, PINS
from fffner.errors import InputError, OutputError
from fffner.storage.hashes import hash_file

RETRIES = 3


@dataclass(frozen=True, slots=True)
class PinnedFile:
    address: str
    sha256: str

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]


def pinned_files(name: str) -> list[PinnedFile]:
    """The files of a public benchmark set."""
    folders = PINS[name].items()
    return [PinnedFile(HOST + folder + path, sha256) for folder, files in folders for path, sha256 in files.items()]


def cache_folder() -> Path:
    """Where downloads are kept: `FFFNER_CACHE`, or else the user's cache folder. Its "none" is for vectors alone."""
    named = os.environ.get("FFFNER_CACHE", "")
    return Path(pooch.os_cache("fffner") if named.lower() in ("", "none") else named).expanduser() / "datasets"


def download(files: Iterable[PinnedFile], folder: Path, *, retries: int = RETRIES) -> None:
    """Fetch those files that `folder` lacks or holds damaged."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot create {folder}: {error.strerror}. Set FFFNER_CACHE to another folder.") from error
    for file in files:
        fetcher = pooch.Pooch(folder, "", {file.name: file.sha256}, {file.name: file.address}, retry_if_failed=retries)
        try:
            fetcher.fetch(file.name)
        except OSError as error:  # The errors of requests are among these.
            raise InputError(
                f"Cannot download {file.address} in {retries + 1} tries: {error}. Without a network, put the set's "
                f"files into a folder named {folder.name}, and set data.benchmark_folder to the folder above it."
            ) from error
        except ValueError as error:
            raise InputError(
                f"The download of {file.address} does not have the SHA-256 {file.sha256}, and was discarded. "
                "A proxy may have answered in its place."
            ) from error


def verify(files: Iterable[PinnedFile], folder: Path) -> None:
    """Check that `folder` holds exact copies of the files."""
    for file in files:
        path = folder / file.name
        try:
            found = hash_file(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Get it from {file.address}.") from error
        if found != file.sha256:
            raise InputError(
                f"{path} is not the benchmark's file: expected the SHA-256 {file.sha256}, found {found}. "
                f"Get it from {file.address}, or load your version under another name in data.custom."
            )
