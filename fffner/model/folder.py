"""The model folder: transformers folders for the networks, safetensors for the rest, a manifest and a card."""

import json
import logging
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import ValidationError
from safetensors.torch import load_file, save_file

from fffner.backbones.device import Device, keep_cast_weights
from fffner.backbones.loading import save_network
from fffner.errors import ConfigError, ModelError, OutputError
from fffner.methods import method_class
from fffner.methods.base import Method, MethodContext
from fffner.model.annotations import load_annotations, save_annotations
from fffner.model.description import file_hashes, write_description
from fffner.model.destination import refuse_files_in_the_way, replaceable_card
from fffner.model.onnx.folder import use_graphs, write_graphs
from fffner.model.recogniser import Recogniser
from fffner.model.rules import RuleMatcher
from fffner.model.stored_rules import load_rules, save_rules
from fffner.model.trained import Trained
from fffner.model.verification import LABELS_KEY, read_manifest, verify_model
from fffner.storage.destinations import check_destination
from fffner.storage.failures import writing_to
from fffner.storage.files import atomic_folder, real_path, remove
from fffner.storage.hashes import hash_file
from fffner.storage.locks import locked
from fffner.storage.manifest import RULES_ALONE, Manifest
from fffner.storage.model_files import GRAPHS, HEADS, MANIFEST, RULES
from fffner.text.splitting import Splitting

__all__ = ["export_model", "load_model", "save_model", "verify_model"]

logger = logging.getLogger(__name__)


def save_model(model: Recogniser | Trained, path: Path, check: Callable[[Path], Collection[str]] | None = None) -> None:
    """Without `check`, all that is at `path` is replaced. For a user's folder, pass `ModelDestination.check_again`."""
    model = Recogniser(*model) if isinstance(model, Trained) else model
    method, manifest, exported = model.method, model.manifest, None
    with atomic_folder(path, check) as folder:
        if method is not None:
            _save_method(method, manifest, folder)
            exported = manifest.exported if manifest.exported and _copy_graphs(method, manifest, folder) else None
        save_rules(model.matcher.rules, folder / RULES)
        hashes = file_hashes(folder)
        save_annotations(model.annotations, folder)
        write_description(folder, manifest.model_copy(update={"files": hashes, "exported": exported}))


def load_model(path: Path, device: Device, *, graphs: bool = True) -> Recogniser:
    """On a CPU, an exported model runs on its graphs, unless `graphs` is false."""
    if path.is_symlink() and path.exists():  # a promotion may move the link while the files are being read
        path = path.resolve()
    with locked(path, shared=True):
        manifest = verify_model(path)
        matcher = RuleMatcher(load_rules(path, manifest))
        if manifest.method == RULES_ALONE:
            return Recogniser(None, manifest, (), matcher)
        method = _build_method(path, manifest, device)
        if graphs and manifest.exported and device.place.type == "cpu":
            use_graphs(method, real_path(path) / GRAPHS)
        annotations = load_annotations(path)
    return Recogniser(method.to(device.place).eval(), manifest, annotations, matcher)


def export_model(path: Path, precision: Literal["int8", "float32"] | None) -> None:
    """Give a model folder ONNX graphs of that precision, or take them away. The weights and other files stay."""
    with writing_to(path):
        check_destination(path)
    model = load_model(path, Device(torch.device("cpu"), torch.float32), graphs=False)
    method, manifest = model.method, model.manifest
    if method is None:
        raise ConfigError(f"{path} is a model of rules alone, so it has no network to export.")
    old_graphs = _graph_hashes(manifest)

    def check_in_the_way() -> None:
        if precision:
            refuse_files_in_the_way(path, manifest, (GRAPHS,))

    def check_again(new: Path) -> set[str]:
        if not (path / MANIFEST).is_file() or read_manifest(path) != manifest:
            raise OutputError(f"{path} was replaced while it was being exported, and is left alone. Export it again.")
        check_in_the_way()
        return {*old_graphs, MANIFEST} | replaceable_card(path, manifest, new)

    check_in_the_way()
    with atomic_folder(path, check_again) as folder:
        if precision:
            write_graphs(method, folder / GRAPHS, precision)
        kept = {name: digest for name, digest in manifest.files.items() if name not in old_graphs}
        files = kept | file_hashes(folder)
        write_description(folder, manifest.model_copy(update={"files": files, "exported": precision}))


def _save_method(method: Method[Any], manifest: Manifest, folder: Path) -> None:
    for name, network in method.networks().items():
        save_network(network, folder / name)
    heads = {name: tensor.contiguous() for name, tensor in _head_tensors(method).items()}
    save_file(heads, folder / HEADS, {LABELS_KEY: json.dumps(manifest.label_names, sort_keys=True)})
    for name, tokenizer in method.tokenizers().items():
        tokenizer.save_pretrained(folder / name)


def _build_method(path: Path, manifest: Manifest, device: Device) -> Method[Any]:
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
    return method


def _copy_graphs(method: Method[Any], manifest: Manifest, folder: Path) -> bool:
    """Copy the graphs from the folder that the model was loaded from, unless that has changed since."""
    source = method.context.saved
    (folder / GRAPHS).mkdir()
    for name, expected in _graph_hashes(manifest).items():
        copy = folder / GRAPHS / Path(name).name
        if not (source and (source / name).is_file() and hash_file(shutil.copyfile(source / name, copy)) == expected):
            logger.warning("%s no longer holds this model's export. Run `fffner export` on the saved model.", source)
            remove(folder / GRAPHS)
            return False
    return True


def _graph_hashes(manifest: Manifest) -> dict[str, str]:
    return {name: digest for name, digest in manifest.files.items() if name.startswith(f"{GRAPHS}/")}


def _head_tensors(method: Method[Any]) -> dict[str, torch.Tensor]:
    """The weights and buffers that belong to no transformers network."""
    networks = method.networks().values()
    in_networks = {id(tensor) for network in networks for tensor in network.state_dict(keep_vars=True).values()}
    return {name: t for name, t in method.state_dict(keep_vars=True).items() if id(t) not in in_networks}
