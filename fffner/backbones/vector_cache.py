"""Frozen encoders' vectors of the sentences trained on so far. They are kept on disk, so later commands find them."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

# diskcache and platformdirs are imported late, since the GPU check runs without them.
if TYPE_CHECKING:
    import diskcache

logger = logging.getLogger(__name__)

# About 330,000 words on two base-size encoders. Above it, the entries that were used longest ago go.
MOST_BYTES = 2 * 10**9
_CHECKSUM_BYTES = 4


def cache_folder() -> Path | None:
    """FFFNER_CACHE names the folder, or is "none" for no cache."""
    named = os.environ.get("FFFNER_CACHE", "")
    if named.lower() == "none":
        return None
    from platformdirs import user_cache_path

    return (Path(named).expanduser() if named else user_cache_path("fffner")) / "vectors"


def fetch(keys: Sequence[str]) -> dict[str, bytes]:
    """The entries that the cache has. A damaged one counts as missing."""
    found: dict[str, bytes] = {}
    if folder := cache_folder():
        with _optional(folder), _open(folder) as cache, cache.transact():
            for key in keys:
                stored = cache.get(key)
                if isinstance(stored, bytes) and stored.endswith(_checksum(key, value := stored[:-_CHECKSUM_BYTES])):
                    found[key] = value
    return found


def store(entries: Mapping[str, bytes]) -> None:
    if entries and (folder := cache_folder()):
        with _optional(folder), _open(folder) as cache, cache.transact():
            for key, value in entries.items():
                cache.set(key, value + _checksum(key, value))


def _checksum(key: str, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)


def _open(folder: Path) -> "diskcache.Cache":
    import diskcache

    folder.mkdir(0o700, parents=True, exist_ok=True)  # vectors can betray the text that they came from
    return diskcache.Cache(folder, size_limit=MOST_BYTES, eviction_policy="least-recently-used")


@contextmanager
def _optional(folder: Path) -> Iterator[None]:
    """Training only takes longer without the cache, so its failure is no reason to stop."""
    import diskcache

    try:
        yield
    except (OSError, sqlite3.Error, diskcache.Timeout) as error:
        logger.warning("Going on without the cache in %s (%s). FFFNER_CACHE names another folder.", folder, error)
