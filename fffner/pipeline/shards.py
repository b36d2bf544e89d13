"""Prediction over a corpus: each of its files is a shard, with a job and an output file of its own."""

from pathlib import Path

from fffner.config.base import unknown
from fffner.errors import ConfigError, InputError, ModelError
from fffner.formats import FORMATS, ReadOptions, logged_notes
from fffner.formats.parsing.source import partner
from fffner.formats.reading import read_each
from fffner.pipeline.job import Job
from fffner.pipeline.outputs import Output
from fffner.storage.manifest import MANIFEST

# A shard with such a suffix is read together with the file beside it that has the other.
_PARTNERS = {".ann": ".txt", ".words": ".ner"}
# Any other format's name is its suffix.
_SUFFIXES = {"label-studio": "json", "doccano": "doccano.jsonl", "spans": "spans.csv"}


def shard_jobs(
    model: Path,
    corpus: Path,
    output: Path,
    *,
    to: str,
    lines: bool,
    threshold: float | None,
    nested: bool,
    text_column: str | None = None,
) -> list[Job]:
    """Links are resolved here, so that every shard gets one model even if a promotion comes between."""
    model, corpus, output = model.resolve(), corpus.resolve(), output.resolve()
    if to not in FORMATS:
        raise ConfigError(unknown("format", to, FORMATS))
    if not (model / MANIFEST).is_file():
        raise ModelError(f"{model} is not an fffner model: it has no {MANIFEST}.")
    if output.is_relative_to(corpus):
        raise ConfigError(f"The output {output} lies in the corpus {corpus}. Choose another folder.")
    if not corpus.is_dir():
        raise InputError(f"The corpus {corpus} is not a folder.")
    with logged_notes() as notes:
        if not (shards := [path for path, _ in read_each(corpus, ReadOptions(lines=lines, annotated=False), notes)]):
            raise InputError(f"The corpus {corpus} holds no files.")

    def job(shard: Path) -> Job:
        # The output keeps the shard's whole name, so that a.txt and a.csv do not collide.
        name = shard.relative_to(corpus)
        out = Output.stamped_beside(output / f"{name}.{_SUFFIXES.get(to, to)}")
        # A job makes these before it writes, so a file without them is the user's.
        if out.path.exists() and not (out.lock.exists() or out.stamp.exists()):
            raise ConfigError(f"{out.path} exists, and this flow did not write it. Move it, or choose another folder.")
        other = (suffix := _PARTNERS.get(shard.suffix.lower())) and partner(shard, suffix)
        return Job(
            stage="predict",
            title=str(name),
            function="fffner.pipeline.stages.predict:predict",
            arguments={
                "model": model,
                "shard": shard,
                "to": to,
                "lines": lines,
                "threshold": threshold,
                "nested": nested,
                "text_column": text_column,
            },
            inputs=[model / MANIFEST, shard, *([other] if other else [])],
            output=out,
            runs_model=True,
        )

    return list(map(job, shards))
