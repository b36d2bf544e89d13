"""`fffner export -o`: a copy of a model with only what prediction reads. It has graphs in place of weights."""

from pathlib import Path
from typing import Literal

from fffner.errors import ConfigError, OutputError
from fffner.model.card import copy_files, file_hashes, write_description
from fffner.model.destination import ModelDestination
from fffner.model.folder import local_folder, refuse_without_weights
from fffner.model.graph_inputs import EXPORTED_SCORERS, runs_without_torch
from fffner.model.verification import verify_model
from fffner.storage.files import atomic_folder, real_path
from fffner.storage.locks import locked
from fffner.storage.manifest import HEADS, RULES, RULES_ALONE, Manifest


def export_copy(
    path: Path, output: Path, precision: Literal["int8", "float32"] | None, *, overwrite: bool = False
) -> Manifest:
    """`precision` is by default that of the model's own export, or else int8. Graphs that fit are only copied."""
    if real_path(output).is_relative_to(real_path(path)):
        raise OutputError(f"{output} is the model, or lies inside it. Choose another name, or leave out -o.")
    destination = ModelDestination(output, overwrite)
    path = local_folder(path)
    if path.is_symlink() and path.exists():  # a promotion may move the link while the files are being read
        path = path.resolve()
    with atomic_folder(output, destination.check_again) as folder:
        with locked(path, shared=True):
            manifest = verify_model(path)
            copy_files(path, manifest.files.keys() & {HEADS, RULES}, folder)
            if manifest.method != RULES_ALONE:
                precision = precision or manifest.exported or "int8"
                _put_graphs(path, manifest, precision, folder)
                manifest = manifest.model_copy(update={"exported": precision, "graphs_only": True})
        manifest.files = file_hashes(folder)
        write_description(folder, manifest)
    return manifest


def _put_graphs(path: Path, manifest: Manifest, precision: str, folder: Path) -> None:
    if manifest.method not in EXPORTED_SCORERS:
        raise ConfigError(
            f"{path} has the method {manifest.method}, which needs torch. These do not: {', '.join(EXPORTED_SCORERS)}. "
            "`fffner distill` makes a student of any model."
        )
    if runs_without_torch(manifest) and manifest.exported == precision:
        copy_files(path, manifest.graph_files, folder)
        return
    refuse_without_weights(path, manifest)
    from fffner.model.export import write_graphs
    from fffner.model.weights import load_for_export

    write_graphs(load_for_export(path, manifest), folder, precision)
