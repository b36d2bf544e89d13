"""Content hashes."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fffner.records import Record


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_path(path: Path) -> str:
    """SHA-256 of a file, or of the names and contents of the files below a folder."""
    if not path.is_dir():
        return hash_file(path)
    files = sorted(file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return hash_value([(file.relative_to(path).as_posix(), hash_file(file)) for file in files])


def hash_value(value: Any) -> str:
    """SHA-256 of a value's JSON form."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def hash_records(records: Iterable[Record]) -> str:
    """SHA-256 of what a model learns from records: their texts, entities and words."""
    return hash_value([replace(record, meta={}).to_dict() for record in records])
