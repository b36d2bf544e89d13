"""Writes a model folder's manifest and card, and hashes and copies the files that the manifest lists."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from fffner.model.card import model_card
from fffner.storage.files import write_json
from fffner.storage.hashes import hash_file
from fffner.storage.manifest import FORMAT_VERSION, Manifest
from fffner.storage.model_files import CARD, MANIFEST


def write_description(folder: Path, manifest: Manifest) -> None:
    """Always in the newest format, whichever the model was read in."""
    manifest = manifest.model_copy(update={"format_version": FORMAT_VERSION})
    write_json(folder / MANIFEST, manifest.model_dump())
    (folder / CARD).write_text(model_card(manifest), "utf-8")


def file_hashes(folder: Path) -> dict[str, str]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): hash_file(file) for file in files}


def copy_files(source: Path, names: Iterable[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, folder / name)
