"""The probe's linear models. In every array of weights, the last row is the bias."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize
from scipy.special import expit, log_softmax

from fffner.methods.probe.scoring import predecessors, span_means
from fffner.methods.spans import Floats, Spans
from fffner.text.sentences import Sentence
from fffner.text.words import CASE_FEATURES

# Rows converted to float32 at a time, so that a large training set is held in half precision alone.
_ROWS_AT_ONCE = 4096
_BIAS_PENALTY = 0.1

# The ridge penalty, for each of a word's features.
_PENALTY = 0.1
# The word before a span counts this much beside the span's own.
_BEFORE_SCALE = 0.5
_PRIOR_TEMPERATURE = 8
# The temperature is fitted on at most this many entities.
_MOST_CHECKED = 8000
# The logit of a type that the training data lacks.
_NEVER = -1e4


def fit_ridge(
    groups: Sequence[Floats],
    targets: Floats,
    scale: Floats,
    penalty: float,
    checked: int,
    weights: Floats | None = None,
) -> tuple[Floats, list[Floats]]:
    """Ridge regression's weights, and for each of the first `checked` groups, its outputs when fitted without it.

    Each group is [rows, features], and `targets` is [all rows, outputs]. The penalty applies to the features times
    `scale`, and `weights` weighs the rows. Leaving a group out needs no refit, as it has a closed form.
    """
    bounds = np.cumsum([0, *map(len, groups)])
    weights = np.ones(len(targets)) if weights is None else weights
    by_group = np.split(weights.astype(np.float32), bounds[1:-1])
    mean = (sum(w @ group for w, group in zip(by_group, groups, strict=True)) / weights.sum()).astype(np.float32)
    target_mean, roots = np.average(targets, 0, weights), np.sqrt(weights)[:, None].astype(np.float32)
    centred = ((targets - target_mean) * roots).astype(np.float32)

    def rows(first: int, after: int) -> Floats:
        return (np.concatenate(groups[first:after]) - mean) * scale * roots[bounds[first] : bounds[after]]

    parts = [slice(bounds[index], bounds[index + 1]) for index in range(checked)]
    if len(targets) <= len(mean):  # the smaller of the two equivalent systems is solved
        features = rows(0, len(groups))
        inverse = linalg.inv(_plus_diagonal(features @ features.T, penalty))
        duals = inverse @ centred
        fitted = features.T @ duals
        errors = [np.linalg.solve(inverse[part, part], duals[part]) for part in parts]
    else:
        products, sums = np.zeros((len(mean),) * 2, np.float32), np.zeros((len(mean), targets.shape[1]), np.float32)
        cuts = np.unique([*np.searchsorted(bounds, range(0, len(targets), _ROWS_AT_ONCE)), len(groups)])
        for first, after in pairwise(cuts):
            features = rows(first, after)
            products += features.T @ features
            sums += features.T @ centred[bounds[first] : bounds[after]]
        factor = linalg.cholesky(_plus_diagonal(products, penalty), lower=True)
        fitted, features = linalg.cho_solve((factor, True), sums), rows(0, max(1, checked))
        whitened = linalg.solve_triangular(factor, features.T, lower=True).T
        residuals = centred[: len(features)] - features @ fitted
        errors = [np.linalg.solve(_plus_diagonal(-whitened[p] @ whitened[p].T, 1), residuals[p]) for p in parts]
    fitted = fitted * scale[:, None]
    left_out: list[Floats] = [targets[part] - error / roots[part] for part, error in zip(parts, errors, strict=True)]
    return np.vstack([fitted, target_mean - mean @ fitted]), left_out


def fit_logistic(features: Floats, targets: Floats, penalty: float, prior: Floats) -> Floats:
    """Logistic regression's [features + 1] weights. The penalty draws them towards `prior`, not towards zero."""
    features = np.column_stack([features, np.ones(len(features))])
    penalties = np.append(np.full(len(prior) - 1, penalty), _BIAS_PENALTY)

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, pull = features @ weights, penalties * (weights - prior)
        value = np.logaddexp(0, logits).sum() - targets @ logits + pull @ (weights - prior) / 2
        return value, features.T @ (expit(logits) - targets) + pull

    def hessian(weights: Floats) -> Floats:
        probabilities = expit(features @ weights)
        return (features.T * (probabilities * (1 - probabilities))) @ features + np.diag(penalties)

    return optimize.minimize(loss, prior, method="trust-exact", jac=True, hess=hessian, options={"gtol": 1e-3}).x


def count_within(groups: Sequence[Floats], most_rows: int) -> int:
    """How many of the first groups it takes to reach that many rows."""
    return min(len(groups), 1 + int(np.searchsorted(np.cumsum(list(map(len, groups))), most_rows)))


def _plus_diagonal(matrix: Floats, value: float) -> Floats:
    matrix[np.diag_indices_from(matrix)] += value
    return matrix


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
