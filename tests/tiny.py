"""A toy corpus, and tiny backbones of each family with random weights and a vocabulary trained on the sample."""

import json
import random
from dataclasses import replace
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from fffner.encoders.loading import load_network, shared_pieces
from fffner.encoders.torch_encoder import TorchEncoder
from fffner.records import Entity, Record

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "data" / "sample"
NAMES = {"PER": ["Tom", "Ida", "Rune Berg", "Mara Voss"], "LOC": ["Oslo", "Lima", "Los Angeles", "Cape Town"]}
_FRAMES = ["PER lives in LOC", "we met PER today", "LOC is far away", "in LOC they know PER well", "it is late today"]


# Random weights generalise little, so the sentences whose entities tests spell out open every corpus of seed 0.
_FIRST_NAMES = ["Tom", "Los Angeles", "Ida", "Lima", "Cape Town", "Rune Berg", "Tom", "Oslo"]


def toy_corpus(count=20, seed=0):
    generator, first = random.Random(seed), iter(() if seed else _FIRST_NAMES)
    records = []
    for index in range(count):
        text, entities = "", []
        for part in _FRAMES[index % len(_FRAMES)].split():
            word = (next(first, None) or generator.choice(NAMES[part])) if part in NAMES else part
            if part in NAMES:
                entities.append(Entity(len(text), len(text) + len(word), part, word))
            text += word + " "
        records.append(Record(text.strip(), tuple(entities)))
    return records


def distinct_toy_corpus():
    """Every different toy sentence, each followed by each of a few endings."""
    once = {record.text: record for record in toy_corpus(2000)}.values()
    return [Record(record.text + ending, record.entities) for ending in ("", " today", " well") for record in once]


def swapped(records):
    """The records with wrong labels: every person is a place, and every place a person."""
    other = {"PER": "LOC", "LOC": "PER"}
    return [replace(r, entities=tuple(replace(e, label=other[e.label]) for e in r.entities)) for r in records]


class PaddedAsOnGpu(TorchEncoder):
    on_cpu = False


def build_backbone(family, folder):
    """`family` is a transformers model type."""
    tokenizer = _word_pieces() if family in ("bert", "distilbert", "deberta-v2") else _TOKENIZERS.get(family, _bytes)()
    tokenizer.save_pretrained(folder)
    ids = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    framing = {"bos_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id}
    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    size |= {"initializer_range": 0.15, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    options = {
        "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64, "max_position_embeddings": 96}
        | {"initializer_range": 0.15, "dropout": 0.0, "attention_dropout": 0.0},
        "modernbert": {**size, **framing, "local_attention": 8, "cls_token_id": 0, "sep_token_id": 2},
        "bart": {
            **{f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in _BART_SIDE.items()},
            "d_model": 48,
            "dropout": 0.0,
            "init_std": 0.1,
            "decoder_start_token_id": 2,
            **framing,
        },
        "t5": {
            "d_model": 48,
            "d_kv": 12,
            "d_ff": 64,
            "num_layers": 1,
            "num_heads": 4,
            "dropout_rate": 0.0,
            "decoder_start_token_id": 0,
            "eos_token_id": 1,
        },
    }.get(family, {**size, "max_position_embeddings": 96})
    config = transformers.AutoConfig.for_model(family, **ids, **options)
    kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForMaskedLM
    torch.manual_seed(0)
    kind.from_config(config).save_pretrained(folder)
    return str(folder)


def encoder_of(folder, kind=TorchEncoder):
    return kind(load_network(folder), shared_pieces(folder)).eval()


_BART_SIDE = {"layers": 1, "attention_heads": 4, "ffn_dim": 64}


def _texts():
    sample = [json.loads(line)["text"] for line in (SAMPLE / "train.jsonl").read_text("utf-8").splitlines()]
    extras = "person location Person Location is not a an named entity span type [ ] ( ) | / 0123456789"
    return [" " + text for text in [*sample, *(record.text for record in toy_corpus(400)), *[extras] * 50]]


def _word_pieces():
    """Whole words and single characters. The WordPiece trainer breaks ties differently in each process."""
    splitter = pre_tokenizers.BertPreTokenizer()
    words = sorted({word for text in _texts() for word, _ in splitter.pre_tokenize_str(text.lower())})
    characters = sorted({character for word in words for character in word})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *characters, *(f"##{c}" for c in characters)]
    return transformers.BertTokenizer(vocab={piece: id_ for id_, piece in enumerate(dict.fromkeys(pieces))})


def _bytes():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special, alphabet = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([*_texts(), *[" { }"] * 50], trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    names = dict(zip(["cls_token", "pad_token", "sep_token", "unk_token", "mask_token"], special, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


def _sentence_pieces():
    """As T5's: spaces are written ▁, the end piece stands alone, and there are no braces."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<pad>", "</s>", "<unk>"], show_progress=False)
    tokenizer.train_from_iterator(_texts(), trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    names = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


_TOKENIZERS = {"t5": _sentence_pieces}

# Enough for random weights to learn the toy corpus.
LEARN = {"sample": {"epochs": 40, "batch_size": 16}, "train": {"learning_rate": 3e-3, "freeze_embeddings": False}}
# For plumbing, where the model need not be any good.
GLANCE = {"sample": {"epochs": 1}, "train": {"min_f1": 0}}
# Long enough for a test to stop it.
ENDLESS = {"methods": {"tagger": {"sample": {"epochs": 150, "batch_size": 1}}}}
