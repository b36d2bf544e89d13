"""Letter case as numbers, for the layers that sit on an uncased backbone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CASE_FEATURES = 5


def case_features(words: Sequence[str]) -> NDArray[np.float32]:
    """[words, CASE_FEATURES]: a word starts with a capital, a small letter, no letter; a capital comes before, after.

    Case says nothing of the first word's capital, nor in a sentence that is all in one case. Those features are zero.
    """
    text = "".join(words)
    mixed = not (text.islower() or text.isupper())
    capital = np.array([False, False, *(mixed and word[:1].isupper() for word in words[1:]), False])
    small = [mixed and word[:1].islower() for word in words]
    no_letter = [not word[:1].isalpha() for word in words]
    return np.stack([capital[1:-1], small, no_letter, capital[:-2], capital[2:]], 1).astype(np.float32)
