"""ATIS: a line holds `BOS words EOS`, a tab, and the tags."""

from collections.abc import Iterator
from pathlib import Path

from fffner.errors import InputError
from fffner.formats.tags import record_from_tokens
from fffner.records import Record


def read_atis(path: Path) -> Iterator[Record]:
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        left, _, right = line.partition("\t")
        tokens, tags = left.split(), right.split()
        if len(tokens) != len(tags) or tokens[:1] != ["BOS"] or tokens[-1:] != ["EOS"]:
            raise InputError(f"{path}, line {number}: expected 'BOS words EOS', a tab, and a tag for each of those.")
        yield record_from_tokens(tokens[1:-1], tags[1:-1], source=str(path), place=f"line {number}")
