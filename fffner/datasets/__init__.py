"""Data sets: the benchmark's ten and the user's own, with their splits and folds."""

from fffner.datasets.catalogue import BENCHMARKS
from fffner.datasets.names import readable_name

__all__ = ["BENCHMARKS", "readable_name"]
