"""Reading the benchmark's sets."""

import os
from dataclasses import replace
from pathlib import Path

from fffner.datasets.atis import read_atis
from fffner.datasets.catalogue import BENCHMARKS
from fffner.datasets.download import cache_folder, download, pinned_files, verify
from fffner.datasets.layout import FolderLayout, find_layout
from fffner.datasets.local import read_layout
from fffner.datasets.snips import read_snips
from fffner.datasets.splits import Splits
from fffner.errors import ConfigError, InputError

_WIKIGOLD_TEST_SENTENCES = 339


def read_benchmark(name: str, path: Path | None, benchmark_folder: Path | None) -> Splits:
    """Read a set from `path`, else from `benchmark_folder/name`, else from its download."""
    if path is None and benchmark_folder is not None:
        if not benchmark_folder.is_dir():
            raise ConfigError(f"data.benchmark_folder is {benchmark_folder}, which is not a folder.")
        if (benchmark_folder / name).exists():
            path = benchmark_folder / name
    return _read_supplied(name, path) if BENCHMARKS[name].obtain else _read_pinned(name, path)


def _read_supplied(name: str, folder: Path | None) -> Splits:
    layout = find_layout(folder.iterdir() if folder and folder.is_dir() else [])
    if missing := [split for split in ("train", "test") if split not in layout.splits]:
        benchmark = BENCHMARKS[name]
        found = f"{folder} has no {missing[0]}.words. " if folder else ""
        raise InputError(
            f"{found}fffner cannot download {benchmark.title}. {benchmark.obtain} Write it as train.words, train.ner, "
            "test.words and test.ner: one sentence a line, with its BIO tags on the same line of the .ner file. "
            "dev and few_shot_K_i pairs are optional. Then name their folder in params.yaml, as "
            f"data.custom: {{{name}: FOLDER}}, or put it into data.benchmark_folder as {name}."
        )
    return read_layout(layout)


def _read_pinned(name: str, folder: Path | None) -> Splits:
    files = pinned_files(name)
    if folder is None:
        folder = cache_folder() / name
        download(files, folder)
    else:
        verify(files, folder)
    splits = _parse(name, folder, [folder / file.name for file in files])

    # The result must not depend on where the files lie.
    def relative(text: str) -> str:
        return text.replace(f"{folder}{os.sep}", f"{name}/")

    for records in splits.tables().values():
        records[:] = [replace(record, source=relative(record.source)) for record in records]
    splits.notes = [relative(note) for note in splits.notes]
    return splits


def _parse(name: str, folder: Path, paths: list[Path]) -> Splits:
    match name:
        case "atis":
            return Splits(
                train=list(read_atis(folder / "atis.train.iob")), test=list(read_atis(folder / "atis.test.iob"))
            )
        case "snips":
            splits = Splits()
            for path in paths:
                (splits.train if path.name.startswith("train") else splits.test).extend(read_snips(path))
            return splits
        case "wikigold":
            splits = read_layout(FolderLayout({"train": paths}))
            cut = -_WIKIGOLD_TEST_SENTENCES
            return replace(splits, train=splits.train[:cut], test=splits.train[cut:])
        case "mit_movie":
            return read_layout(
                FolderLayout({split: [folder / f"trivia10k13{split}.bio"] for split in ("train", "test")})
            )
        case "mit_restaurant":
            layout = find_layout(paths)
            return read_layout(FolderLayout({**layout.splits, "train": [folder / "restauranttrain.bio"]}, layout.folds))
        case _:
            return read_layout(find_layout(paths))
