"""A trained method with what is known about it. `to_model` makes it a model that may be shared."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers

from fffner import __version__
from fffner.encoders.loading import revision_of
from fffner.methods.base import Method
from fffner.model.annotations import anonymous
from fffner.model.model import Model
from fffner.model.overlap import hash_training
from fffner.records import Record
from fffner.storage.manifest import Manifest, Training


class Trained(NamedTuple):
    """`annotations` are the gold records that it learned from, which a student learns from too."""

    method: Method[Any]
    manifest: Manifest
    annotations: Sequence[Record]

    def to_model(self, *, keep_annotations: bool = False) -> Model:
        """The model, with hashes of its annotations. It holds their text only with `keep_annotations`."""
        hashes = list(self.manifest.hashes)
        if self.annotations and (own := hash_training(self.annotations, self.method.splitting)) not in hashes:
            hashes.append(own)
        annotations = list(map(anonymous, self.annotations)) if keep_annotations else ()
        return Model(self.method, self.manifest.model_copy(update={"hashes": hashes}), annotations)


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
    ).without_local_paths()
