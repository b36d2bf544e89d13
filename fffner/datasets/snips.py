"""SNIPS: one JSON file for each intent, whose utterances are lists of chunks with an optional slot."""

import json
from collections.abc import Iterator
from pathlib import Path

from fffner.formats.tags import record_from_tokens
from fffner.records import Record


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
