"""A trained method with what is known about it. `Recogniser(*trained)` makes it a model that predicts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers

from fffner import __version__
from fffner.backbones.loading import revision_of
from fffner.methods.base import Method
from fffner.records import Record
from fffner.storage.manifest import Manifest, Training


class Trained(NamedTuple):
    """`annotations` are the gold records that it learned from, which a student learns from too."""

    method: Method[Any]
    manifest: Manifest
    annotations: Sequence[Record]


def describe(method: Method[Any], training: Training) -> Manifest:
    context = method.context
    return Manifest(
        method=context.method,
        backbone=context.backbone,
        backbone_revision=revision_of(method.networks()["backbone"]),
        labels=context.labels,
        label_names=dict(context.label_names),
        settings=context.settings.model_dump(mode="json"),
        extra_inputs=method.extra_inputs(),
        splitting=method.splitting.model_dump(mode="json"),
        training=training,
        versions={"fffner": __version__, "torch": str(torch.__version__), "transformers": transformers.__version__},
    )
