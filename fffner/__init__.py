"""Few-shot named-entity recognition. The names in `__all__` are the public API; every submodule is internal."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fffner.errors import ConfigError, FffnerError, InputError, ModelError, OutputError, TrainingError
from fffner.installation import full_package_reported
from fffner.records import Entity, Record

if TYPE_CHECKING:
    from fffner.annotation.assessing import assess
    from fffner.annotation.checking import check
    from fffner.annotation.suggesting import suggest
    from fffner.formats.public import read
    from fffner.model.model import Model, load
    from fffner.training.train import train

# Each library reads its variable once, as it loads. OpenMP threads that spin while they wait slow a busy machine down.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# For a backbone with only .bin weights, transformers would ask the hub to convert them and open a pull request.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

__version__ = "0.2.0"

__all__ = [
    "ConfigError",
    "Entity",
    "FffnerError",
    "InputError",
    "Model",
    "ModelError",
    "OutputError",
    "Record",
    "TrainingError",
    "assess",
    "check",
    "load",
    "read",
    "suggest",
    "train",
]
_MODULES = {
    "Model": "model.model",
    "assess": "annotation.assessing",
    "check": "annotation.checking",
    "load": "model.model",
    "read": "formats.public",
    "suggest": "annotation.suggesting",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    """Import torch only when a name that needs it is first used."""
    if name in _MODULES:
        with full_package_reported():
            return getattr(import_module(f"fffner.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'fffner' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
