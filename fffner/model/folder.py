"""Saves, loads and exports a model folder. Only the weights of a trained method need torch, so it is imported late."""

import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fffner.errors import ConfigError, ModelError, OutputError
from fffner.installation import INSTALL_FULL, has_full_package
from fffner.methods.scorer import Scorer
from fffner.model.annotations import load_annotations, save_annotations
from fffner.model.description import file_hashes, write_description
from fffner.model.destination import refuse_files_in_the_way, replaceable_card
from fffner.model.hub import local_folder
from fffner.model.onnx.standalone import EXPORTED_SCORERS, load_scorer, runs_without_torch
from fffner.model.recogniser import Recogniser
from fffner.model.rules import RuleMatcher
from fffner.model.stored_rules import load_rules, save_rules
from fffner.model.verification import read_manifest, verify_model
from fffner.storage.destinations import check_destination
from fffner.storage.failures import writing_to
from fffner.storage.files import atomic_folder
from fffner.storage.locks import locked
from fffner.storage.manifest import RULES_ALONE, Manifest
from fffner.storage.model_files import GRAPHS, MANIFEST, RULES

if TYPE_CHECKING:
    from fffner.backbones.device import Device
    from fffner.model.trained import Trained

__all__ = ["export_model", "load_model", "save_model", "verify_model"]

logger = logging.getLogger(__name__)


def save_model(
    model: "Recogniser | Trained", path: Path, check: Callable[[Path], Collection[str]] | None = None
) -> None:
    """Without `check`, all that is at `path` is replaced. For a user's folder, pass `ModelDestination.check_again`."""
    model = model if isinstance(model, Recogniser) else model.to_model()
    manifest = model.manifest
    with atomic_folder(path, check) as folder:
        has_graphs = model.method is not None and _save_scorer(model.method, manifest, folder)
        save_rules(model.matcher.rules, folder / RULES)
        facts = {"files": file_hashes(folder), "exported": manifest.exported if has_graphs else None}
        save_annotations(model.annotations, folder)
        write_description(folder, manifest.model_copy(update=facts))


def load_model(path: Path, device: "Device | str | None") -> Recogniser:
    """`path` may be an address on the hub, and `device` a name. On a CPU, an exported model runs on its graphs."""
    path = local_folder(path)
    if path.is_symlink() and path.exists():  # a promotion may move the link while the files are being read
        path = path.resolve()
    with locked(path, shared=True):
        manifest = verify_model(path)
        matcher = RuleMatcher(load_rules(path, manifest))
        if manifest.method == RULES_ALONE:
            return Recogniser(None, manifest, (), matcher)
        return Recogniser(_load_scorer(path, manifest, device), manifest, load_annotations(path), matcher)


def export_model(path: Path, precision: Literal["int8", "float32"] | None) -> None:
    """Give a model folder ONNX graphs of that precision, or take them away. The weights and other files stay."""
    from fffner.model.onnx.folder import write_graphs
    from fffner.model.weights import load_for_export

    with writing_to(path):
        check_destination(path)
    with locked(path, shared=True):
        manifest = verify_model(path)
        if manifest.method == RULES_ALONE:
            raise ConfigError(f"{path} is a model of rules alone, so it has no network to export.")
        refuse_without_weights(path, manifest)
        method = load_for_export(path, manifest)

    def check_in_the_way() -> None:
        if precision:
            refuse_files_in_the_way(path, manifest, (GRAPHS,))

    def check_again(new: Path) -> set[str]:
        if not (path / MANIFEST).is_file() or read_manifest(path) != manifest:
            raise OutputError(f"{path} was replaced while it was being exported, and is left alone. Export it again.")
        check_in_the_way()
        return {*manifest.graph_files, MANIFEST} | replaceable_card(path, manifest, new)

    check_in_the_way()
    with atomic_folder(path, check_again) as folder:
        if precision:
            write_graphs(method, folder, precision)
        kept = {name: digest for name, digest in manifest.files.items() if name not in manifest.graph_files}
        files = kept | file_hashes(folder)
        write_description(folder, manifest.model_copy(update={"files": files, "exported": precision}))


def refuse_without_weights(path: Path, manifest: Manifest) -> None:
    if manifest.graphs_only:
        raise ConfigError(
            f"{path} has only its {manifest.exported} graphs, and no weights to make others from. "
            "Export the model that it was made from."
        )


def _load_scorer(path: Path, manifest: Manifest, device: "Device | str | None") -> Scorer:
    if has_full_package() and not manifest.graphs_only:
        from fffner.backbones.device import Device
        from fffner.model.weights import load_method

        return load_method(path, manifest, device if isinstance(device, Device) else Device.choose(device), graphs=True)
    if not runs_without_torch(manifest):
        raise ModelError(_needs_torch(path, manifest))
    if isinstance(device, str) and device not in ("cpu", "auto"):
        raise ConfigError(f"{path} runs on ONNX Runtime, which fffner uses on a CPU alone, not on '{device}'.")
    if not isinstance(device, str | None) and device.place.type != "cpu":
        logger.info("%s has only graphs, so it runs on the CPU.", path)
    return load_scorer(path, manifest)


def _needs_torch(path: Path, manifest: Manifest) -> str:
    if manifest.method not in EXPORTED_SCORERS:
        return f"{path} has the method {manifest.method}, which only the full fffner package runs. {INSTALL_FULL}"
    problem = "has an older export" if manifest.exported else "has not been exported"
    return (
        f"{path} {problem}, so fffner-runtime cannot run it. "
        "Where the full fffner package is installed, run `fffner export MODEL -o OUT`, and load OUT."
    )


def _save_scorer(scorer: Any, manifest: Manifest, folder: Path) -> bool:
    """Write a trained method, or an export that has only its graphs. Returns whether the folder has got graphs."""
    if manifest.graphs_only:
        (folder / GRAPHS).mkdir()
        for name, content in scorer.contents.items():
            (folder / name).write_bytes(content)
        return True
    if not has_full_package():
        raise ConfigError(
            "This model has weights beside its export, which only the full fffner package saves. "
            "`fffner edit` and `fffner export -o` copy its folder without that."
        )
    from fffner.model.weights import save_method

    return save_method(scorer, manifest, folder)
