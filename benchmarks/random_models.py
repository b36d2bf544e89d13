"""Backbones of the real shapes with random weights, for a machine that can download nothing."""

from collections.abc import Iterable
from pathlib import Path

import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import BartConfig, BertConfig, BertModel, BertTokenizer, T5Config

from fffner.encoders.loading import save_network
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


def write_random_generator(family: str, records: Iterable[Record], folder: Path, *, tiny: bool) -> str:
    """A stand-in for bart-base or t5-base, by `family`, with a byte-level vocabulary learned from the records."""
    tokenizer = _byte_level_tokenizer(record.text for record in records)
    tokenizer.save_pretrained(folder)
    width, heads = (48, 4) if tiny else (768, 12)
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.sep_token_id}
    if family == "bart":
        side = {"layers": 1 if tiny else 6, "attention_heads": heads, "ffn_dim": 4 * width}
        shape = {f"{name}_{key}": value for name in ("encoder", "decoder") for key, value in side.items()}
        config = BartConfig(d_model=width, decoder_start_token_id=tokenizer.sep_token_id, **shape, **ids)
    else:
        shape = {"num_layers": 1 if tiny else 12, "num_heads": heads, "d_kv": width // heads, "d_ff": 4 * width}
        config = T5Config(d_model=width, decoder_start_token_id=tokenizer.pad_token_id, **shape, **ids)
    if tiny:
        config.vocab_size = len(tokenizer)
    save_network(transformers.AutoModelForSeq2SeqLM.from_config(config), folder)
    return str(folder)


def _byte_level_tokenizer(texts: Iterable[str]) -> transformers.PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
    trainer = trainers.BpeTrainer(
        special_tokens=list(special.values()), initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator((f" {text}" for text in texts), trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)
