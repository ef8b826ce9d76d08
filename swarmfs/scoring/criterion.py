"""How subsets are judged: a model and a metric, and what that costs."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swarmfs.data.folds import Folds, Splitter
from swarmfs.data.training_set import TrainingSet
from swarmfs.models.base import FIT_NS, Model
from swarmfs.models.outputs import Replay
from swarmfs.scoring.metrics import Metric, score_fitted

# Round figures from timings on one core.
_SCORER_CALL_NS = FIT_NS / 10
_PROBABILITY_NS = 30  # for a metric to handle one probability


@dataclass(frozen=True)
class Criterion:
    model: Model
    metric: Metric

    def adapted(self, training_set: TrainingSet) -> Self:
        """With the model's settings fixed for this metric and this many rows."""
        return replace(self, model=self.model.adapted(training_set, self.metric))

    def joins_folds(self, training_set: TrainingSet, folds: Folds | None = None) -> bool:
        """Whether one job can serve all these folds, or with None, any folds that partition the rows.

        It cannot with resampling, since synthetic rows belong to the training rows of a single fold.
        """
        can_join = self.model.honours_exclusions and training_set.resampler is None
        return can_join and (folds is None or (folds.trains is None and len(folds) > 1))

    def pools(self, splitter: Splitter, folds: Folds) -> bool:
        """Whether a search scores the folds' predictions together, in place of a mean over the folds."""
        return folds.pooled or (not self.metric.needs_variety and splitter.lacks_a_class(folds))

    def job_ns(
        self, n_queries: float, n_references: float, size: float, n_classes: int, n_folds: int = 1
    ) -> float:
        """Roughly one core's time for one job and mask, by a rule that is the same on every machine."""
        total = self.model.cost_ns(n_queries, n_references, size, n_classes)
        if self.model.library is None and self.metric.scorer is not None:
            total += n_folds * _SCORER_CALL_NS
        if self.model.library is None and self.metric.response != "predictions":
            total += _PROBABILITY_NS * n_queries * max(n_classes, 1)
        return float(total)

    def mask_ns(self, training_set: TrainingSet, folds: Folds, size: float) -> float:
        """Roughly one core's time to score a mask of `size` columns on `folds`."""
        n_rows, n_tested, n_classes = (
            len(folds.rows),
            len(folds.tested()[0]),
            training_set.target.n_classes,
        )
        if self.joins_folds(training_set, folds):  # each pair of rows is measured once and serves both
            return self.job_ns(n_tested / 2, n_rows, size, n_classes, 1 if folds.pooled else len(folds))
        n_queries = n_tested / len(folds)
        return len(folds) * self.job_ns(n_queries, n_rows - n_queries, size, n_classes)

    def error_scale(self, training_set: TrainingSet) -> tuple[float, float]:
        """(best, unit), such that `(best - score) / unit` is an error to weigh a size penalty against.

        A regression loss is in the target's units, so its unit is the loss of always predicting the mean.
        """
        if not self.metric.is_loss:
            return 1.0, 1.0
        if training_set.target.n_classes:
            return 0.0, 1.0
        target = training_set.target.at(training_set.rows)
        y = target.labels(target.values)  # a column for each output, if there are several
        if y.dtype.kind not in "iuf" or self.model.is_classifier:
            return 0.0, 1.0
        mean = Replay(np.full(y.shape, np.average(y, axis=0, weights=target.weights)), None)
        loss = -score_fitted(self.metric, mean, target.values[:, None], target)
        return 0.0, loss if loss > 0 else 1.0

    def warn_of_weak_folds(self, splitter: Splitter, folds: Folds) -> None:
        """Say so if a class is too small for the folds, or the metric must leave some folds out."""
        n_undefined = 0
        if self.metric.needs_variety and not folds.pooled:
            n_undefined = sum(not splitter.target.varies(test) for test in folds.tests)
        if n_undefined == len(folds):
            raise self.metric.undefined_error()
        if not splitter.warn_of_small_classes(folds) and n_undefined:
            warnings.warn(
                f"{self.metric.name} is undefined on {n_undefined} of {len(folds)} folds, whose rows all "
                "have one target value. The score is the mean over the other folds.",
                stacklevel=3,
            )
