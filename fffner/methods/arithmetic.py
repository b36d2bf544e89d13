"""The arithmetic that scoring needs, in NumPy alone. SciPy would make fffner-runtime half as large again."""

import math

import numpy as np

from fffner.methods.spans import Floats

# `math.exp` raises an error not far above this.
_LARGEST_EXPONENT = 709


def affine(values: Floats, weights: Floats) -> Floats:
    """Apply [features + 1, ...] weights to [rows, features] values."""
    # einsum stays on this thread; a BLAS call would wake a second thread pool that then competes with torch's.
    return np.einsum("ij,j...->i...", values, weights[:-1]) + weights[-1]


def sigmoid(logits: Floats) -> Floats:
    """[values] probabilities in double precision. They equal SciPy's to the last bit; with `np.exp` they would not."""
    exponents = np.minimum(-logits, _LARGEST_EXPONENT).tolist()
    return 1 / (1 + np.fromiter(map(math.exp, exponents), np.float64, len(exponents)))


def softmax(logits: Floats) -> Floats:
    """[rows, classes] probabilities."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)
