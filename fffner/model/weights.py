"""A method's weights in a model folder: transformers folders for the networks, and safetensors for the rest."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors.torch import load_file, save_file

from fffner.encoders.device import Device, device_lock, keep_cast_weights
from fffner.encoders.loading import save_network
from fffner.errors import ConfigError, ModelError
from fffner.methods import method_class
from fffner.methods.base import Method, MethodContext
from fffner.model.export import use_graphs
from fffner.model.verification import LABELS_KEY
from fffner.storage.files import real_path, remove
from fffner.storage.hashes import hash_file
from fffner.storage.manifest import GRAPHS, HEADS, MANIFEST, Manifest
from fffner.text.sentences import Splitting

logger = logging.getLogger(__name__)


def save_method(method: Method[Any], manifest: Manifest, folder: Path) -> bool:
    """Returns whether the folder has got the model's export too."""
    with device_lock(method.context.device.place):
        for name, network in method.networks().items():
            save_network(network, folder / name)
        heads = {name: tensor.contiguous() for name, tensor in _head_tensors(method).items()}
        save_file(heads, folder / HEADS, {LABELS_KEY: json.dumps(manifest.label_names, sort_keys=True)})
    for name, tokenizer in method.tokenizers().items():
        tokenizer.save_pretrained(folder / name)
    return manifest.exported is not None and _copy_graphs(method, manifest, folder)


def load_method(path: Path, manifest: Manifest, device: Device, *, graphs: bool) -> Method[Any]:
    """`path` is a verified folder. With `graphs`, an export stands in for the encoders on a CPU."""
    try:
        kind = method_class(manifest.method)
        settings = kind.parse_settings(manifest.settings, "its settings")
        splitting = Splitting.model_validate(manifest.splitting)
    except (ConfigError, ValidationError) as error:
        raise ModelError(f"{path / MANIFEST} is damaged, or from a newer fffner: {error}") from error
    context = MethodContext(
        manifest.method, manifest.backbone, settings, manifest.label_names, device, saved=real_path(path)
    )
    with torch.random.fork_rng([]):
        method = kind(context)
    method.splitting = splitting
    saved, heads = load_file(path / HEADS), _head_tensors(method)
    # A buffer that starts empty takes its size from the training data.
    if saved.keys() != heads.keys() or any(t.numel() and t.shape != saved[name].shape for name, t in heads.items()):
        raise ModelError(f"The model {path} is damaged: {HEADS} does not fit {MANIFEST}.")
    for name, tensor in heads.items():
        tensor.data = saved[name].clone()
    keep_cast_weights(method)
    if graphs and manifest.exported and device.place.type == "cpu":
        use_graphs(method, real_path(path) / GRAPHS)
    with device_lock(device.place):
        return method.to(device.place).eval()


def load_for_export(path: Path, manifest: Manifest) -> Method[Any]:
    return load_method(path, manifest, Device(torch.device("cpu"), torch.float32), graphs=False)


def _copy_graphs(method: Method[Any], manifest: Manifest, folder: Path) -> bool:
    """Copy the graphs from the folder that the model was loaded from, unless that has changed since."""
    source = method.context.saved
    (folder / GRAPHS).mkdir()
    for name, expected in manifest.graph_files.items():
        copy = folder / GRAPHS / Path(name).name
        if not (source and (source / name).is_file() and hash_file(shutil.copyfile(source / name, copy)) == expected):
            logger.warning("%s no longer holds this model's export. Run `fffner export` on the saved model.", source)
            remove(folder / GRAPHS)
            return False
    return True


def _head_tensors(method: Method[Any]) -> dict[str, torch.Tensor]:
    """The weights and buffers that belong to no saved network. One that is tied to another counts once."""
    networks = method.networks().values()
    in_networks = {tensor for network in networks for tensor in network.state_dict(keep_vars=True).values()}
    names = {t: name for name, t in method.state_dict(keep_vars=True).items() if t not in in_networks}
    return {name: tensor for tensor, name in names.items()}
