"""Loading from Hugging Face: hub names and local folders, with safetensors and no remote code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch
import transformers
from torch import nn

from fffner.backbones.device import keep_cast_weights
from fffner.errors import ModelError

# These count positions from the padding id plus one.
_SHIFTED_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
# These store a table of 512 positions or more, or none at all.
_DEFAULT_POSITIONS = 512


def load_config(source: str) -> Any:
    return _load(transformers.AutoConfig, source)


def load_tokenizer(source: str) -> Any:
    tokenizer = _load(transformers.AutoTokenizer, source)
    # A folder without tokenizer files loads as a tokenizer of special tokens alone.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        raise ModelError(f"The backbone '{source}' has no usable tokenizer: expected a tokenizer.json or a vocabulary.")
    return tokenizer


def load_network(source: str, kind: str = "AutoModel") -> Any:
    """A float32 network. `kind` names the transformers auto class."""
    network, report = _load(getattr(transformers, kind), source, dtype=torch.float32, output_loading_info=True)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise ModelError(f"The backbone '{source}' lacks weights that this method needs, such as {missing[0]}.")
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    return network


def save_network(network: Any, folder: Path) -> None:
    with _quiet():
        network.save_pretrained(folder)


def first_position(config: Any) -> int:
    return int(config.pad_token_id) + 1 if config.model_type in _SHIFTED_POSITIONS else 0


def position_count(config: Any) -> int:
    """How many pieces the backbone reads at once."""
    return int(getattr(config, "max_position_embeddings", None) or _DEFAULT_POSITIONS) - first_position(config)


def layers_of(network: Any) -> nn.ModuleList:
    """The stack of transformer layers; the encoder's, for an encoder-decoder."""
    stack = network.get_encoder() if network.config.is_encoder_decoder else network
    return next(module for module in stack.modules() if isinstance(module, nn.ModuleList))


def freeze_layers(network: Any, twelfths: int) -> None:
    """Freeze so many twelfths of the layers, from the bottom, and with them the embeddings but for the pieces' own.

    With those frozen too, no gradient passes through these layers. A backbone that shares its layers' weights stays.
    """
    layers = layers_of(network)
    if len(layers) == network.config.num_hidden_layers and (count := len(layers) * twelfths // 12):
        layers[:count].requires_grad_(False)
        for module in getattr(network, "embeddings", nn.Module()).children():
            if module is not network.get_input_embeddings():
                module.requires_grad_(False)
        keep_cast_weights(layers[:count])


def keep_layers(network: Any, count: int) -> None:
    """Drop the layers above the first `count`. A backbone whose layers share their weights stays whole."""
    layers, config = layers_of(network), network.config
    if len(layers) == config.num_hidden_layers:
        del layers[count:]
        config.num_hidden_layers = count
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:count]


def _load(auto_class: Any, source: str, **options: Any) -> Any:
    if not Path(source).is_dir() and (source.startswith((".", "/", "~")) or source.count("/") > 1):
        raise ModelError(f"The backbone folder '{source}' does not exist.")
    with _quiet():
        try:
            return auto_class.from_pretrained(source, trust_remote_code=False, **options)
        except Exception as error:  # the hub client, the tokenizers and safetensors each raise their own kinds
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise ModelError(
                f"Cannot load the backbone '{source}': {reason}\nExpected a Hugging Face model name or a folder."
            ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide transformers' report of the pre-training heads that we leave out, and its bars, but for downloads."""
    logs = transformers.utils.logging
    level = logs.get_verbosity()
    logs.set_verbosity_error()
    hook = logs.set_tqdm_hook(lambda factory, args, options: factory(*args, **{**options, "disable": True}))
    try:
        yield
    finally:
        logs.set_verbosity(level)
        logs.set_tqdm_hook(hook)
