"""What a selector does once it has its columns and its model: transform, predict, score and save."""

import os
import warnings
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from swarmfs.atomic import write_atomically
from swarmfs.data.features import Features, take
from swarmfs.data.passed_target import Passed
from swarmfs.data.target import Classes, Target, read_weights
from swarmfs.data.task import CLASSIFICATION, REGRESSION
from swarmfs.models.base import Model, Response
from swarmfs.models.built_in import BuiltInModel
from swarmfs.models.class_weights import WeighsClasses
from swarmfs.models.outputs import METHODS
from swarmfs.models.registry import built_in_models
from swarmfs.models.wrapped import gap_error
from swarmfs.scoring.inputs import read_task
from swarmfs.scoring.metrics import Metric, score_fitted
from swarmfs.selector.final_model import (
    coefficients_of,
    prepared_part,
    threshold_of,
)
from swarmfs.selector.model_file import model_bytes


def _model_has(response: Response) -> Any:
    def check(selector: "FittedSelector") -> bool:
        model = getattr(selector, "estimator_", selector.estimator)
        if isinstance(model, str):
            model = built_in_models().get(model.lower(), lambda: None)()
        if isinstance(model, BuiltInModel):
            has_it = response in model.responses
        else:
            has_it = response == "probabilities" if model is None else hasattr(model, METHODS[response])
        is_passed = isinstance(getattr(selector, "_target", None), Passed)
        return has_it and (is_passed or selector._known_task() != REGRESSION)

    return check


