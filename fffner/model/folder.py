"""The model folder: transformers folders for the networks, safetensors for the rest, a manifest and a card."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from fffner.backbones.device import Device, keep_cast_weights
from fffner.backbones.loading import save_network
from fffner.errors import ConfigError, InputError, ModelError, OutputError
from fffner.methods import method_class
from fffner.methods.base import Method, MethodContext
from fffner.model.card import model_card
from fffner.model.onnx.folder import use_graphs, write_graphs
from fffner.model.trained import Trained
from fffner.storage.files import atomic_folder, write_json
from fffner.storage.hashes import hash_file
from fffner.storage.manifest import FORMAT_VERSION, MANIFEST, Manifest
from fffner.storage.tables import read_records, write_records

_HEADS, _GRAPHS, _ANNOTATIONS = "heads.safetensors", "onnx", "annotations.parquet"


def save_model(trained: Trained, path: Path, *, export: bool = False) -> None:
    """With `export`, the ONNX graphs that the manifest names are made anew; otherwise they are copied."""
    method, manifest, annotations = trained
    with atomic_folder(path) as folder:
        try:
            for name, network in method.networks().items():
                save_network(network, folder / name)
            save_file({name: t.contiguous() for name, t in _own_tensors(method).items()}, folder / _HEADS)
        except SafetensorError as error:
            raise OutputError(f"Cannot write {path}: {error}") from error
        method.pieces.tokenizer.save_pretrained(folder / "backbone")
        if manifest.exported and export:
            write_graphs(method, folder / _GRAPHS, manifest.exported)
        elif manifest.exported and method.context.saved:
            shutil.copytree(method.context.saved / _GRAPHS, folder / _GRAPHS)
        files = sorted(file for file in folder.rglob("*") if file.is_file())
        hashes = {file.relative_to(folder).as_posix(): hash_file(file) for file in files}
        if annotations:
            write_records(folder / _ANNOTATIONS, (replace(record, source="", place="") for record in annotations))
        write_json(folder / MANIFEST, {**manifest.model_dump(), "files": hashes})
        (folder / "README.md").write_text(model_card(manifest), "utf-8")


def load_model(path: Path, device: Device, *, graphs: bool = True) -> Trained:
    """On a CPU, an exported model runs on its graphs, unless `graphs` is false."""
    if path.is_symlink() and path.exists():  # a promotion may move the link while the files are being read
        path = path.resolve()
    manifest = verify_model(path)
    try:
        kind = method_class(manifest.method)
        settings = kind.parse_settings(manifest.settings, "its settings")
    except ConfigError as error:
        raise ModelError(f"{path / MANIFEST} is damaged, or from a newer fffner: {error}") from error
    with torch.random.fork_rng([]):
        method = kind(
            MethodContext(manifest.method, manifest.backbone, settings, manifest.label_names, device, saved=path)
        )
    saved, own = load_file(path / _HEADS), _own_tensors(method)
    # A buffer that starts empty takes its size from the training data.
    if saved.keys() != own.keys() or any(own[name].numel() and own[name].shape != saved[name].shape for name in own):
        raise ModelError(f"The model {path} is damaged: {_HEADS} does not fit {MANIFEST}.")
    for name, tensor in own.items():
        tensor.data = saved[name].clone()
    keep_cast_weights(method)
    if graphs and manifest.exported and device.place.type == "cpu":
        use_graphs(method, path / _GRAPHS)
    try:  # users may delete the annotations before they share a model
        annotations = list(read_records(path / _ANNOTATIONS)) if (path / _ANNOTATIONS).exists() else []
    except InputError as error:
        raise ModelError(f"The model {path} is damaged: {error}") from error
    return Trained(method.to(device.place).eval(), manifest, annotations)


def export_model(path: Path, precision: Literal["int8", "float32"] | None) -> None:
    """Give a model folder ONNX graphs of that precision, or take them away. The folder is swapped atomically."""
    trained = load_model(path, Device(torch.device("cpu"), torch.float32), graphs=False)
    trained.manifest.exported = precision
    save_model(trained, path, export=True)


def verify_model(path: Path) -> Manifest:
    """The manifest of a folder whose files are as they were saved."""
    manifest = _read_manifest(path)
    for name, expected in manifest.files.items():
        if not (path / name).is_file():
            raise ModelError(f"The model {path} is damaged: {name} is missing. Copy the whole folder again.")
        if hash_file(path / name) != expected:
            raise ModelError(f"The model {path} is damaged: {name} has changed since it was saved.")
    return manifest


def _read_manifest(path: Path) -> Manifest:
    file = path / MANIFEST
    if not file.is_file():
        reason = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise ModelError(f"{path} is not an fffner model: {reason}.")
    try:
        fields = json.loads(file.read_bytes())
        found = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(found, int) and found > FORMAT_VERSION:
            raise ModelError(
                f"{path} has model format {found}, and this fffner reads up to {FORMAT_VERSION}. Upgrade fffner."
            )
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(f"{file} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(f"{file} is damaged: {error}.") from None
    if _HEADS not in manifest.files or manifest.labels != sorted(manifest.label_names):
        raise ModelError(f"{file} is damaged: its lists of files and labels are not as fffner wrote them.")
    return manifest


def check_destination(path: Path, overwrite: bool) -> None:
    """Refuse to replace a model without leave, and ever to replace anything else."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not ((path / MANIFEST).is_file() and (path / "backbone").is_dir()):
        raise OutputError(f"{path} exists and is not an fffner model, so it is left alone. Choose another name.")
    if not overwrite:
        raise OutputError(f"{path} holds a model already. To replace it, pass --force (in Python, overwrite=True).")


def _own_tensors(method: Method[Any]) -> dict[str, torch.Tensor]:
    """The weights and buffers that belong to no transformers network."""
    theirs = {id(t) for network in method.networks().values() for t in network.state_dict(keep_vars=True).values()}
    return {name: tensor for name, tensor in method.state_dict(keep_vars=True).items() if id(tensor) not in theirs}
