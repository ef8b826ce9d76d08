"""The scikit-learn face: it validates, wires the parts together, and stores the results."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from swarmfs.algorithms import resolve
from swarmfs.algorithms.consensus import Consensus
from swarmfs.scoring.builtin import BuiltInModel
from swarmfs.scoring.features import Features, take
from swarmfs.scoring.problem import Problem
from swarmfs.scoring.responses import score_fitted
from swarmfs.scoring.target import Target
from swarmfs.search.loop import Budget, Callback
from swarmfs.selector.plan import Plan
from swarmfs.selector.runner import open_runner
from swarmfs.selector.runs import select

PRESETS: dict[str, dict[str, Any]] = {
    "qpso-rf": {
        "estimator": "forest", "algorithm": "qpso", "resample": "smote", "scoring": "min_recall",
        "cv": 0.2, "size_penalty": 0.0, "n_particles": 20, "max_iter": 300,
    },
    "wbsca": {
        "estimator": "knn", "algorithm": "wbsca", "scoring": "accuracy",
        "cv": 0.2, "size_penalty": 0.01, "n_particles": 20, "max_iter": 300,
    },
}  # fmt: skip
_SCORING_SIDE = ("estimator", "scoring", "cv", "resample", "task", "backend", "n_jobs")
_CONSTRAINTS = ("n_features_to_select", "min_features", "max_features", "keep", "feature_groups")


def _model_has(method: str) -> Any:
    def check(selector: "SwarmSelector") -> bool:
        model = getattr(selector, "estimator_", selector.estimator)
        if isinstance(model, str | BuiltInModel):
            return method == "predict_proba" and selector.task != "regression"
        return hasattr(model, method) and not is_regressor(model)

    return check


class SwarmSelector(SelectorMixin, BaseEstimator):
    """Choose the columns that predict best, by binary swarms.

    Parameters
    ----------
    estimator : "knn", "forest", KNN, Forest, or any scikit-learn or cuML estimator or pipeline
        The model that judges subsets. An object is cloned and never changed.
    algorithm : str, Consensus or Algorithm
        See `swarmfs.algorithms`. A bare name is the published form.
    scoring : str or scorer, optional
        Balanced accuracy, or R² for regression, by default. "min_recall" is the lowest recall of any class.
    cv : int, float, "loo", splitter or list of (train, test)
        As in scikit-learn. A float is the share of one stratified hold-out.
    resample : "smote" or imbalanced-learn sampler, optional
        Applied to training rows only.
    task : "auto", "classification" or "regression"
    size_penalty : float
        The cost is ``(1 - size_penalty) * error + size_penalty * share of columns selected``.
    n_features_to_select, min_features, max_features : int or float, optional
        Limits on the size, as a count or a share. Kept columns count.
    keep : list of names or positions, optional
        Columns that are always selected.
    feature_groups : list of lists of names or positions, optional
        Columns that are selected together or not at all.
    n_particles, max_iter : int, optional
        Masks in a generation, and generations. By default the algorithm's own.
    patience : int, optional
        Stop a swarm after this many generations without a lower cost.
    max_time : float, optional
        Stop searching after this many seconds.
    callback : callable, optional
        Gets a `Snapshot` after each generation. A true answer stops the search.
    backend : "auto", "numba", "cuda", "cuda:N", "cuml" or "sklearn"
        What runs "knn" and "forest". The first four give identical results.
    n_jobs : int, optional
        Cores to use; all by default.
    client : dask.distributed.Client, optional
    checkpoint : path, optional
        Save there every few seconds, and resume from there if the file exists.
    random_state : int, RandomState or Generator, optional
    verbose : bool
        Show a progress bar on standard error.

    Attributes
    ----------
    support_ : bool array
    search_score_ : float
        The subset's score on the folds that chose it. It is optimistic: publish `nested_evaluate`'s instead.
    history_ : record array
        For each generation, the `best` cost so far and the `mean` cost.
    front_ : dict
        From a size to the best subset found of that size, as (`mask`, `score`). See `adopt`.
    ranking_ : int array
        1 for the best column. Only "consensus" gives it.
    size_curve_ : dict
        From a size to its mean score on rows that did not make the ranking; empty unless "consensus" cut one.
    estimator_ : estimator
        The scored model, preparation included, fitted on the selected columns.
    stopped_ : "max_iter", "patience", "max_time", "callback" or "interrupted"
    n_evaluations_, n_iter_, backend_, classes_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        estimator: Any = "knn",
        *,
        algorithm: Any = "consensus",
        scoring: Any = None,
        cv: Any = 5,
        resample: Any = None,
        task: str = "auto",
        size_penalty: float = 0.01,
        n_features_to_select: int | float | None = None,
        min_features: int | float | None = None,
        max_features: int | float | None = None,
        keep: Any = None,
        feature_groups: Any = None,
        n_particles: int | None = None,
        max_iter: int | None = None,
        patience: int | None = None,
        max_time: float | None = None,
        callback: Callback | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
        client: Any = None,
        checkpoint: Any = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.algorithm = algorithm
        self.scoring = scoring
        self.cv = cv
        self.resample = resample
        self.task = task
        self.size_penalty = size_penalty
        self.n_features_to_select = n_features_to_select
        self.min_features = min_features
        self.max_features = max_features
        self.keep = keep
        self.feature_groups = feature_groups
        self.n_particles = n_particles
        self.max_iter = max_iter
        self.patience = patience
        self.max_time = max_time
        self.callback = callback
        self.backend = backend
        self.n_jobs = n_jobs
        self.client = client
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def qpso_rf(cls, **overrides: Any) -> Self:
        """QPSO-RF (Shi et al., 2019): a forest, SMOTE, min(sensitivity, specificity), one 80/20 split."""
        return cls(**PRESETS["qpso-rf"] | overrides)

    @classmethod
    def wbsca(cls, **overrides: Any) -> Self:
        """WBSCA (Taghian and Nadimi-Shahraki): 5-NN, one 80/20 split, 0.99 × error + 0.01 × size."""
        return cls(**PRESETS["wbsca"] | overrides)

    def problem(self, X: Any, y: Any, groups: Any = None) -> Problem:
        """The data with the scoring-side parameters, checked."""
        return Problem(X, y, groups, **{name: getattr(self, name) for name in _SCORING_SIDE})

    def plan(self) -> Plan:
        """The search-side parameters, checked."""
        if not isinstance(self.size_penalty, Real) or not 0 <= self.size_penalty <= 1:
            raise ValueError(f"size_penalty must be a number from 0 to 1, not {self.size_penalty!r}")
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be None or a function, not {self.callback!r}")
        return Plan(
            self.algorithm if isinstance(self.algorithm, Consensus) else resolve(self.algorithm),
            Budget(self.n_particles, self.max_iter, self.patience, self.max_time),
            float(self.size_penalty),
            {name: getattr(self, name) for name in _CONSTRAINTS},
            self.callback,
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search. Rows with the same entry in `groups` are never split. Ctrl-C keeps the best so far."""
        plan, problem = self.plan(), self.problem(X, y, groups)
        with open_runner(problem, self.get_params(deep=False), {"purpose": "fit"}) as runner:
            sample = problem.sample(runner.seed)
            problem.splitter.warn_of_small_classes(sample.folds)
            ((_, selection),) = select(runner, plan, [sample])
        validate_data(self, problem.features.native, skip_check_array=True)
        self.front_, self.history_, self.size_curve_ = (
            selection.front,
            selection.history,
            selection.size_curve,
        )
        self.n_evaluations_, self.n_iter_ = selection.n_evaluations, len(selection.history)
        self.stopped_, self.backend_ = selection.stopped, problem.engine.name
        for name, value in (("ranking_", selection.ranking), ("classes_", problem.target.classes)):
            vars(self).pop(name, None)  # from an earlier fit
            if value is not None:
                setattr(self, name, value)
        self._metric, self._seed, self._problem = problem.metric, sample.seed, problem
        self._choose(selection.size, sample)
        if self.stopped_ == "interrupted":
            warnings.warn("The search was interrupted; the result is the best found so far.", stacklevel=2)
        return self

    def adopt(self, size: int, X: Any = None, y: Any = None) -> Self:
        """Select the subset `front_[size]` instead, without searching again.

        The model is refitted on the training data. A pickle leaves that out, so a loaded copy needs `X` and `y`.
        """
        check_is_fitted(self)
        if size not in self.front_:
            raise ValueError(f"front_ has no subset of {size!r} columns; its sizes are {list(self.front_)}")
        if X is None and self._problem is None:
            raise ValueError("this selector was loaded without its training data: call adopt(size, X, y)")
        problem = self._problem if X is None else self.problem(X, y)
        validate_data(self, problem.features.native, skip_check_array=True, reset=False)
        self._choose(size, problem.sample(self._seed))
        return self

    def _choose(self, size: int, sample: Any) -> None:
        self.support_, self.search_score_ = self.front_[size].mask.copy(), self.front_[size].score
        self.estimator_ = sample.problem.engine.fit(sample, np.flatnonzero(self.support_))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _selected(self, X: Any) -> Any:
        check_is_fitted(self)
        if not hasattr(X, "columns"):
            X = Features(X).native
        validate_data(self, X, skip_check_array=True, reset=False)
        return take(X, columns=np.flatnonzero(self.support_))

    def transform(self, X: Any) -> Any:
        """The selected columns, untouched. A data frame stays a data frame, with its names and types."""
        return self._selected(X)

    def predict(self, X: Any) -> np.ndarray:
        selected = self._selected(X)
        return self.estimator_.predict(selected)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        selected = self._selected(X)
        return self.estimator_.predict_proba(selected)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        selected = self._selected(X)
        return self.estimator_.decision_function(selected)

    def score(self, X: Any, y: Any) -> float:
        """The fitted model's score on these rows, by `scoring`."""
        selected = self._selected(X)
        target = Target(np.zeros(0), getattr(self, "classes_", None)).encode(y, selected.shape[0])
        return score_fitted(self._metric, [self.estimator_], [selected], target)

    def __getstate__(self) -> dict[str, Any]:
        """A client is a live connection, and the training data are not ours to write down."""
        state = {**super().__getstate__(), "client": None}
        return state | {"_problem": None} if "_problem" in state else state

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False)
        shared = {name: parameters.pop(name) for name in ("client", "callback")}
        copy = type(self)(**{name: clone(value, safe=False) for name, value in parameters.items()}, **shared)
        for name in ("_sklearn_output_config", "_metadata_request"):
            if hasattr(self, name):
                setattr(copy, name, clone(getattr(self, name), safe=False))
        return copy

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        # Scorers such as roc_auc ask for probabilities only from a classifier.
        if hasattr(self, "estimator_"):
            tags.estimator_type = "classifier" if hasattr(self, "classes_") else "regressor"
        return tags
