"""The predict flow's stage: one file of a corpus to one file of predictions."""

from functools import lru_cache
from pathlib import Path

from fffner.formats import ReadOptions, logged_notes, read, write
from fffner.model.model import Model, load
from fffner.progress import counted
from fffner.storage.hashes import hash_file
from fffner.storage.manifest import MANIFEST


def predict(
    model: Path,
    shard: Path,
    out: Path,
    *,
    to: str,
    lines: bool,
    threshold: float | None,
    nested: bool,
    text_column: str | None,
) -> None:
    loaded = _load(model, hash_file(model / MANIFEST))
    with logged_notes() as notes:
        records = read(shard, ReadOptions(lines=lines, annotated=False, text_column=text_column), notes)
        found = loaded.predict_many(records, threshold=threshold, nested=nested)
        write(counted(f"Predicting {shard.name}", found, None), to, out, notes)


@lru_cache(maxsize=1)
def _load(folder: Path, _manifest_hash: str) -> Model:
    """A worker keeps the model between shards."""
    return load(folder)
