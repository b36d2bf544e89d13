"""Fetches a model from the Hugging Face hub into the hub client's cache."""

import glob
import re
from pathlib import Path

from fffner.errors import ModelError
from fffner.model.verification import read_manifest
from fffner.storage.addresses import SCHEME, hub_address
from fffner.storage.model_files import ANNOTATIONS, CARD, MANIFEST

_ADDRESS = re.compile(SCHEME + r"(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>.+))?")
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN."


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
