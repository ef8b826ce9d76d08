"""Ranking with the help of a user's estimator that has importances or coefficients of its own."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from swarmfs.data.folds import Folds
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.blas import one_thread
from swarmfs.kernels.device import Device
from swarmfs.kernels.packing import pack
from swarmfs.kernels.ranking.orders import rank
from swarmfs.scoring.criterion import Criterion
from swarmfs.scoring.scorer import Scorer
from swarmfs.search.budget import Budget
from swarmfs.search.space import Space
from swarmfs.selector.consensus.effort import Effort, training_rows
from swarmfs.selector.consensus.ranking import Ranker, Ranking, SplitSet
from swarmfs.selector.consensus.size import prefixes
from swarmfs.selector.consensus.splits import can_judge
from swarmfs.selector.consensus.start import Start
from swarmfs.selector.executor import Executor
from swarmfs.selector.strategies import SearchSettings

# A column's place on its own counts as this many times further down than its place by the model. It still
# counts, since a model that is fitted on many columns and few rows can lean on noise.
_ALONE_DISCOUNT = 3
_LARGEST_LEARNED = 30  # in a larger mask, one column seldom moves the score of a sample of rows
_FEW_FOLDS = 2  # of a tall table, these hold enough unseen rows


def sees_more_than_swarms(criterion: Criterion, training_set: TrainingSet, effort: Effort) -> bool:
    """Whether trees rank the columns from all of a tall table, of which the swarms get only samples."""
    return criterion.model.has_tree_importances and training_rows(training_set) > 2 * effort.max_rows


def shortened(effort: Effort, budget: Budget) -> Effort:
    """For a model that `sees_more_than_swarms`. Swarms of large masks cost much and can add little to it."""
    if min(effort.sizes) <= _LARGEST_LEARNED or budget.max_iter or budget.max_evaluations:
        return effort
    max_iter = max(1, effort.max_iter * _LARGEST_LEARNED // min(effort.sizes) - 1)
    return replace(effort, n_folds=min(effort.n_folds, _FEW_FOLDS), max_iter=max_iter)


@dataclass(frozen=True)
class ModelLedRanker(Ranker):
    """The swarms start from the model's importances.

    Where it `defers`, the model's own ranking also stands, unless unseen rows clearly favour the swarms'.
    """

    defers: bool = False

    def run(
        self, split_sets: Sequence[SplitSet], settings: SearchSettings, executor: Executor, stage: int = 0
    ) -> list[Ranking]:
        found = [self._importances(each, executor.device) for each in split_sets]
        led = [
            each._replace(
                starts=[_led(start, merits) for start, merits in zip(each.starts, own, strict=False)]
            )
            for each, own in zip(split_sets, found, strict=True)
        ]
        rankings = super().run(led, settings, executor, stage)
        for i, (each, own) in enumerate(zip(split_sets, found, strict=True)):
            if self.defers and all(merits is not None for merits in own):
                orders = np.argsort(-np.array(own), axis=1, kind="stable")
                is_stopped = rankings[i].results[0].stopped in ("interrupted", "max_time", "callback")
                if is_stopped or not self._is_ahead(each, rankings[i].orders, orders, executor.device):
                    rankings[i] = rankings[i]._replace(orders=orders)
        return rankings

    def _importances(self, split_set: SplitSet, device: Device) -> list[np.ndarray | None]:
        """Of the bits, from each split's training rows and, if it defers, lastly from all the rows."""
        training_set, space = split_set.training_set, self.space

        def of_bits(rows: np.ndarray) -> np.ndarray | None:
            found = self.criterion.model.importances(training_set, rows, device)
            return None if found is None else _by_bit(space, found)

        trains = [train for train, _ in split_set.splits]
        if not self.defers:
            first = of_bits(trains[0])
            return [first, *(None if first is None else of_bits(train) for train in trains[1:])]
        # These fits are slow, and tree libraries let other threads run meanwhile.
        with one_thread(), ThreadPoolExecutor(getattr(device, "threads", 1)) as pool:
            return list(pool.map(of_bits, [*trains, training_set.rows]))

    def _is_ahead(self, split_set: SplitSet, ours: np.ndarray, theirs: np.ndarray, device: Device) -> bool:
        """Whether the top of `ours` beats that of `theirs` on unseen rows, when fitted on all the others."""
        training_set, splits, _ = split_set
        size = [self.space.n_kept + self.effort.sizes[len(self.effort.sizes) // 2]]
        judges = np.flatnonzero(can_judge(self.criterion.metric, training_set, splits))[:_FEW_FOLDS]
        if not len(judges):
            return False
        folds = [(training_set, Folds(training_set.rows, [splits[f][1]], [splits[f][0]])) for f in judges]
        masks = [[prefixes(self.space, orders[f], size)[0] for orders in (ours, theirs)] for f in judges]
        scores = Scorer(self.criterion, folds, device).on_host(pack(np.array(masks))).mean(axis=0)
        # The most that the standard error of an accuracy can be.
        doubt = 0.5 / np.sqrt(sum(len(splits[f][1]) for f in judges))
        return bool(scores[0] > scores[1] + doubt * self.criterion.error_scale(training_set)[1])


def _by_bit(space: Space, importances: np.ndarray) -> np.ndarray:
    """The mean over each bit's columns."""
    is_free = space.bit_of_feature >= 0
    return np.bincount(space.bit_of_feature[is_free], importances[is_free], space.n_bits) / space.weights


def _led(start: Start, merits: np.ndarray | None) -> Start:
    if merits is None:
        return start
    # Many importances may be 0, and those bits keep their order.
    by_model = np.argsort(np.lexsort((start.ranks, -merits)))
    return start._replace(ranks=rank(-np.minimum(by_model, _ALONE_DISCOUNT * (start.ranks + 0.5))))
