"""Backbones of the real shapes with random weights, for timing on a machine that can download nothing."""

from collections.abc import Iterable
from pathlib import Path

from transformers import BertConfig, BertModel, BertTokenizer

from fffner.backbones.loading import save_network
from fffner.records import Record
from fffner.text.words import split_words


def write_random_backbones(records: Iterable[Record], folder: Path, *, tiny: bool) -> dict[str, str]:
    """Stand-ins for bert-base and all-MiniLM-L6-v2, in whose vocabulary each word of the records is one piece."""
    words = sorted({record.text[a:b].lower() for record in records for a, b in split_words(record.text)})
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", *words])
    shapes = {"base": (24, 2), "small": (12, 1)} if tiny else {"base": (768, 12), "small": (384, 6)}
    for name, (width, depth) in shapes.items():
        BertTokenizer(vocab={piece: id_ for id_, piece in enumerate(pieces)}).save_pretrained(folder / name)
        config = BertConfig(hidden_size=width, num_hidden_layers=depth, intermediate_size=4 * width)
        save_network(BertModel(config), folder / name)
    return {name: str(folder / name) for name in shapes}
