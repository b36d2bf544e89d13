"""Improves the type model with the entities that the probe finds in unlabelled text.

Each round pools a name's type over all its mentions, takes the surest mentions of each type as further examples, and
fits again. So what one context gives away about a name teaches the model the name's other contexts.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from threadpoolctl import threadpool_limits

from fffner.methods.arithmetic import softmax
from fffner.methods.probe.linear import fit_ridge
from fffner.methods.probe.scoring import Weights, candidates
from fffner.methods.probe.type_model import TypeModel, balance, type_features
from fffner.methods.spans import Floats
from fffner.text.sentences import Sentence

logger = logging.getLogger(__name__)

# A span counts as a mention from this probability.
_LIKELY = 0.5
# With fewer mentions there is nothing to pool. The most bounds time and memory.
_FEWEST_MENTIONS, _MOST_MENTIONS = 50, 2500
# The rounds fit on this many principal components of the mentions, which keeps them from learning noise by heart.
_COMPONENTS = 128
# The share of each type's mentions that each round takes.
_SHARES = (0.3, 0.425, 0.55, 0.675, 0.8)
# All mentions taken weigh this many times as much as the annotated entities together.
_MENTIONS_WEIGHT = 2
# The result's share in the final weights. Above this many annotated entities, it shrinks in proportion.
_MIX, _FEW_ENTITIES = 0.5, 200
# The share of mentions that have their name's usual type: at the first the result is not used, and at the second fully.
_AGREEMENT = (0.7, 0.9)


def self_trained(model: TypeModel, weights: Weights, unlabelled: Iterable[tuple[Sentence, Floats]]) -> Floats:
    """New weights for the type model. Each unlabelled sentence comes with its `word_features`."""
    mentions = list(islice(_mentions(weights, unlabelled), _MOST_MENTIONS))
    if len(mentions) < _FEWEST_MENTIONS:
        logger.warning("The unlabelled text has no effect: it seems to hold only %d entities.", len(mentions))
        return model.weights
    with threadpool_limits(1):  # the same result on every machine
        return _refitted(model, mentions)


def _refitted(model: TypeModel, mentions: Sequence[tuple[str, Floats]]) -> Floats:
    names = np.unique([name for name, _ in mentions], return_inverse=True)[1]
    rows = np.stack([row for _, row in mentions])
    logits = rows @ model.weights[:-1] + model.weights[-1]
    mix = _MIX * min(1, _FEW_ENTITIES / len(model.types)) * _trust_in_names(softmax(logits), names)
    basis = _principal_components(rows * model.scale) * model.scale[:, None]
    annotated, found = model.rows @ basis, rows @ basis
    by_name, unscaled = balance(names), np.ones(basis.shape[1], np.float32)
    for share in _SHARES:
        chosen, types = _surest(softmax(logits), names, share)
        weight = balance(types) * by_name[chosen]
        weight = np.append(balance(model.types), weight * _MENTIONS_WEIGHT * len(annotated) / weight.sum())
        targets = np.eye(logits.shape[1])[np.append(model.types, types)]
        fitted, _ = fit_ridge([annotated, found[chosen]], targets, unscaled, model.penalty, 0, weight)
        fitted *= model.temperature
        logits = found @ fitted[:-1] + fitted[-1]
    return (1 - mix) * model.weights + mix * np.vstack([basis @ fitted[:-1], fitted[-1]])


def _mentions(weights: Weights, unlabelled: Iterable[tuple[Sentence, Floats]]) -> Iterator[tuple[str, Floats]]:
    """The name and the `type_features` of each likely entity that overlaps no likelier one."""
    for sentence, features in unlabelled:
        spans, logits, _ = candidates(sentence.words, features, weights, _LIKELY)
        taken, rows = np.zeros(len(sentence.words), dtype=bool), type_features(features, spans)
        for index in np.argsort(-logits, kind="stable"):
            words = slice(*spans[index])
            if not taken[words].any():
                taken[words] = True
                yield " ".join(sentence.words[words]).casefold(), rows[index]


def _principal_components(rows: Floats) -> Floats:
    """[features, components], from the products of the rows, which are fewer than the features."""
    centred = rows - rows.mean(0)
    variances, mixes = linalg.eigh(
        centred @ centred.T, subset_by_index=[max(0, len(rows) - _COMPONENTS), len(rows) - 1]
    )
    real = variances > 1e-5 * variances[-1]
    return centred.T @ (mixes[:, real] / np.sqrt(variances[real]))


def _trust_in_names(probabilities: Floats, names: NDArray[np.intp]) -> float:
    """From 0 to 1. Where a type is a role, as a flight's origin and destination are, a name says little about it."""
    repeated = np.bincount(names)[names] > 2
    agrees = probabilities.argmax(1) == _pooled(probabilities, names).argmax(1)
    return float(np.interp(agrees[repeated].mean(), _AGREEMENT, (0, 1))) if repeated.any() else 1


def _pooled(probabilities: Floats, names: NDArray[np.intp]) -> Floats:
    """[mentions, types]: the mean over all mentions of each one's name."""
    totals = np.zeros((names.max() + 1, probabilities.shape[1]))
    np.add.at(totals, names, probabilities)
    return (totals / np.bincount(names)[:, None])[names]


def _surest(probabilities: Floats, names: NDArray[np.intp], share: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """That share of each type's mentions, and their types. A mention and its name have an equal say."""
    votes = probabilities + _pooled(probabilities, names)
    types, order = votes.argmax(1), np.argsort(-votes.max(1), kind="stable")
    by_type = (order[types[order] == kind] for kind in np.unique(types))
    chosen = np.concatenate([members[: int(np.ceil(share * len(members)))] for members in by_type])
    return chosen, types[chosen]
