"""Reads the benchmark's three datasets of whole documents. Each document becomes one record of raw text."""

import csv
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from fffner.datasets.splits import Splits
from fffner.formats.parsing.tags import record_from_tokens
from fffner.records import Entity, Record
from fffner.storage.hashes import hash_value

# TASTEset has no splits. This many recipes go into the test split, and as many into the dev split.
_HELD_OUT_RECIPES = 100


def read_ncbi_disease(folder: Path) -> Splits:
    """A document is a title, a space and an abstract. The four classes are one type, as in the literature."""
    train, dev, test = (list(_abstracts(folder / f"NCBI{name}set_corpus.txt")) for name in ("train", "develop", "test"))
    return Splits(train, dev, test)


def _abstracts(path: Path) -> Iterator[Record]:
    for block in path.read_text("utf-8").strip().split("\n\n"):
        title, abstract, *mentions = block.strip("\n").split("\n")
        text = " ".join(line.split("|", 2)[2] for line in (title, abstract))
        ranges = sorted((int(start), int(end)) for _, start, end, *_ in map(str.split, mentions))
        entities = tuple(Entity(start, end, "Disease", text[start:end]) for start, end in ranges)
        yield Record(text, entities, source=str(path), place=f"abstract {title.partition('|')[0]}")


def read_skillspan(folder: Path) -> Splits:
    """A posting has a sentence on each line, with spaces between its tokens. Its two types can overlap."""
    train, dev, test = (list(_postings(folder / f"{name}.json")) for name in ("train", "dev", "test"))
    return Splits(train, dev, test)


def _postings(path: Path) -> Iterator[Record]:
    rows = map(json.loads, path.read_text("utf-8").rstrip("\n").split("\n"))
    for place, sentences in groupby(rows, lambda row: f"posting {row['source']} {row['idx']}"):
        text, entities = "", []
        for row in sentences:
            for label in ("Skill", "Knowledge"):
                tags = [tag if tag == "O" else f"{tag}-{label}" for tag in row[f"tags_{label.lower()}"]]
                line = record_from_tokens(row["tokens"], tags, source=str(path), place=place)
                entities += [replace(e, start=len(text) + e.start, end=len(text) + e.end) for e in line.entities]
            text += line.text + "\n"
        yield Record(text, tuple(sorted(entities)), source=str(path), place=place)


def read_tasteset(folder: Path) -> Splits:
    """A document is a list of ingredients. The order of the texts' hashes decides the splits, so they never change."""
    recipes = sorted(_recipes(folder / "TASTEset.csv"), key=lambda record: hash_value([0, record.text]))
    size = _HELD_OUT_RECIPES
    note = f"The dataset has no splits: fffner always holds out the same {size} recipes for test, and {size} for dev."
    return Splits(recipes[2 * size :], recipes[size : 2 * size], recipes[:size], notes=[note])


def _recipes(path: Path) -> Iterator[Record]:
    with path.open(encoding="utf-8", newline="") as file:
        for number, row in enumerate(csv.DictReader(file), 1):
            text = row["ingredients"]
            spans = sorted(
                (span["start"], span["end"], span["type"]) for span in json.loads(row["ingredients_entities"])
            )
            entities = tuple(Entity(start, end, label, text[start:end]) for start, end, label in spans)
            yield Record(text, entities, source=str(path), place=f"recipe {number}")
