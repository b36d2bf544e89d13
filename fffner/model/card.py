"""The README of a model folder."""

import json
import os
import re
from pathlib import Path

from fffner.storage.manifest import Manifest
from fffner.storage.model_files import CARD


def model_card(manifest: Manifest) -> str:
    training = manifest.training
    held_out, losses = training.held_out, training.losses
    facts = {
        "Method": f"{manifest.method}, {manifest.settings.get('recipe')} recipe",
        "Backbone": manifest.backbone,
        "Backbone revision": manifest.backbone_revision or "not known",
        "Labels": ", ".join(manifest.labels),
        "Training data": f"{training.records} records with {training.entities} entities",
        "Data fingerprint (SHA-256)": training.data_fingerprint,
        "Other inputs": " ".join(manifest.extra_inputs) or "none",
        "Training": f"{training.steps} steps with seed {training.seed} in {training.seconds:.0f} s",
        "Hardware": training.hardware,
        "Loss, first and last epoch": ", ".join(f"{loss:.4f}" for loss in losses[:1] + losses[-1:]) or "none",
        "F1 on training text (no measure of accuracy)": training.f1_on_training_text,
        "F1 on held-out text": f"{held_out.f1:.1f} on {held_out.records} records" if held_out else "not measured",
        "ONNX export": manifest.exported or "none",
        "Versions": ", ".join(f"{package} {number}" for package, number in manifest.versions.items()),
    }
    rows = "\n".join(f"| {name} | {_escape(str(value))} |" for name, value in facts.items())
    settings = "\n".join(f"    {line}" for line in json.dumps(manifest.settings, indent=2).splitlines())
    return (
        "# A named-entity recogniser trained with fffner\n\n"
        "Run it with `fffner predict FOLDER INPUT`, or `fffner.load(FOLDER).predict(text)`. "
        "Measure it with `fffner evaluate FOLDER GOLD`.\n\n"
        "Prediction does not need `annotations.parquet`, the training annotations that `fffner distill` reads. "
        "Delete it before you share a model whose training text is private.\n\n"
        f"| | |\n|---|---|\n{rows}\n\n## Settings\n\n{settings}\n"
    )


def is_card_edited(folder: Path, manifest: Manifest) -> bool:
    """Whether the folder has a README that fffner did not write. The cards of fffner 0.1.0 name no revision."""
    card = model_card(manifest)
    written = card, re.sub(r"(?m)^\| Backbone revision \|.*\n", "", card)
    return os.path.lexists(folder / CARD) and _read_card(folder) not in written


def labels_missing_from_card(folder: Path, manifest: Manifest) -> list[str]:
    """The manifest's labels that the card does not list. A README without this model's table of facts says nothing."""
    card = _read_card(folder)
    row = re.search(r"(?m)^\| Labels \|(.*)", card)
    if not row or manifest.training.data_fingerprint not in card:
        return []
    return [label for label in manifest.labels if not re.search(rf"(?<!\w){re.escape(_escape(label))}(?!\w)", row[1])]


def _read_card(folder: Path) -> str:
    try:
        return (folder / CARD).read_text("utf-8")
    except (OSError, UnicodeError):
        return ""


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
