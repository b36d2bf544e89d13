"""The ten data sets of the few-shot NER benchmark of Huang et al. (2021), and how each is read."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from fffner.datasets.download import cache_folder, download, pinned_files, verify
from fffner.datasets.local import FolderLayout, find_layout, read_layout
from fffner.datasets.splits import Splits
from fffner.errors import ConfigError, InputError
from fffner.formats.parsing.tags import record_from_tokens
from fffner.records import Record

_BENCHMARK_CODE = "https://github.com/few-shot-NER-benchmark/BaselineCode"

_WIKIGOLD_TEST_SENTENCES = 339


@dataclass(frozen=True, slots=True)
class BenchmarkSet:
    """A benchmark set. `obtain` says how to get one that fffner cannot download, and is None for the others."""

    title: str
    credit: str
    obtain: str | None = None


BENCHMARKS: Mapping[str, BenchmarkSet] = MappingProxyType(
    {
        "conll2003": BenchmarkSet(
            "CoNLL-2003", "Tjong Kim Sang and De Meulder (2003). The text is Reuters' and needs its data-use agreement."
        ),
        "ontonotes": BenchmarkSet(
            "OntoNotes 5.0",
            "Weischedel et al. (2013). Licensed by the Linguistic Data Consortium.",
            "License it from the Linguistic Data Consortium (catalogue number LDC2013T19).",
        ),
        "wikigold": BenchmarkSet("WikiGold", "Balasuriya et al. (2009). CC BY 4.0."),
        "wnut17": BenchmarkSet("WNUT17", "Derczynski et al. (2017). CC BY 4.0."),
        "mit_movie": BenchmarkSet(
            "MIT Movie", "Liu et al. (2013), MIT Spoken Language Systems group. No terms stated."
        ),
        "mit_restaurant": BenchmarkSet(
            "MIT Restaurant", "Liu et al. (2013), MIT Spoken Language Systems group. No terms stated."
        ),
        "snips": BenchmarkSet("SNIPS", "Coucke et al. (2018). CC0; the authors ask for a citation."),
        "atis": BenchmarkSet(
            "ATIS", "Hemphill et al. (1990), in the split of Hakkani-Tür et al. (2016). No terms stated."
        ),
        "multiwoz": BenchmarkSet(
            "MultiWOZ",
            "Budzianowski et al. (2018), converted to entities by Huang et al. (2021).",
            f"Get the benchmark's conversion from the download that the README of {_BENCHMARK_CODE} links.",
        ),
        "i2b2": BenchmarkSet(
            "I2B2 2014",
            "Stubbs and Uzuner (2015). Needs a data-use agreement.",
            "Request the 2014 de-identification set from the n2c2 data portal of Harvard Medical School.",
        ),
    }
)


def read_atis(path: Path) -> Iterator[Record]:
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        left, _, right = line.partition("\t")
        tokens, tags = left.split(), right.split()
        if len(tokens) != len(tags) or tokens[:1] != ["BOS"] or tokens[-1:] != ["EOS"]:
            raise InputError(f"{path}, line {number}: expected 'BOS words EOS', a tab, and a tag for each of those.")
        yield record_from_tokens(tokens[1:-1], tags[1:-1], source=str(path), place=f"line {number}")


def read_snips(path: Path) -> Iterator[Record]:
    """Types are named `Intent.slot`, and each chunk is split on white space by itself."""
    # One file encodes the two halves of a surrogate pair separately. The trip through UTF-16 joins them.
    text = path.read_bytes().decode("utf-8", "surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16")
    for intent, utterances in json.loads(text).items():
        for number, utterance in enumerate(utterances, 1):
            tokens: list[str] = []
            tags: list[str] = []
            for chunk in utterance["data"]:
                for position, token in enumerate(chunk["text"].split()):
                    tokens.append(token)
                    tags.append(f"{'I' if position else 'B'}-{intent}.{chunk['entity']}" if "entity" in chunk else "O")
            yield record_from_tokens(tokens, tags, source=str(path), place=f"utterance {number}")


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
