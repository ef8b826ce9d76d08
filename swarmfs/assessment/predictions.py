"""Predictions for rows that a model never saw, gathered over the outer folds, and their score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn import config_context

from swarmfs.data.target import Target
from swarmfs.kernels.cpu import Cpu
from swarmfs.models.base import Response
from swarmfs.models.outputs import Replay, respond, responses_of
from swarmfs.scoring.metrics import Metric, score_fitted
from swarmfs.scoring.truth import Truth

Outputs = dict[Response, np.ndarray]


def can_pool(metric: Metric) -> bool:
    """Whether the metric needs only a model's outputs. Any other scorer may look at the model itself."""
    return metric.scorer is None or "response_method='predict'" in repr(metric.scorer)


@dataclass(frozen=True, eq=False)
class Predictions:
    """The folds' test rows, end to end. A row comes more than once if the folds are repeated."""

    metric: Metric
    rows: np.ndarray  # of the table
    folds: np.ndarray
    target: Target  # of those rows
    outputs: Outputs
    scorer_scores: np.ndarray | None = None  # by fold, from a scorer that was given each fold's own model

    @classmethod
    def of_fold(
        cls,
        metric: Metric,
        target: Target,
        fitted: Any,
        table: Any,
        rows: np.ndarray,
        alone: bool,
        for_score: bool = False,
    ) -> Self:
        """`table` holds the model's columns of `rows`. `alone` says that the fold can be scored by itself.

        `for_score` leaves out the outputs that the metric does not read.
        """
        own = target.at(rows)
        responses: list[Response] = responses_of(fitted) if target.n_classes else ["predictions"]
        if "confidence" not in responses and "probabilities" in responses and metric.response == "confidence":
            responses = [*responses, "confidence"]
        if for_score and target.n_classes and metric.scorer is None:
            responses = [metric.response]
        outputs: Any = {response: respond(fitted, table, response, target.classes) for response in responses}
        scores = None
        if alone and not can_pool(metric):
            scores = np.array([score_fitted(metric, fitted, table, own)])
        return cls(metric, rows, np.zeros(len(rows), np.int32), own, outputs, scores)

    @classmethod
    def joined(cls, parts: list[Self], as_one_fold: bool = False) -> Self:
        first, scores = parts[0], [part.scorer_scores for part in parts if part.scorer_scores is not None]
        return cls(
            first.metric,
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.folds + i * (not as_one_fold) for i, part in enumerate(parts)]),
            Target.joined([part.target for part in parts]),
            {
                name: np.concatenate([part.outputs[name] for part in parts])
                for name in first.outputs
                if all(name in part.outputs for part in parts)
            },
            np.concatenate(scores) if scores else None,
        )

    def by(self, metric: Metric) -> Self:
        """The same predictions under another metric."""
        outputs = self.outputs
        if metric.response not in outputs:
            outputs = outputs | {metric.response: outputs["probabilities"]}
        return replace(self, metric=metric, outputs=outputs, scorer_scores=None)

    @cached_property
    def score(self) -> float:
        """Of all the predictions together, except that an AUC is the mean over the folds."""
        if self.scorer_scores is not None:
            return float(self.scorer_scores.mean())
        return float(self.score_samples(np.arange(len(self.rows))[None])[0])

    @cached_property
    def fold_scores(self) -> np.ndarray:
        """Of each fold that has every class, and on which the metric is defined; or else just `score`."""
        if self.scorer_scores is not None:
            return self.scorer_scores
        strata, scores = self.target.strata, []
        for fold in range(self.folds.max() + 1):
            own = np.flatnonzero(self.folds == fold)
            if self.metric.ranks_rows or len(np.unique(strata[own])) == len(np.unique(strata)):
                scores.append(self.score_samples(own[None])[0])
        defined = np.array(scores)[~np.isnan(scores)]
        return defined if len(defined) else np.array([self.score])

    def score_samples(self, samples: np.ndarray) -> np.ndarray:
        """The score of each sample of the predictions: int [samples, places], padded with -1."""
        metric = self.metric
        if metric.scorer is not None:
            with config_context(assume_finite=True, skip_parameter_validation=True):
                return np.array([self._call_scorer(places[places >= 0]) for places in samples])
        folds = np.where(samples < 0, -1, self.folds[samples] if metric.ranks_rows else 0).astype(np.int32)
        truth = Truth(Cpu(), self.target.at(samples), folds)
        outputs = self.outputs[metric.response if self.target.n_classes else "predictions"]
        scores = metric.bind(truth, strict=False)(outputs[samples][:, None])[:, 0]
        return np.where(metric.defined_on(truth).any(axis=1), scores, np.nan)

    def _call_scorer(self, places: np.ndarray) -> float:
        replay = Replay(
            {name: outputs[places] for name, outputs in self.outputs.items()}, self.target.classes
        )
        return score_fitted(self.metric, replay, np.empty((len(places), 0)), self.target.at(places))

    def in_row_order(self, response: Response, n_rows: int) -> np.ndarray | None:
        """An entry for each of the table's rows; NaN or None for one that no fold tested."""
        if (outputs := self.outputs.get(response)) is None:
            return None
        counts = np.bincount(self.rows, minlength=n_rows)
        if response == "predictions" and outputs.dtype.kind != "f":  # classes, of one output or several
            found = outputs if self.target.classes is None else self.target.classes[outputs]
            labels = np.empty((n_rows, *found.shape[1:]), found.dtype if counts.all() else object)
            labels[self.rows] = found  # of repeated folds, the last
            return labels
        sums = np.zeros((n_rows, *outputs.shape[1:]))
        np.add.at(sums, self.rows, outputs)
        return (sums.T / np.where(counts > 0, counts, np.nan)).T

    @property
    def confusion(self) -> np.ndarray | None:
        """Rows by true class and predicted class; with row weights, their summed weights."""
        if not (n := self.target.n_classes):
            return None
        cells = self.target.values.astype(np.int64) * n + self.outputs["predictions"]
        return np.bincount(cells, self.target.weights, n * n).reshape(n, n)
