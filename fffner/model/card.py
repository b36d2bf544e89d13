"""The README of a model folder."""

import json
import re

from fffner.storage.manifest import Manifest


def model_card(manifest: Manifest) -> str:
    training = manifest.training
    held_out, losses = training.held_out, training.losses
    facts = {
        "Method": f"{manifest.method}, {manifest.settings['recipe']} recipe",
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


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
