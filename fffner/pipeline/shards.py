"""Prediction over a corpus: each of its files is a shard, with an output file of its own."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from fffner.config.base import unknown
from fffner.errors import ConfigError, InputError, ModelError
from fffner.formats import FORMATS, ReadOptions, logged_notes, read, write
from fffner.formats.reading import read_each
from fffner.pipeline.job import Stage
from fffner.progress import counted
from fffner.storage.hashes import hash_file

if TYPE_CHECKING:
    from fffner.api import Model


@dataclass(frozen=True)
class ShardJob:
    """The paths are absolute and hold no link, so that every shard gets one model even if a promotion comes between."""

    model: Path
    corpus: Path
    output: Path
    to: str
    lines: bool
    threshold: float | None
    nested: bool

    def shards(self) -> list[Path]:
        """Also checks the job, before any task starts."""
        if self.to not in FORMATS:
            raise ConfigError(unknown("format", self.to, FORMATS))
        if not self._manifest.is_file():
            raise ModelError(f"{self.model} is not an fffner model: it has no {self._manifest.name}.")
        if self.output.is_relative_to(self.corpus):
            raise ConfigError(f"The output {self.output} lies in the corpus {self.corpus}. Choose another folder.")
        if not self.corpus.is_dir():
            raise InputError(f"The corpus {self.corpus} is not a folder.")
        with logged_notes() as notes:
            if not (shards := [path for path, _ in read_each(self.corpus, self._reading, notes)]):
                raise InputError(f"The corpus {self.corpus} holds no files.")
        return shards

    def stage(self, shard: Path) -> Stage:
        """The output keeps the shard's whole name, so that a.txt and a.csv do not collide."""
        out = self.output / f"{shard.relative_to(self.corpus)}.{'json' if self.to == 'label-studio' else self.to}"

        def predict() -> None:
            model = _load(self.model, hash_file(self._manifest))
            with logged_notes() as notes:
                records = read(shard, self._reading, notes)
                found = model.predict_many(records, threshold=self.threshold, nested=self.nested)
                write(counted(f"Predicting {shard.name}", found, None), self.to, out, notes)

        # A brat shard's text is in the file beside it.
        inputs = [self._manifest, shard, *([shard.with_suffix(".txt")] if shard.suffix == ".ann" else [])]
        return Stage("score", out, inputs, [self.to, self.lines, self.threshold, self.nested], predict)

    @property
    def _manifest(self) -> Path:
        return self.model / "manifest.json"

    @property
    def _reading(self) -> ReadOptions:
        return ReadOptions(lines=self.lines, annotated=False)


@lru_cache(maxsize=1)
def _load(folder: Path, _manifest_hash: str) -> "Model":
    """A worker keeps the model between shards."""
    from fffner.api import load

    return load(folder)
