"""The `scoring` parameter: one of our formulas where there is one, else the user's scorer."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names

from swarmfs.data.target import Classes, Target
from swarmfs.data.task import CLASSIFICATION, REGRESSION
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array
from swarmfs.kernels.metrics.tally import weigh_hits
from swarmfs.models.base import Request, Response
from swarmfs.models.outputs import call_scorer, respond
from swarmfs.scoring import formulas
from swarmfs.scoring.truth import Truth

_ACCURACIES = ("accuracy", "balanced_accuracy")
# Under these a rare class matters as much as a common one, so a model should not favour the common one.
_CLASS_BALANCED = (
    "balanced_accuracy", "min_recall", "recall_macro", "roc_auc", "roc_auc_ovr", "roc_auc_ovo",
    "average_precision",
)  # fmt: skip
_REGRESSION_WORDS = ("r2", "variance", "error", "deviance")
_UNDEFINED_ON_ONE_VALUE = ("r2", "roc_auc", "average_precision")  # and the names that start so
BINARY_ONLY = (*formulas.PER_CLASS, "roc_auc")


def _formulas(positive: int) -> dict[str, tuple[formulas.Formula, Response]]:
    table: dict[str, tuple[formulas.Formula, Response]] = {
        "min_recall": (formulas.min_recall, "predictions"),
        "matthews_corrcoef": (formulas.matthews, "predictions"),
        "roc_auc": (formulas.roc_auc, "confidence"),
        "roc_auc_ovr": (formulas.roc_auc, "probabilities"),
        "roc_auc_ovr_weighted": (partial(formulas.roc_auc, weighted=True), "probabilities"),
        "roc_auc_ovo": (formulas.roc_auc_of_pairs, "probabilities"),
        "roc_auc_ovo_weighted": (partial(formulas.roc_auc_of_pairs, weighted=True), "probabilities"),
        "average_precision": (partial(formulas.average_precision, positive=positive), "confidence"),
        "neg_log_loss": (formulas.neg_log_loss, "probabilities"),
        "neg_brier_score": (formulas.neg_brier, "probabilities"),
        "r2": (formulas.r2, "predictions"),
        "neg_mean_absolute_error": (formulas.neg_mean_absolute_error, "predictions"),
        "neg_mean_squared_error": (formulas.neg_mean_squared_error, "predictions"),
        "neg_root_mean_squared_error": (formulas.neg_root_mean_squared_error, "predictions"),
    }
    for kind in formulas.PER_CLASS:
        for average in ("", "macro", "micro", "weighted"):
            formula = partial(formulas.class_average, kind=kind, average=average, positive=positive)
            table[f"{kind}_{average}".rstrip("_")] = (formula, "predictions")
    return table


@dataclass(frozen=True)
class Metric(Request):
    """Higher is better. With a `scorer`, the metric is none of ours and is called once a mask and fold."""

    formula: formulas.Formula | None = None

    @property
    def needs_variety(self) -> bool:
        """No mask has an AUC or an R² on rows that share one target."""
        return self.name.startswith(_UNDEFINED_ON_ONE_VALUE)

    @property
    def ranks_rows(self) -> bool:
        """An AUC compares rows' outputs with each other, which is fair only if one model gave them."""
        return self.name.startswith(("roc_auc", "average_precision"))

    @property
    def is_loss(self) -> bool:
        """Whether the score is an error with a minus sign. A scorer shows that in its public `repr`."""
        return self.name.startswith("neg_") or "greater_is_better=False" in repr(self.scorer)

    def check(self, target: Target) -> None:
        if self.name in BINARY_ONLY and target.n_classes > 2:
            better = "roc_auc_ovr" if self.name == "roc_auc" else f"{self.name}_macro"
            raise ValueError(
                f"Only binary classification is supported. With {target.n_classes} classes, use "
                f"scoring={better!r} in place of {self.name!r}"
            )

    def defined_on(self, truth: Truth) -> np.ndarray:
        """Which folds count, [swarms, folds]."""
        if self.needs_variety:
            return (truth.host_expected != truth.host_expected[..., :1]).any(axis=2)
        return truth.host_support.sum(axis=2) > 0

    def undefined_error(self) -> ValueError:
        return ValueError(
            f"scoring={self.name!r} is undefined here, because no fold's rows hold two different "
            "targets. Use fewer folds, or cv='loo', which pools its predictions"
        )

    def bind(self, truth: Truth, strict: bool = True) -> Callable[[Array], Array]:
        """From outputs [swarms, particles, queries(, classes)] to the mean score over the folds.

        A swarm with no fold that counts is refused if `strict`, and otherwise scores 0 throughout.
        """
        if self.name in _ACCURACIES:
            weights = truth.hit_weights(balanced=self.name != "accuracy")
            return partial(weigh_hits, truth.device, truth=truth.targets, weights=weights)
        formula, defined = self.formula, self.defined_on(truth)[:, None]
        assert formula is not None
        if strict and not defined.any(axis=2).all():
            raise self.undefined_error()
        counted, n_folds = truth.device.put_all(defined, np.maximum(defined.sum(axis=2), 1))
        return lambda outputs: truth.total(truth.xp.where(counted, formula(outputs, truth), 0)) / n_folds