class FittedSelector(SelectorMixin, BaseEstimator):
    """The half of `SwarmSelector` that needs no search. `fit` sets its state, and so does `load`."""

    estimator: Any
    scoring: Any
    resample: Any
    task: str
    support_: np.ndarray
    classes_: np.ndarray
    _metric: Metric
    _models: dict[int, Model]
    _names: Any
    _takes_gaps: bool
    _target: Target

    def describe_model(self) -> str:
        """A fitted built-in model in words, for a methods paragraph."""
        model = copy(getattr(self._model, "source", self._model))
        if isinstance(model, WeighsClasses) and getattr(self.estimator_, "threshold", None) is not None:
            model.decides_by_shares = False  # the threshold for `min_sensitivity` decides instead
        return str(model.describe(self._target))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `swarmfs.load` opens.

        A linear or PLS model's file holds no training rows. That of k-NN or the forest holds the training
        rows of the chosen columns, with their labels, so share it as you would share the data.
        """
        check_is_fitted(self)
        write_atomically(Path(path).expanduser(), model_bytes(self))

    @property
    def _model(self) -> Any:
        return self._models[int(self.support_.sum())]

    def _use(self, fitted: Any) -> None:
        """Set `estimator_`, and the attributes that describe it."""
        self.estimator_ = fitted
        for name in ("coef_", "intercept_", "coef_names_"):  # another size may have had another model
            self.__dict__.pop(name, None)
        if isinstance(self._target, Classes) and self._target.n_classes == 2:
            self.pos_label_ = self.classes_.tolist()[self._target.positive]
            if hasattr(fitted, "predict_proba"):
                self.threshold_ = threshold_of(fitted, self._target.positive)
        if (found := coefficients_of(fitted)) is not None:
            names = self._chosen_names() or [f"x{column}" for column in np.flatnonzero(self.support_)]
            self.coef_, self.intercept_ = found.slopes, found.intercepts
            self.coef_names_ = [
                str(names[c]) if level is None else f"{names[c]}={level}" for c, level in found.terms
            ]

    def fitted_metric(self) -> Metric:
        if self._metric.name.startswith("custom ") and self._metric.scorer is None:
            raise ValueError("a saved model does not hold your own scorer: call that on the loaded model")
        return self._metric

    def encode_target(self, y: Any) -> Target:
        """The labels of new rows, in the fitted model's terms."""
        return self._target.encode(y, len(y))

    def _chosen_names(self) -> list[Any] | None:
        return self._names and [self._names[column] for column in np.flatnonzero(self.support_)]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        if not (hasattr(X, "columns") and self._takes_gaps):
            features = Features(X)
            X = features.native
            if not self._takes_gaps and (cell := features.find(np.isnan)):
                raise gap_error(features, cell[1], self.estimator)
        validate_data(self, X, skip_check_array=True, reset=False)
        # scikit-learn compares only names that are text.
        names = list(getattr(X, "column_names", getattr(X, "columns", ())))
        if self._names and names != self._names and set(names) == set(self._names):
            raise ValueError("X has the columns that `fit` saw, but in another order")
        return X

    def _by_name(self, X: Any) -> Any:
        """The chosen columns of a table that may hold them in any order, or hold nothing else."""
        wanted, names = self._chosen_names(), list(getattr(X, "column_names", getattr(X, "columns", ())))
        if wanted and names:
            if missing := [name for name in wanted if name not in names]:
                raise ValueError(f"X lacks the model's column {', '.join(map(repr, missing[:10]))}")
            return take(X, columns=np.array([names.index(name) for name in wanted]))
        is_reduced = np.ndim(X) == 2 and np.shape(X)[1] == self.support_.sum()
        return X if is_reduced else self._by_position(X)

    def _selected(self, X: Any) -> Any:
        """A loaded model meets other people's tables, so it finds columns by name and checks units."""
        if not getattr(self, "_is_loaded", False):
            return self._by_position(X)
        selected = self._by_name(X)
        for doubt in self.check_units(selected):
            warnings.warn(doubt, stacklevel=3)
        return selected

    def check_units(self, selected: Any, names: list[Any] | None = None) -> list[str]:
        """A sentence for each of the chosen columns whose new values lie far from the training data's."""
        if (prepared := prepared_part(self.estimator_)) is None or self._model.reads_raw_table:
            return []
        names, preparation = (
            names or self._chosen_names() or np.flatnonzero(self.support_).tolist(),
            prepared.preparation,
        )
        return [
            f"The values of column {names[column]!r} lie far from the training data's: their median is "
            f"{median:.4g}, against {preparation.fill[column]:.4g}. Check the units."
            for column, median in preparation.find_far_columns(Features(selected))
        ]

    def _by_position(self, X: Any) -> Any:
        selected = take(self._checked(X), columns=np.flatnonzero(self.support_))
        # Whatever was fitted on an array's columns expects an array again.
        return np.asarray(selected) if self._names is None and hasattr(selected, "columns") else selected

    def transform(self, X: Any) -> Any:
        """The selected columns, untouched. A data frame stays a data frame, with its names and types."""
        return self._selected(X)

    def predict(self, X: Any) -> np.ndarray:
        selected = self._selected(X)
        return self.estimator_.predict(selected)

    @available_if(_model_has("probabilities"))
    def predict_proba(self, X: Any) -> np.ndarray:
        selected = self._selected(X)
        return self.estimator_.predict_proba(selected)

    @available_if(_model_has("confidence"))
    def decision_function(self, X: Any) -> np.ndarray:
        selected = self._selected(X)
        return self.estimator_.decision_function(selected)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fitted model's score on these rows, by `scoring`."""
        selected = self._selected(X)
        metric = self.fitted_metric()
        target = self._target.encode(y, selected.shape[0])
        target = replace(target, weights=read_weights(sample_weight, selected.shape[0]))
        metric.check(target)
        score = score_fitted(metric, self.estimator_, selected, target)
        if np.isnan(score) and self._metric.needs_variety:
            warnings.warn(f"{self._metric.name} is undefined on rows with one target value.", stacklevel=2)
        return score

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def _known_task(self) -> str:
        """As fitted, else as far as the settings tell. Bad settings are for `fit` to report."""
        if self.__sklearn_is_fitted__():
            return CLASSIFICATION if hasattr(self, "classes_") else REGRESSION
        try:
            return read_task(self.task, self.estimator, self.scoring, self.resample)[0]
        except (ValueError, TypeError):
            return "auto"
