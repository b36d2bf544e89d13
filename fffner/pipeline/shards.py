"""Prediction over a corpus. Each of its files is a shard, with an output file of its own."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from fffner.config.base import unknown
from fffner.errors import ConfigError, InputError, ModelError
from fffner.formats import FORMATS, ReadOptions, logged_notes, read, write
from fffner.formats.parsing.source import partner
from fffner.formats.reading import read_each
from fffner.pipeline.jobs import stamp_beside
from fffner.progress import counted
from fffner.storage.hashes import hash_file
from fffner.storage.manifest import MANIFEST

if TYPE_CHECKING:
    from fffner.model.model import Model

# A shard with such a suffix is read together with the file beside it that has the other.
_PARTNERS = {".ann": ".txt", ".words": ".ner"}
# Any other format's name is its suffix.
_SUFFIXES = {"label-studio": "json", "doccano": "doccano.jsonl", "spans": "spans.csv"}


@dataclass(frozen=True)
class PredictOptions:
    """The predict flow's parameters of the same names."""

    to: str = "jsonl"
    lines: bool = False
    threshold: float | None = None
    nested: bool = False
    text_column: str | None = None


@dataclass(frozen=True)
class Shard:
    """`name` is the path of the file within the corpus."""

    name: str
    path: Path
    output: Path
    model: Path
    options: PredictOptions

    def files(self) -> list[Path]:
        """List the files that the predictions depend on."""
        other = (suffix := _PARTNERS.get(self.path.suffix.lower())) and partner(self.path, suffix)
        return [self.model / MANIFEST, self.path, *([other] if other else [])]

    def predict(self) -> None:
        model, options = _load(self.model, hash_file(self.model / MANIFEST)), self.options
        reading = ReadOptions(lines=options.lines, annotated=False, text_column=options.text_column)
        with logged_notes() as notes:
            records = read(self.path, reading, notes)
            found = model.predict_many(records, threshold=options.threshold, nested=options.nested)
            write(counted(f"Predicting {self.path.name}", found, None), options.to, self.output, notes)


def list_shards(model: Path, corpus: Path, output: Path, options: PredictOptions) -> list[Shard]:
    """Links are resolved here, so that all shards get the same model even if another is promoted meanwhile."""
    model, corpus, output = model.resolve(), corpus.resolve(), output.resolve()
    if options.to not in FORMATS:
        raise ConfigError(unknown("format", options.to, FORMATS))
    if not (model / MANIFEST).is_file():
        raise ModelError(f"{model} is not an fffner model: it has no {MANIFEST}.")
    if output.is_relative_to(corpus):
        raise ConfigError(f"The output {output} lies in the corpus {corpus}. Choose another folder.")
    if not corpus.is_dir():
        raise InputError(f"The corpus {corpus} is not a folder.")
    shards = []
    with logged_notes() as notes:
        for path, _ in read_each(corpus, ReadOptions(lines=options.lines, annotated=False), notes):
            # The output keeps the shard's whole name, so that a.txt and a.csv do not collide.
            name = str(path.relative_to(corpus))
            out = output / f"{name}.{_SUFFIXES.get(options.to, options.to)}"
            # A job makes its stamp before it writes, so a file without one is the user's.
            if out.exists() and not stamp_beside(out).exists():
                raise ConfigError(f"{out} exists, and this flow did not write it. Move it, or choose another folder.")
            shards.append(Shard(name, path, out, model, options))
    if not shards:
        raise InputError(f"The corpus {corpus} holds no files.")
    return shards


@lru_cache(maxsize=1)
def _load(folder: Path, _manifest_hash: str) -> "Model":
    """A worker keeps the model between shards."""
    from fffner.model.model import load

    return load(folder)
