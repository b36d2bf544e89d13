"""Changes a model folder without loading its networks."""

import logging
from pathlib import Path

from fffner.errors import OutputError
from fffner.labellers.rules import load_rules, save_rules
from fffner.model.card import file_hashes, write_description
from fffner.model.changes import Changes
from fffner.model.destination import ModelDestination, refuse_inside, refuse_users_rules, replaceable_card
from fffner.model.files import copy_files, local_folder
from fffner.model.verification import read_manifest, verify_model
from fffner.storage.destinations import check_destination
from fffner.storage.files import atomic_folder, real_path, writing_to
from fffner.storage.locks import locked
from fffner.storage.manifest import ANNOTATIONS, MANIFEST, RULES, Manifest

logger = logging.getLogger(__name__)


def edit_in_place(path: Path, changes: Changes) -> Manifest:
    """The weights, the export and users' files stay as they are."""
    with writing_to(path):
        check_destination(path)
    old = read_manifest(path)

    def check_again(new: Path) -> set[str]:
        if not (path / MANIFEST).is_file() or read_manifest(path) != old:
            raise OutputError(f"{path} was changed while it was being edited, and is left alone. Edit it again.")
        refuse_users_rules(path, old, new)
        replaced = {MANIFEST, *({RULES} & old.files.keys()), *([] if changes.annotations else [ANNOTATIONS])}
        return replaced | replaceable_card(path, old, new)

    with atomic_folder(path, check_again) as folder, locked(path, shared=True):
        return _write_changed(path, changes, folder)


def edit_copy(path: Path, changes: Changes, output: Path, *, overwrite: bool = False) -> Manifest:
    """Write the changed model to `output`, with its export and without users' files."""
    path = local_folder(path)
    source = real_path(path)
    refuse_inside(output, source)
    read_manifest(path)
    with atomic_folder(output, ModelDestination(output, overwrite).check_again) as folder, locked(source, shared=True):
        manifest = _write_changed(source, changes, folder)
        has_annotations = changes.annotations and (source / ANNOTATIONS).exists()
        copy_files(source, [*(manifest.files.keys() - {RULES}), *([ANNOTATIONS] if has_annotations else [])], folder)
        return manifest


def _write_changed(path: Path, changes: Changes, folder: Path) -> Manifest:
    """Write the new manifest, card and rules into the empty `folder`."""
    keeps_rules = changes.rules is None
    old = verify_model(path, rules=keeps_rules)
    manifest, rules = changes.apply_to(old, load_rules(path, old) if keeps_rules else ())
    if old.rules and not keeps_rules:
        logger.info("The rules given replace the model's %s.", f"{sum(old.rules.values()):,}")
    save_rules(rules, folder / RULES)
    manifest.files = {name: digest for name, digest in old.files.items() if name != RULES} | file_hashes(folder)
    write_description(folder, manifest)
    return manifest
