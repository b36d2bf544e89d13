"""95% intervals for a cross-validated F1. A bootstrap is too narrow here: it collapses on few or uniform documents."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

# The folds' models share most of their data, so their errors are related, and the variance is larger than it looks.
_SHARED_DATA = 1.3


def f1_interval(counts: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """`counts` holds, for each document, its correct entities and its gold plus predicted ones.

    F1 is 2J / (1 + J), where J is the correct share of all distinct entities. J gets Wilson's interval, with the number
    of entities divided by the design effect of their clustering in documents.
    """
    present = np.array([(correct, total - correct) for correct, total in counts if total]).reshape(-1, 2)
    if len(present) < 2:
        return 0.0, 100.0
    correct, distinct = present.T
    entities, share = distinct.sum(), correct.sum() / distinct.sum()
    clustered = np.square(correct - share * distinct).sum() * len(present) / (len(present) - 1)
    effect = max(1, clustered / (entities * share * (1 - share))) if 0 < share < 1 else entities / len(present)
    size = entities / (effect * _SHARED_DATA)
    spread = stats.t.ppf(0.975, len(present) - 1) ** 2 / size
    reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = np.clip((share + spread / 2 + np.array([-reach, reach])) / (1 + spread), 0, 1)
    return float(200 * low / (1 + low)), float(200 * high / (1 + high))
