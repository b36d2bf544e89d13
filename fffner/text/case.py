"""Letter case as numbers, for the layers that sit on an uncased backbone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CASE_FEATURES = 5


def case_features(words: Sequence[str]) -> NDArray[np.float32]:
    """Features of shape [words, CASE_FEATURES], each 0 or 1.

    They say whether the word starts with a capital, with a small letter or with no letter, and whether the previous
    and the next word start with a capital. The first word's capital does not count, and no letter's case counts in a
    sentence that is all in one case.
    """
    text = "".join(words)
    mixed = not (text.islower() or text.isupper())
    capital = np.array([False, False, *(mixed and word[:1].isupper() for word in words[1:]), False])
    small = [mixed and word[:1].islower() for word in words]
    no_letter = [not word[:1].isalpha() for word in words]
    return np.stack([capital[1:-1], small, no_letter, capital[:-2], capital[2:]], 1).astype(np.float32)
