"""Ways to turn searches into a selection. Consensus has a package of its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from swarmfs.algorithms import Algorithm
from swarmfs.algorithms.exhaustive import Exhaustive
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.ranking.orders import rank
from swarmfs.scoring.criterion import Criterion
from swarmfs.search.loop import Budget, Callback, SearchResult, bytes_per_swarm
from swarmfs.search.space import Space
from swarmfs.seeds import derive
from swarmfs.selector.batch import Batch
from swarmfs.selector.executor import Executor
from swarmfs.selector.selection import FrontPoint, Selection


@dataclass(frozen=True)
class SearchSettings:
    budget: Budget
    size_penalty: float
    callback: Callback | None = None
    scores_front: bool = True  # False spares the time where only the chosen subset, unscored, is of use


@dataclass(frozen=True)
class Strategy(ABC):
    """It is planned for one training set. Training sets whose strategies are equal can share a batch."""

    criterion: Criterion
    space: Space
    settings: SearchSettings

    @abstractmethod
    def select(self, training_sets: Sequence[TrainingSet], executor: Executor) -> list[Selection]:
        """A selection for each training set. None depends on the other training sets."""

    @abstractmethod
    def bytes_for(self, training_set: TrainingSet) -> int:
        """About how much memory its searches take for one training set, apart from the table."""


@dataclass
class SelectionOfOneSwarm(Selection):
    evaluation_totals: np.ndarray = field(kw_only=True)  # masks proposed by the end of each generation


@dataclass(frozen=True)
class BestMask(Strategy):
    """One swarm for each training set. The result is the best mask that it scored."""

    algorithm: Algorithm

    def select(self, training_sets: Sequence[TrainingSet], executor: Executor) -> list[Selection]:
        batch = Batch(
            self.criterion,
            [(each, each.folds) for each in training_sets],
            [derive(each.seed, 0) for each in training_sets],
            self.space,
            self.algorithm,
            self.settings.budget,
            self.settings.size_penalty,
            callback=self.settings.callback,
        )
        return list(map(self._selection, training_sets, executor.search(batch)))

    def bytes_for(self, training_set: TrainingSet) -> int:
        return bytes_per_swarm(self.space, self.algorithm, self.settings.budget)

    def _selection(self, training_set: TrainingSet, result: SearchResult) -> Selection:
        best, unit = self.criterion.error_scale(training_set)
        size = int(result.mask.sum())
        points = sorted({**result.front, size: (result.mask, result.error)}.items())
        front = {size: FrontPoint(mask, best - error * unit) for size, (mask, error) in points}
        models = dict.fromkeys(front, self.criterion.model)
        return SelectionOfOneSwarm(
            training_set, models, front, size, result.history, result.n_evaluations, result.stopped,
            evaluation_totals=result.evaluation_totals,
        )  # fmt: skip


@dataclass(frozen=True)
class EveryMask(Strategy):
    """Scores all `n_masks` allowed masks."""

    n_masks: int

    def select(self, training_sets: Sequence[TrainingSet], executor: Executor) -> list[Selection]:
        # Several generations give progress reports and checkpoints something to count.
        n_generations = max(1, min(self.n_masks // 16, 32))
        n_particles = max(2, self.n_masks // n_generations)
        budget = Budget(n_particles, n_generations, max_time=self.settings.budget.max_time)
        search = BestMask(self.criterion, self.space, replace(self.settings, budget=budget), Exhaustive())
        selections = search.select(training_sets, executor)
        for selection in selections:
            wins = np.mean([point.mask for point in selection.front.values()], axis=0)
            selection.ranking = 1 + rank(selection.mask + wins / 2)
        return selections

    def bytes_for(self, training_set: TrainingSet) -> int:
        return 50 * (self.space.n_features + len(training_set.rows))
