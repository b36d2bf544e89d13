"""Describes a model folder: its README, and its manifest with the files' hashes."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from fffner.storage.files import write_json
from fffner.storage.hashes import hash_file
from fffner.storage.manifest import CARD, FORMAT_VERSION, MANIFEST, RULES, RULES_ALONE, Manifest

_USAGE = (
    "Run it with `fffner predict FOLDER INPUT`, or `fffner.load(FOLDER).predict(text)`. "
    "Measure it with `fffner evaluate FOLDER GOLD`."
)
_ANNOTATIONS = (
    "The folder holds the training text only if it has `annotations.parquet`, which prediction does not need. "
    "`fffner edit FOLDER --no-annotations` removes that file, and the manifest's salted hashes of the text."
)
_ANNOTATIONS_BEFORE_FORMAT_3 = (
    "Prediction does not need `annotations.parquet`, the training annotations that `fffner distill` reads. "
    "Delete it before you share a model whose training text is private."
)
_GRAPHS_ONLY = "It runs on a CPU without torch, so `fffner-runtime` is enough to predict. It holds no annotations."


def model_card(manifest: Manifest) -> str:
    return _hub_metadata(manifest) + _card_text(manifest)


def _hub_metadata(manifest: Manifest) -> str:
    """The YAML header by which the Hugging Face hub files a model. Each value is JSON, which YAML reads too."""
    fields: dict[str, object] = {
        "library_name": "fffner",
        "pipeline_tag": "token-classification",
        "tags": ["named-entity-recognition", *(["onnx"] if manifest.exported else [])],
    }
    # Only a backbone from the hub has a revision. The hub refuses a card that names a folder here.
    if manifest.backbone_revision:
        fields["base_model"] = manifest.backbone.partition("@")[0]
    return "".join(["---\n", *(f"{key}: {json.dumps(value)}\n" for key, value in fields.items()), "---\n\n"])


def _card_text(manifest: Manifest) -> str:
    training = manifest.training
    held_out, losses = training.held_out, training.losses
    measured = f"{held_out.f1:.1f} on {held_out.records} records" if held_out else "not measured"
    versions = ", ".join(f"{package} {number}" for package, number in manifest.versions.items())
    if manifest.method == RULES_ALONE:
        table = _table({**_label_facts(manifest), "F1 on held-out text": measured, "Versions": versions})
        return f"# A named-entity recogniser of rules, made with fffner\n\n{_USAGE}\n\n{table}\n"
    facts = {
        "Method": f"{manifest.method}, {manifest.settings.get('recipe')} recipe",
        "Backbone": manifest.backbone,
        "Backbone revision": manifest.backbone_revision or "not known",
        **_label_facts(manifest),
        "Training data": f"{training.records} records with {training.entities} entities",
        "Data fingerprint (SHA-256)": training.data_fingerprint,
        "Other inputs": " ".join(manifest.extra_inputs) or "none",
        "Training": f"{training.steps} steps with seed {training.seed} in {training.seconds:.0f} s",
        "Hardware": training.hardware,
        "Loss, first and last epoch": ", ".join(f"{loss:.4f}" for loss in losses[:1] + losses[-1:]) or "none",
        "F1 on training text (no measure of accuracy)": training.f1_on_training_text,
        "F1 on held-out text": measured,
        "ONNX export": manifest.exported or "none",
        "Versions": versions,
    }
    annotations = _ANNOTATIONS if manifest.format_version >= 3 else _ANNOTATIONS_BEFORE_FORMAT_3
    settings = "\n".join(f"    {line}" for line in json.dumps(manifest.settings, indent=2).splitlines())
    return (
        f"# A named-entity recogniser trained with fffner\n\n{_USAGE}\n\n"
        f"{_GRAPHS_ONLY if manifest.graphs_only else annotations}\n\n"
        f"{_table(facts)}\n\n## Settings\n\n{settings}\n"
    )


def is_card_edited(folder: Path, manifest: Manifest) -> bool:
    """Whether the folder has a README that fffner did not write.

    Earlier cards have no metadata for the hub, and those of fffner 0.1.0 name no revision either.
    """
    text = _card_text(manifest)
    written = model_card(manifest), text, re.sub(r"(?m)^\| Backbone revision \|.*\n", "", text)
    return os.path.lexists(folder / CARD) and _read_card(folder) not in written


def labels_missing_from_card(folder: Path, manifest: Manifest) -> list[str]:
    """The manifest's labels that the card does not list. A README without this model's table of facts says nothing."""
    card = _read_card(folder)
    row = re.search(r"(?m)^\| Trained for \|(.*)", card) or re.search(r"(?m)^\| Labels \|(.*)", card)
    if not row or manifest.training.data_fingerprint not in card:
        return []
    return [label for label in manifest.labels if not re.search(rf"(?<!\w){re.escape(_escape(label))}(?!\w)", row[1])]


def _label_facts(manifest: Manifest) -> dict[str, str]:
    """The types that the model finds, and a row for each kind of change that it has."""
    changed = [f"{old} is now {new or 'dropped'}" for old, new in manifest.former_names.items()]
    rules = [f"{count:,} for {label}" for label, count in manifest.rules.items()]
    facts = {
        "Labels": manifest.found_labels,
        "Trained for": manifest.labels if manifest.relabelled else [],
        "Renamed and dropped": changed,
        "Thresholds": [f"{label} {threshold:g}" for label, threshold in manifest.thresholds.items()],
        f"Rules, in `{RULES}`": rules,
    }
    return {name: ", ".join(values) for name, values in facts.items() if values}


def _table(facts: Mapping[str, object]) -> str:
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | {_escape(str(value))} |" for name, value in facts.items())])


def _read_card(folder: Path) -> str:
    try:
        return (folder / CARD).read_text("utf-8")
    except (OSError, UnicodeError):
        return ""


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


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
