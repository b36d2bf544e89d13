"""Saves, loads and exports a model folder. Only the weights of a trained method need torch, so it is imported late."""

import glob
import logging
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fffner.errors import ConfigError, ModelError, OutputError
from fffner.installation import INSTALL_FULL, has_full_package
from fffner.labellers.rules import RuleMatcher, load_rules, save_rules
from fffner.methods.scorer import Scorer
from fffner.model.annotations import load_annotations, save_annotations
from fffner.model.card import file_hashes, write_description
from fffner.model.destination import refuse_files_in_the_way, replaceable_card
from fffner.model.graph_inputs import EXPORTED_SCORERS, load_scorer, runs_without_torch
from fffner.model.model import Model
from fffner.model.verification import read_manifest, verify_model
from fffner.storage.destinations import SCHEME, check_destination, hub_address
from fffner.storage.failures import writing_to
from fffner.storage.files import atomic_folder
from fffner.storage.locks import locked
from fffner.storage.manifest import ANNOTATIONS, CARD, GRAPHS, MANIFEST, RULES, RULES_ALONE, Manifest

if TYPE_CHECKING:
    from fffner.encoders.device import Device
    from fffner.model.trained import Trained


_ADDRESS = re.compile(SCHEME + r"(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>.+))?")
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN."

__all__ = ["export_model", "load_model", "save_model", "verify_model"]

logger = logging.getLogger(__name__)


def local_folder(path: Path) -> Path:
    """`path`, or for an address on the hub, the model's folder in the cache. That folder must never be written to."""
    if (address := hub_address(path)) is None:
        return path
    if not (parts := _ADDRESS.fullmatch(address)):
        raise ModelError(f"Cannot load {address}: expected {SCHEME}ORG/NAME or {SCHEME}ORG/NAME@REVISION.")
    from huggingface_hub import hf_hub_download, snapshot_download  # slow to import

    try:
        # The manifest comes first: it says which files belong to the model, and its folder is named for the commit.
        folder = Path(hf_hub_download(parts["repository"], MANIFEST, revision=parts["revision"])).parent
        manifest = read_manifest(folder)
        if not all((folder / name).is_file() for name in manifest.files):
            wanted = list(map(glob.escape, [*manifest.files, CARD, ANNOTATIONS]))
            snapshot_download(parts["repository"], revision=folder.name, allow_patterns=wanted)
    except Exception as error:  # the client raises its own kinds, and those of its HTTP libraries
        raise ModelError(f"Cannot load {address}: {_explain(error)}") from error
    return folder


def _explain(error: Exception) -> str:
    from huggingface_hub import errors

    # A class stands before the one that it derives from.
    reasons = {
        errors.GatedRepoError: f"it is a gated model. Ask for access on its page on the hub, and then {_LOG_IN}",
        errors.RepositoryNotFoundError: f"the hub has no such model. If it is private, {_LOG_IN}",
        errors.RevisionNotFoundError: "the model has no such branch, tag or commit.",
        errors.LocalEntryNotFoundError: "it is not in the cache, and the hub does not answer or HF_HUB_OFFLINE is set.",
        errors.EntryNotFoundError: f"it is not an fffner model, as it has no {MANIFEST}.",
    }
    own_words = (str(error).strip() or type(error).__name__).splitlines()[0]
    return next((reason for kind, reason in reasons.items() if isinstance(error, kind)), own_words)


def save_model(model: "Model | Trained", path: Path, check: Callable[[Path], Collection[str]] | None = None) -> None:
    """Without `check`, all that is at `path` is replaced. For a user's folder, pass `ModelDestination.check_again`."""
    model = model if isinstance(model, Model) else model.to_model()
    manifest = model.manifest
    with atomic_folder(path, check) as folder:
        has_graphs = model.method is not None and _save_scorer(model.method, manifest, folder)
        save_rules(model.matcher.rules, folder / RULES)
        facts = {"files": file_hashes(folder), "exported": manifest.exported if has_graphs else None}
        save_annotations(model.annotations, folder)
        write_description(folder, manifest.model_copy(update=facts))


def load_model(path: Path, device: "Device | str | None") -> Model:
    """`path` may be an address on the hub, and `device` a name. On a CPU, an exported model runs on its graphs."""
    path = local_folder(path)
    if path.is_symlink() and path.exists():  # a promotion may move the link while the files are being read
        path = path.resolve()
    with locked(path, shared=True):
        manifest = verify_model(path)
        matcher = RuleMatcher(load_rules(path, manifest))
        if manifest.method == RULES_ALONE:
            return Model(None, manifest, (), matcher)
        return Model(_load_scorer(path, manifest, device), manifest, load_annotations(path), matcher)


def export_model(path: Path, precision: Literal["int8", "float32"] | None) -> None:
    """Give a model folder ONNX graphs of that precision, or take them away. The weights and other files stay."""
    from fffner.model.export import write_graphs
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
        from fffner.encoders.device import Device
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
