"""Smooth losses. They tell subsets apart on far fewer rows than a count of wrong labels does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Array
from swarmfs.kernels.metrics.brier import sum_brier
from swarmfs.models.base import Model
from swarmfs.scoring.criterion import Criterion
from swarmfs.scoring.formulas import neg_mean_squared_error
from swarmfs.scoring.metrics import Metric, choose_metric
from swarmfs.scoring.truth import Truth

_NS_A_PROBABILITY = 2.0
MANY_CLASSES = 50  # with more, a probability for every class costs more than the model does


def inverse(totals: np.ndarray) -> np.ndarray:
    """1 / totals, and 0 for a class that has no rows."""
    return (totals > 0) / np.where(totals > 0, totals, 1)


def query_weights(truth: Truth) -> np.ndarray:
    """[swarms, queries], with 0 for padding."""
    return (truth.host_folds >= 0) * (1.0 if truth.host_weights is None else truth.host_weights)


def bind_brier(truth: Truth, weights: np.ndarray, factors: np.ndarray) -> Callable[[Array], Array]:
    """From probabilities to their weighted mean Brier score, [swarms, particles]. See `sum_brier`."""
    device, xp, (_, n_queries) = truth.device, truth.xp, weights.shape
    shares = weights * inverse(weights.sum(axis=1, keepdims=True))
    tables = truth.targets, *device.put_all(shares, factors)

    def measure(probabilities: Array) -> Array:
        means = xp.empty(probabilities.shape[:2])
        sum_brier(
            device, means.size, _NS_A_PROBABILITY * n_queries * truth.n_classes,
            means, xp.ascontiguousarray(probabilities, np.float64), *tables,
            means.shape[1], n_queries, truth.n_classes,
        )  # fmt: skip
        return means

    return measure


@dataclass(frozen=True)
class BalancedBrier(Metric):
    """The Brier score of pooled predictions, in which each class counts alike.

    With `evens_odds`, probabilities are divided by the class shares first, as if the model had been trained
    on classes of equal size.
    """

    evens_odds: bool = True

    def bind(self, truth: Truth, strict: bool = True) -> Callable[[Array], Array]:
        weights, n_swarms = query_weights(truth), len(truth.host_folds)
        cells = truth.host_targets + truth.n_classes * np.arange(n_swarms)[:, None]
        totals = np.bincount(cells.ravel(), weights.ravel(), n_swarms * truth.n_classes)
        factors = inverse(totals) if self.evens_odds else np.ones(len(totals))
        brier = bind_brier(truth, weights * inverse(totals)[cells], factors.reshape(n_swarms, -1))
        return lambda probabilities: -brier(probabilities) / 2


def smooth_criterion(model: Model, training_set: TrainingSet) -> Criterion:
    """The model under the smoothest loss that its outputs allow."""
    target = training_set.target
    if not target.n_classes or getattr(model, "sums_squared_errors", False):
        return Criterion(model, Metric("neg_mean_squared_error", formula=neg_mean_squared_error))
    if "probabilities" not in model.responses or target.n_classes > MANY_CLASSES:
        return Criterion(model, choose_metric("balanced_accuracy", target))
    is_even = training_set.resampler is not None or _weighs_classes(model)
    return Criterion(model, BalancedBrier("neg_balanced_brier", "probabilities", evens_odds=not is_even))


def _weighs_classes(model: Model) -> bool:
    return getattr(getattr(model, "source", model), "class_weight", None) == "balanced"