def scoring_name(scoring: Any) -> str | None:
    """The name of a scorer that has one, after checking that `scoring` is a scorer at all."""
    if isinstance(scoring, str):
        names = [*get_scorer_names(), "min_recall"]
        if scoring not in names:
            close = difflib.get_close_matches(scoring.lower(), names, cutoff=0.5)
            hint = (
                f"did you mean {' or '.join(map(repr, close))}?"
                if close
                else "see sklearn's get_scorer_names()"
            )
            raise ValueError(f"unknown scoring {scoring!r}: {hint}")
        return scoring
    if scoring is None:
        return None
    if not callable(scoring):
        raise ValueError(f"scoring must be a scorer's name or a callable (estimator, X, y), not {scoring!r}")
    check_scoring(None, scoring)  # refuses a bare metric of scikit-learn's
    try:
        inspect.signature(scoring).bind("estimator", "X", "y")
    except TypeError:
        raise ValueError(
            "a scoring callable takes (estimator, X, y); wrap a metric of (y_true, y_pred) in make_scorer"
        ) from None
    for name in get_scorer_names() if hasattr(scoring, "_score_func") else ():
        known = get_scorer(name)
        if scoring._score_func is getattr(known, "_score_func", None) and repr(scoring) == repr(known):
            return name
    return None


def task_of_scoring(name: str) -> str:
    return REGRESSION if any(word in name for word in _REGRESSION_WORDS) else CLASSIFICATION


def choose_metric(scoring: Any, target: Target) -> Metric:
    name = scoring_name(scoring)
    if scoring is None:
        name = target.default_scoring
    if name is None:
        function = getattr(scoring, "_score_func", scoring)
        return Metric(f"custom {getattr(function, '__name__', 'scorer')}", "probabilities", scorer=scoring)
    if task_of_scoring(name) != target.task:
        raise ValueError(f"scoring={name!r} is for {task_of_scoring(name)}, but the task is {target.task}")
    Metric(name).check(target)
    if name.endswith("_samples"):
        raise ValueError(f"scoring={name!r} is for several labels a row: use {name[:-7] + 'macro'!r}")
    balances = name in _CLASS_BALANCED
    if name in _ACCURACIES:
        return Metric(name, balances_classes=balances)
    table = _formulas(target.positive if isinstance(target, Classes) else 1)
    if name in table and not (name == "average_precision" and target.n_classes > 2):
        return Metric(name, table[name][1], balances_classes=balances, formula=table[name][0])
    return Metric(name, "probabilities", scorer=get_scorer(name))


def score_fitted(metric: Metric, estimator: Any, table: Any, target: Target) -> float:
    """The score of a fitted estimator on the table's rows; NaN if the metric is undefined there."""
    if metric.scorer is not None:
        return call_scorer(metric, estimator, table, target.labels(target.values), target.weights)
    rows = np.arange(len(target.values))[None]
    truth = Truth(Cpu(), target.at(rows), np.zeros(rows.shape, np.int32))
    if not metric.defined_on(truth).all():
        return float("nan")
    outputs = respond(estimator, table, metric.response, target.classes)
    return float(metric.bind(truth)(outputs[None, None])[0, 0])
