"""Between fitted estimators, their outputs as arrays, and scorers that expect an estimator."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from swarmfs.kernels.cpu import Cpu
from swarmfs.scoring.metrics import Metric, Response
from swarmfs.scoring.target import Target
from swarmfs.scoring.truth import Truth


def class_indices(classes: np.ndarray, labels: Any) -> np.ndarray:
    indices = pd.Index(classes).get_indexer(np.asarray(labels).ravel())
    if (indices < 0).any():
        raise ValueError(
            f"the estimator predicted {np.asarray(labels)[indices < 0][0]!r}, which is no class of y"
        )
    return indices.astype(np.int32)


def respond(estimator: Any, X: Any, response: Response, classes: np.ndarray | None) -> np.ndarray:
    """An estimator's outputs as the kernels give theirs: values, class indices, or a column for each class."""
    if classes is None:
        return np.asarray(estimator.predict(X), np.float64).ravel()
    if response == "predictions":
        return class_indices(classes, estimator.predict(X))
    decides = response == "confidence" and hasattr(estimator, "decision_function")
    known = np.asarray(estimator.decision_function(X) if decides else estimator.predict_proba(X))
    outputs = np.zeros((len(known), len(classes)))
    outputs[:, class_indices(classes, estimator.classes_)] = (
        known if known.ndim == 2 else np.c_[-known, known]
    )
    return outputs


class Replay(BaseEstimator):
    """Hands predictions that are already made to a scorer. `outputs` are values or class probabilities."""

    def __init__(self, outputs: np.ndarray, classes: np.ndarray | None) -> None:
        self.outputs, self.classes = outputs, classes
        if classes is not None:
            self.classes_ = classes

    def predict(self, X: Any) -> np.ndarray:
        outputs = self.predict_proba(X)
        return outputs if self.classes is None else self.classes[outputs.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        if np.shape(X)[0] != len(self.outputs):
            raise ValueError("with a built-in model, a scorer can predict only the rows that it is given")
        return self.outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags


def pool(estimators: Sequence[Any], tables: Sequence[Any], classes: np.ndarray | None) -> Replay:
    """Several estimators' predictions, each for its own table, as if one had made them all."""
    parts = []
    for estimator, X in zip(estimators, tables, strict=True):
        if classes is None or hasattr(estimator, "predict_proba"):
            parts.append(respond(estimator, X, "probabilities", classes))
        else:
            parts.append(np.eye(len(classes))[respond(estimator, X, "predictions", classes)])
    return Replay(np.concatenate(parts), classes)


def call_scorer(metric: Metric, estimator: Any, X: Any, y: np.ndarray) -> float:
    assert metric.scorer is not None
    score = float(metric.scorer(estimator, X, y))
    if np.isnan(score):
        warnings.warn(
            f"scoring ({metric.name}) gave NaN on a fold, so that subset has no score.", stacklevel=2
        )
    return score


def score_fitted(metric: Metric, estimators: Sequence[Any], tables: Sequence[Any], target: Target) -> float:
    """The score of fitted estimators on their tables' rows, pooled; NaN if the metric is undefined there."""
    if metric.scorer is not None:
        y = target.labels(target.values)
        if len(estimators) == 1:
            return call_scorer(metric, estimators[0], tables[0], y)
        return call_scorer(metric, pool(estimators, tables, target.classes), np.empty((len(y), 0)), y)
    truth = Truth(Cpu(), target.values[None], np.zeros((1, len(target.values)), np.int32), target.n_classes)
    if not metric.defined_on(truth).all():
        return float("nan")
    outputs = [
        respond(e, X, metric.response, target.classes) for e, X in zip(estimators, tables, strict=True)
    ]
    return float(metric.bind(truth)(np.concatenate(outputs)[None, None])[0, 0])
