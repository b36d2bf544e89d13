"""The probe's type model: a ridge regression on the mean of a span's words, and on the word before it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from scipy.special import log_softmax

from fffner.methods.probe.linear import count_within, fit_ridge
from fffner.methods.probe.scoring import predecessors, span_means
from fffner.methods.spans import Floats, Spans
from fffner.text.case import CASE_FEATURES
from fffner.text.sentences import Sentence

# The ridge penalty, for each of a word's features.
_PENALTY = 0.1
# The word before a span counts this much beside the span's own.
_BEFORE_SCALE = 0.5
_PRIOR_TEMPERATURE = 8
# The temperature is fitted on at most this many entities.
_MOST_CHECKED = 8000
# The logit of a type that the training data lacks.
_NEVER = -1e4


class TypeModel(NamedTuple):
    """The weights, and what they were fitted on."""

    weights: Floats  # [2 * features + 1, types]
    rows: Floats  # [entities, 2 * features]
    types: NDArray[np.intp]  # [entities]
    scale: Floats  # [2 * features]
    penalty: float
    # What turns the regression's outputs into logits. `weights` includes it.
    temperature: float


def fit_types(
    sentences: Sequence[Sentence],
    features: Sequence[Floats],
    groups: Sequence[Sequence[int]],
    labels: Sequence[str],
    scale: Floats,
) -> TypeModel:
    """Letter case says nothing of the type, so it is left out."""

    def rows_of(index: int) -> Floats:
        return type_features(features[index], np.array([entity[:2] for entity in sentences[index].entities]))

    annotated = [found for group in groups if (found := [index for index in group if sentences[index].entities])]
    rows = [np.vstack(list(map(rows_of, group))) for group in annotated]
    types = np.array([labels.index(e.label) for group in annotated for i in group for e in sentences[i].entities])
    scale = np.append(scale[:-CASE_FEATURES], np.zeros(CASE_FEATURES, np.float32))
    penalty, scale = _PENALTY * len(scale), np.append(scale, _BEFORE_SCALE * scale)
    targets = np.eye(len(labels))[types]
    weights, left_out = fit_ridge(rows, targets, scale, penalty, count_within(rows, _MOST_CHECKED), balance(types))
    outputs = np.concatenate(left_out)

    def loss(temperature: float) -> float:
        likelihood = log_softmax(temperature * outputs, 1)[np.arange(len(outputs)), types[: len(outputs)]].sum()
        return 2 * np.log(temperature / _PRIOR_TEMPERATURE) ** 2 - likelihood

    temperature = optimize.minimize_scalar(loss, bounds=(2, 40)).x
    weights *= temperature
    weights[-1, np.bincount(types, minlength=len(labels)) == 0] = _NEVER
    return TypeModel(weights, np.concatenate(rows), types, scale, penalty, temperature)


def balance(groups: NDArray[np.intp]) -> Floats:
    """[members]: weights with a mean of 1. A rare group's members weigh more, by the root of its rarity."""
    weights = np.bincount(groups)[groups] ** -0.5
    return weights / weights.mean()


def type_features(features: Floats, spans: Spans) -> Floats:
    """[spans, 2 * features]: the mean of each one's words, and the word before it."""
    features = features.astype(np.float32)
    return np.hstack([span_means(features, spans), predecessors(features)[spans[:, 0]]], dtype=np.float32)
