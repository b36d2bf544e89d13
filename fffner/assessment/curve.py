"""Extends a learning curve. The error, 100 - F1, is taken to fall as a power of the number of records."""

from collections.abc import Sequence

import numpy as np

# The exponent that is expected before any curve is seen, and the range that a fitted one is kept in.
TYPICAL_EXPONENT = 0.25
_EXPONENTS = (0.0, 0.6)
# With this many entities, a curve's own slope and the expected one count equally.
_ENTITIES_FOR_HALF_TRUST = 200
# Real curves flatten faster than a power law, since some errors never go.
_FLATTENING = 0.8


def exponent(records: Sequence[float], f1: Sequence[float], entities: int, expected: float) -> float:
    """The curve's slope on logarithmic axes, drawn towards `expected` where few entities make it noisy."""
    if min(records) <= 0 or len(set(records)) < 2:
        return expected
    slope = -np.polyfit(np.log(records), np.log(np.maximum(100 - np.array(f1), 1)), 1)[0]
    trust = entities / (entities + _ENTITIES_FOR_HALF_TRUST)
    return float(np.clip(trust * slope + (1 - trust) * expected, *_EXPONENTS))


def extended(f1: float, exponent: float, growth: float) -> float:
    """The F1 to expect from `growth` times as many records."""
    return float(100 - (100 - f1) * growth ** (-_FLATTENING * exponent))
