"""Fitting one linear or PLS model: by our kernel, by scikit-learn or by cuML."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from swarmfs.kernels.linear.plan import (
    AUTO,
    LinearSettings,
    Method,
    balancing_weights,
    count_outputs,
    midpoint,
    soft_clip,
)
from swarmfs.kernels.linear.single import Solution, fit_single, fit_single_sparse
from swarmfs.kernels.linear.sparse import prefers_cells
from swarmfs.kernels.memory import require_host_bytes
from swarmfs.models.linear_estimator import LinearEstimator
from swarmfs.models.sparse_masks import find_cells, less_background

# Past these, the kernel's square matrix or a dense copy costs more than scikit-learn's iterative solvers.
_MOST_SIDE, _MOST_DENSE_CELLS = 2048, 1 << 26
_SAMPLE_ROWS = 1024
_MOST_NOISE = 10  # times the signal. A sample may show no signal where all the rows would.
_ABSENT = -300.0  # the log odds of a class that has no training rows, as in the kernels


def fit_linear(
    X: Any, y: np.ndarray, n_classes: int, settings: LinearSettings, weights: Any, library: str | None = None,
    background: np.ndarray | None = None,
) -> LinearEstimator:  # fmt: skip
    """`X` is prepared [rows, columns], dense or sparse, and `y` holds values or class indices.

    If `X` was made from a sparse table, `background` is what a zero became in each column.
    """
    solution = None
    if library is None or settings.setting == AUTO:
        solution = _fit_from_cells(X, y, n_classes, settings, weights, background)
        if solution is None and not _is_too_large(X):
            solution = fit_single(_dense(X).T, y, n_classes, settings, weights)
    if library or solution is None:
        if settings.setting == AUTO:
            settings = (
                solution.settings if solution else _choose_on_sample(X, y, n_classes, settings, weights)
            )
        solution = _fit_in_library(X, y, n_classes, settings, weights, library)
    coefficients, intercepts, settings = solution
    chosen: dict[str, Any] = {"alpha_": settings.alpha, "n_components_": settings.n_components}
    if not n_classes and settings.method == Method.RIDGE:
        return LinearEstimator(coefficients[0], float(intercepts[0]), "none", np.ones(0), **chosen)
    if not n_classes:
        return LinearEstimator(coefficients, intercepts, "none", np.ones(0), **chosen)
    link: Any = "logistic" if settings.method == Method.LOGISTIC else "indicator"
    fitted = LinearEstimator(coefficients, intercepts, link, np.ones(n_classes), **chosen)
    if settings.cut_at_shares:
        fitted.cuts = _cuts_at_shares(fitted, X, y, weights)
    return fitted


def _fit_from_cells(
    X: Any,
    y: np.ndarray,
    n_classes: int,
    settings: LinearSettings,
    weights: Any,
    background: np.ndarray | None,
) -> Solution | None:
    """None unless the table is sparse, and the subset is one that a search would fit in this way."""
    if background is None and not sparse.issparse(X):
        return None
    background = np.zeros(X.shape[1]) if background is None else background
    cells = less_background(find_cells(X.T, background), background)
    if not prefers_cells(settings, X.shape[0], X.shape[1], cells.nnz, count_outputs(n_classes)):
        return None
    slopes, intercepts, settings = fit_single_sparse(cells, y, n_classes, settings, weights)
    return Solution(slopes, intercepts - np.einsum("oc,c->o", slopes, background), settings)


def _is_too_large(X: Any) -> bool:
    return min(X.shape) > _MOST_SIDE or (sparse.issparse(X) and X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS)


def _choose_on_sample(
    X: Any, y: np.ndarray, n_classes: int, settings: LinearSettings, weights: Any
) -> LinearSettings:
    """The penalty is a ratio of variances, which a sample shows as well."""
    n_rows, n_columns = X.shape
    n_sampled = min(max(min(_SAMPLE_ROWS, _MOST_DENSE_CELLS // n_columns), 64), n_rows)
    rows = np.arange(n_sampled) * n_rows // n_sampled
    sampled = None if weights is None else weights[rows]
    settings = fit_single(_dense(X[rows]).T, y[rows], n_classes, settings, sampled).settings
    if settings.alpha is None or n_sampled == n_rows:
        return settings
    most = _MOST_NOISE * n_columns * (1.0 if weights is None else weights.mean())
    return replace(settings, alpha=min(settings.alpha, most))


def _cuts_at_shares(fitted: LinearEstimator, X: Any, y: np.ndarray, weights: Any) -> np.ndarray:
    """A predicted indicator is too flat to be cut at its share, so it is cut between its two class means."""
    totals = np.bincount(y, weights, len(fitted.cuts))
    places = shares = totals / totals.sum()
    if fitted.link == "indicator":
        outputs = fitted.decision_function(X)
        misses = (np.c_[1 - outputs, outputs] if outputs.ndim == 1 else outputs) - np.eye(len(shares))[y]
        unexplained = np.average((misses**2).sum(axis=1), weights=weights) / max(
            shares @ (1 - shares), 1e-300
        )
        places = soft_clip(midpoint(shares, 1 - unexplained))
    return np.divide(1, places, out=np.zeros(len(shares)), where=shares > 0)


def _dense(X: Any) -> np.ndarray:
    if not sparse.issparse(X):
        return X
    require_host_bytes(8 * X.shape[0] * X.shape[1], "A dense copy of the sparse table")
    return X.toarray()


def _fit_in_library(
    X: Any, y: np.ndarray, n_classes: int, settings: LinearSettings, weights: Any, library: str | None
) -> Solution:
    weights = np.ones(len(y)) if weights is None else weights
    if settings.class_weight == "balanced":
        weights = weights * balancing_weights(np.bincount(y, weights, n_classes))[y]
    elif settings.class_weight is not None:
        weights = weights * np.array(settings.class_weight)[y]
    X = X.astype(np.float64)  # in float32, spectra lose their small directions
    if settings.method == Method.PLS:
        Y = np.eye(n_classes)[y] if n_classes > 2 else y[:, None].astype(np.float64)
        return Solution(*_fit_pls(_dense(X), Y, weights, settings.n_components or 1), settings)
    if library == "cuml":
        from cuml.linear_model import LogisticRegression, Ridge
    else:
        from sklearn.linear_model import LogisticRegression, Ridge
    alpha = settings.alpha or 0.0
    options: dict[str, Any] = {"output_type": "numpy"} if library == "cuml" else {}
    if not n_classes:
        ridge = Ridge(alpha=alpha, **options).fit(X, y, sample_weight=weights)
        return Solution(np.reshape(ridge.coef_, (1, -1)), np.reshape(ridge.intercept_, 1), settings)
    present = np.unique(y[weights > 0])
    coefficients, intercepts = np.zeros((n_classes, X.shape[1])), np.full(n_classes, _ABSENT)
    intercepts[present] = 0
    if len(present) > 1:
        options |= {"C": 1 / max(alpha, 1e-12), "tol": 1e-7, "max_iter": 1000}
        if library == "sklearn" and not sparse.issparse(X) and X.shape[1] * (len(present) - 1) <= 256:
            options["solver"] = "newton-cholesky"  # L-BFGS crawls on correlated columns
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        model = LogisticRegression(**options).fit(X[rows], y[rows], sample_weight=weights[rows])
        fitted = present[-len(model.coef_) :]
        coefficients[fitted], intercepts[fitted] = model.coef_, model.intercept_
    if n_classes == 2:
        coefficients, intercepts = np.diff(coefficients, axis=0), np.diff(intercepts)
    return Solution(coefficients, intercepts, settings)


def _fit_pls(X: np.ndarray, Y: np.ndarray, weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.cross_decomposition import PLSRegression

    require_host_bytes(6 * X.nbytes, "scikit-learn's PLS")
    x_mean, y_mean = (np.average(side, axis=0, weights=weights) for side in (X, Y))
    X, Y = X - x_mean, Y - y_mean
    if np.ptp(
        weights
    ):  # it takes no weights; mirrored rows have a mean of 0, which its centring leaves alone
        roots = np.sqrt(weights)[:, None]
        X, Y = np.r_[X * roots, -X * roots], np.r_[Y * roots, -Y * roots]
    slopes = np.zeros((Y.shape[1], X.shape[1]))
    rank = np.linalg.matrix_rank(X) if min(X.shape) <= _MOST_SIDE else most
    if rank and (X.T @ Y).any():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "y residual is constant")
            slopes = PLSRegression(min(most, rank), scale=False).fit(X, Y).coef_
    return slopes, y_mean - slopes @ x_mean


class LibraryLinear(BaseEstimator):
    """scikit-learn or cuML fits the coefficients. Automatic settings and decisions follow our own rules."""

    def __init__(self, settings: LinearSettings, n_classes: int, library: str = "sklearn") -> None:
        self.settings, self.n_classes, self.library = settings, n_classes, library

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        y = y.astype(np.int32 if self.n_classes else np.float64)
        self.fitted_ = fit_linear(X, y, self.n_classes, self.settings, sample_weight, self.library)
        self.coef_, self.intercept_ = self.fitted_.coef_, self.fitted_.intercept_
        self.classes_ = self.fitted_.classes_
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.fitted_.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.fitted_.predict_proba(X)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.fitted_.decision_function(X)
