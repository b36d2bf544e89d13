"""A trained method with what is known about it: all that a model folder stores."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from fffner.methods.base import Method
from fffner.records import Record

FORMAT_VERSION = 1


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str
    backbone: str
    labels: list[str]
    label_names: dict[str, str]
    settings: dict[str, Any]
    extra_inputs: list[str]
    training: dict[str, Any]
    versions: dict[str, str]
    # The precision of the folder's ONNX graphs, if it has any.
    exported: Literal["int8", "float32"] | None = None
    # SHA-256 of each file that prediction reads.
    files: dict[str, str] = {}


class Trained(NamedTuple):
    """`annotations` are the gold records that it learned from, which a student learns from too."""

    method: Method[Any]
    manifest: Manifest
    annotations: Sequence[Record]


def describe(method: Method[Any], training: dict[str, Any]) -> Manifest:
    setup = method.setup
    return Manifest(
        method=setup.method,
        backbone=setup.backbone,
        labels=setup.labels,
        label_names=dict(setup.label_names),
        settings=setup.settings.model_dump(mode="json"),
        extra_inputs=method.extra_inputs(),
        training=training,
        versions={package: version(package) for package in ("fffner", "torch", "transformers")},
    )
