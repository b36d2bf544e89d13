"""Loads a backbone from a folder or from the Hugging Face hub, where `NAME@REVISION` pins a version."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from torch import nn

from fffner.encoders.device import keep_cast_weights, use_one_thread_after_fork
from fffner.encoders.pieces import Pieces
from fffner.errors import ModelError

_EXPECTED = "Expected a Hugging Face model name, NAME@REVISION or a folder."
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN."

_PIECES_IN_USE: WeakValueDictionary[str, Pieces] = WeakValueDictionary()
# While transformers builds a network it patches torch and its own classes, so threads take turns. So does a fork.
_LOADING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOADING.acquire, after_in_parent=_LOADING.release, after_in_child=_LOADING.release)


def _locate(source: str) -> tuple[str, str | None]:
    """The folder or the name on the hub, and the revision asked for. An existing folder may have "@" in its name."""
    if Path(source).is_dir():
        return source, None
    name, pinned, revision = source.partition("@")
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise ModelError(f"The backbone folder '{source}' does not exist.")
    if pinned and not (name and revision):
        raise ModelError(f"The backbone '{source}' is incomplete. {_EXPECTED}")
    if pinned and Path(name).is_dir():
        raise ModelError(f"The backbone '{source}' asks for a revision, but '{name}' is a folder, which has none.")
    return name, revision or None


def cached_commit(source: str) -> str | None:
    """The commit that a backbone on the hub resolved to when it was last loaded. This sends no request."""
    name, revision = _locate(source)
    if Path(name).is_dir():
        return None
    config = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else None


def _explain_failure(error: BaseException) -> str:
    """Why a backbone did not load, and what to do about it."""
    reason = (str(error).strip() or type(error).__name__).splitlines()[0]
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, RepositoryNotFoundError):
        cause = cause.__cause__
    if isinstance(cause, GatedRepoError):
        return f"It is a gated model.\nAsk for access on its page on the hub, and then {_LOG_IN}"
    return f"{reason}\n{_EXPECTED}" + (f" If the model is private, {_LOG_IN}" if cause else "")


def version_of(source: str) -> object:
    """A commit on the hub. A folder's file times and sizes stand for its content, which would take seconds to hash."""
    if not Path(source).is_dir():
        return cached_commit(source)
    files = sorted(file for file in Path(source).resolve().iterdir() if file.is_file())
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def load_config(source: str) -> Any:
    return _load(transformers.AutoConfig, source)


def load_tokenizer(source: str) -> Any:
    tokenizer = _load(transformers.AutoTokenizer, source)
    # A folder without tokenizer files loads as a tokenizer of special tokens alone.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        raise ModelError(f"The backbone '{source}' has no usable tokenizer: expected a tokenizer.json or a vocabulary.")
    # These name files on this or an earlier machine, and would be saved with the tokenizer.
    tokenizer.init_kwargs = {key: value for key, value in tokenizer.init_kwargs.items() if not key.endswith("_file")}
    return tokenizer


def shared_pieces(source: str) -> Pieces:
    """A tokenizer takes a tenth of a second to load, so one that is in use already is handed out again."""
    if (pieces := _PIECES_IN_USE.get(repr(version_of(source)) + source)) is None:
        pieces = Pieces(load_tokenizer(source))  # may fetch another version
        _PIECES_IN_USE[repr(version_of(source)) + source] = pieces
    return pieces


def load_network(source: str, kind: str = "AutoModel") -> Any:
    """A float32 network that no longer depends on its files. `kind` names the transformers auto class."""
    # With kernels, transformers fetches code from the hub and runs it when training starts on CUDA.
    options = {"dtype": torch.float32, "use_kernels": False, "output_loading_info": True}
    network, report = _load(getattr(transformers, kind), source, **options)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise ModelError(f"The backbone '{source}' lacks weights that this method needs, such as {missing[0]}.")
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    # transformers maps the weights from their file, so they would change when that is written over.
    for tensor in (*network.parameters(), *network.buffers()):
        tensor.data = tensor.data.clone()
    network.hub_commit = cached_commit(source)
    return network


def revision_of(network: Any) -> str | None:
    """The hub's commit that `load_network` read. A network from a folder has none."""
    return getattr(network, "hub_commit", None)


def save_network(network: Any, folder: Path) -> None:
    """In half precision if that changes no weight, as with a frozen RoBERTa."""
    weights = network.state_dict()
    halved = all(w.is_floating_point() and torch.equal(w.half().to(w.dtype), w) for w in weights.values())
    with _LOADING, _quiet():
        network.save_pretrained(folder, state_dict={name: w.half() for name, w in weights.items()} if halved else None)


def empty_network(kind: Any, config: Any) -> Any:
    """A network of that class whose tensors have shapes and no data."""
    with _LOADING, _quiet(), torch.device("meta"):
        return kind(config)


def layers_of(network: Any) -> nn.ModuleList:
    """The stack of transformer layers; the encoder's, for an encoder-decoder."""
    stack = network.get_encoder() if network.config.is_encoder_decoder else network
    return next(module for module in stack.modules() if isinstance(module, nn.ModuleList))


def freeze(network: Any, *, embeddings: bool, twelfths: int) -> None:
    """Freeze the lowest `twelfths` / 12 of the layers, and the position and type embeddings below them.

    With `embeddings` the piece embeddings are frozen too, and the backward pass skips these layers. Layers that share
    their weights are left as they are.
    """
    if embeddings:
        network.get_input_embeddings().requires_grad_(False)
    layers = layers_of(network)
    if len(layers) == network.config.num_hidden_layers and (count := len(layers) * twelfths // 12):
        layers[:count].requires_grad_(False)
        for module in getattr(network, "embeddings", nn.Module()).children():
            if module is not network.get_input_embeddings():
                module.requires_grad_(False)
        keep_cast_weights(layers[:count])


def scaled_layers(twelfths: Sequence[int], depth: int) -> list[int]:
    """Layers counted out of 12, as those of a backbone with `depth` layers."""
    return sorted({min(depth, max(1, round(layer * depth / 12))) for layer in twelfths})


def keep_layers(network: Any, count: int) -> None:
    """Drop the layers above the first `count`. A backbone whose layers share their weights stays whole."""
    layers, config = layers_of(network), network.config
    if len(layers) == config.num_hidden_layers:
        del layers[count:]
        config.num_hidden_layers = count
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:count]


def _load(auto_class: Any, source: str, **options: Any) -> Any:
    name, revision = _locate(source)
    use_one_thread_after_fork()
    with _LOADING, _quiet():
        try:
            return auto_class.from_pretrained(name, revision=revision or "main", trust_remote_code=False, **options)
        except Exception as error:  # the hub client, the tokenizers and safetensors each raise their own kinds
            raise ModelError(f"Cannot load the backbone '{source}': {_explain_failure(error)}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide transformers' progress bars and its report of unused pre-training heads. Downloads still show theirs."""
    logs = transformers.utils.logging
    level = logs.get_verbosity()
    logs.set_verbosity_error()
    hook = logs.set_tqdm_hook(lambda factory, args, options: factory(*args, **{**options, "disable": True}))
    try:
        yield
    finally:
        logs.set_verbosity(level)
        logs.set_tqdm_hook(hook)
