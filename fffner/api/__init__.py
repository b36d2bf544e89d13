"""The public Python names: `fffner.train`, `fffner.load` and `fffner.Model`."""

from fffner.api.model import Model, load
from fffner.api.training import train

__all__ = ["Model", "load", "train"]
