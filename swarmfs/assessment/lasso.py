"""The lasso, as the rival that a report shows beside the selection."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LassoLarsCV, LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from swarmfs.data.features import as_dense
from swarmfs.data.folds import Split
from swarmfs.data.target import Target
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.blas import one_thread
from swarmfs.models.fitted import PreparedEstimator
from swarmfs.models.workers import Workers
from swarmfs.seeds import derive

MOST_CLASSES = 30  # each class is a fit of its own
# To stay quick, it takes a sample of a tall table's rows, and a wide one's most correlated columns.
_MOST_ROWS, _FEWEST_OF_A_CLASS, _MOST_COLUMNS = 4000, 100, 2000
_STRENGTHS = (2, 4, 8, 20, 60, 300, 1500)  # C times the rows, from a column or two up to hundreds
_COLLINEAR = 0.7  # if one direction holds this share of the variance, coordinate descent crawls


def fit_lasso(
    training_set: TrainingSet, balances_classes: bool, n_processes: int = 1
) -> tuple[Any, np.ndarray]:
    """The fitted estimator, and the table's columns that it reads. Its penalty is cross-validated."""
    target, preparation = training_set.target, training_set.preparation
    places = np.arange(len(training_set.rows))  # the training rows are in shuffled order already
    if len(places) > _MOST_ROWS:
        strata = target.strata[training_set.order]
        quotas = np.maximum(np.bincount(strata) * _MOST_ROWS // len(places), _FEWEST_OF_A_CLASS)
        places = np.sort(np.concatenate([places[strata == c][:quota] for c, quota in enumerate(quotas)]))
    rows, values = training_set.order[places], training_set.values[:, places]
    columns = np.unique(preparation.owners[_most_correlated(values, target.at(rows))])
    X = as_dense(values[preparation.expand(columns)]).T.astype(np.float64)
    place_of = dict(zip(rows.tolist(), range(len(rows)), strict=True))
    splits = [
        (np.array([place_of[row] for row in train]), np.array([place_of[row] for row in test]))
        for train, test in training_set.splitter.inner_folds(rows, derive(training_set.seed, 31), False)
        if target.varies(train)
    ] or [(np.arange(len(rows)),) * 2]
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", UserWarning)
        own = target.at(rows)
        fitted = (
            _for_classes(X, own, splits, balances_classes, n_processes)
            if target.n_classes
            else _for_values(X, own, splits)
        )
    return PreparedEstimator(preparation.only(columns), fitted, target.classes, False), columns


def _most_correlated(values: Any, target: Target) -> np.ndarray:
    if values.shape[0] <= _MOST_COLUMNS:
        return np.arange(values.shape[0])
    y = (
        (target.values[:, None] == np.arange(target.n_classes)) * 1.0
        if target.n_classes
        else target.values[:, None]
    )
    y = ((y - y.mean(axis=0)) / np.maximum(y.std(axis=0), 1e-300)).astype(np.float32)
    return np.argsort(-np.abs(values @ y).max(axis=1), kind="stable")[:_MOST_COLUMNS]


def _for_values(X: np.ndarray, target: Target, splits: list[Split]) -> Any:
    leading = X @ (X.T @ X[:, 0] + X.T @ X.sum(axis=1))  # one power step finds a direction this dominant
    leading /= max(float(np.linalg.norm(leading)), 1e-300)
    if target.weights is None and np.square(leading @ X).sum() > _COLLINEAR * np.square(X).sum():
        return LassoLarsCV(cv=splits).fit(X, target.values)
    return LassoCV(cv=splits, alphas=25, max_iter=500, tol=1e-3).fit(
        X, target.values, sample_weight=target.weights
    )


def _for_classes(
    X: np.ndarray, target: Target, splits: list[Split], balances_classes: bool, n_processes: int
) -> Any:
    """liblinear's random numbers are global, so threads would change its results. Processes do not."""
    data, y = (X, target, balances_classes), target.values[np.concatenate([test for _, test in splits])]
    # The slowest fits come first, so that it shows early whether more processes are worth starting.
    tasks = [(strength, *split) for strength in _STRENGTHS[::-1] for split in splits]
    by_strength = np.concatenate(Workers(data, n_processes).map(_predict_fold, tasks)).reshape(-1, len(y))
    score = balanced_accuracy_score if balances_classes else accuracy_score
    best = np.argmax([score(y, predicted) for predicted in by_strength[::-1]])
    return _fit_rows(data, _STRENGTHS[best], np.arange(len(X)))


def _fit_rows(data: tuple[np.ndarray, Target, bool], strength: float, rows: np.ndarray) -> Any:
    X, target, balances_classes = data
    return _OneAgainstRest(strength / len(rows), balances_classes).fit(X[rows], target.at(rows))


def _predict_fold(data: Any, strength: float, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return _fit_rows(data, strength, train).predict(data[0][test])


class _OneAgainstRest:
    """liblinear is the quick solver for the L1 penalty, but takes two classes at a time."""

    def __init__(self, C: float, balances_classes: bool) -> None:
        self.settings = {"C": C, "class_weight": "balanced" if balances_classes else None}

    def fit(self, X: np.ndarray, target: Target) -> "_OneAgainstRest":
        self.classes_ = np.unique(target.values)
        weights = None if target.weights is None else target.weights / target.weights.mean()
        self.models = [
            LogisticRegression(
                l1_ratio=1,
                solver="liblinear",
                tol=1e-2,
                intercept_scaling=10,
                random_state=0,
                **self.settings,
            ).fit(X, target.values == label, weights)
            for label in self.classes_[int(len(self.classes_) == 2) :]
        ]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        shares = np.column_stack([model.predict_proba(X)[:, 1] for model in self.models])
        return (
            np.c_[1 - shares, shares] if len(self.models) == 1 else shares / shares.sum(axis=1, keepdims=True)
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
