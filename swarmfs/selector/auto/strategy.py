"""Selection by consensus, with a choice of model.

1. On each fold's training rows the columns are ranked three times: by swarms that ridge regression judges, by
   swarms that k-NN judges, and by a forest's importances. The three rankings are also merged into one.
2. A candidate is a model with a subset: the top of its judge's ranking, or the top of the merged ranking,
   which for a few columns is searched as a panel.
3. Each fold's unseen rows score every candidate. The best is made again from the rankings of all the folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from swarmfs.data.device_table import DeviceTable, shared_table
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Device
from swarmfs.kernels.packing import unpack
from swarmfs.kernels.ranking.orders import best_first, places_in
from swarmfs.selector.auto import importance
from swarmfs.selector.auto.candidates import Candidates, Orders
from swarmfs.selector.auto.choice import Standings
from swarmfs.selector.auto.first_use import compile_kernels
from swarmfs.selector.auto.markers import find_markers
from swarmfs.selector.auto.regression import rank_by_regression
from swarmfs.selector.auto.trials import Outcome, Trials
from swarmfs.selector.consensus.front import score_front
from swarmfs.selector.consensus.panels import PanelSearch
from swarmfs.selector.consensus.ranking import (
    Ranker,
    Ranking,
    SplitSet,
    by_training_set,
    make_split_sets,
    rank_columns,
)
from swarmfs.selector.consensus.size import nothing_scored
from swarmfs.selector.consensus.splits import can_judge
from swarmfs.selector.consensus.strategy import interruptible, ranked_only
from swarmfs.selector.executor import Executor
from swarmfs.selector.selection import FoldMask, FrontPoint, Selection
from swarmfs.selector.strategies import Strategy

_MERGE_OFFSET = 3.0  # a ranking gives a bit 1 / (place + this) points
_START_ROWS = 6144
_LINEAR = 0  # its place among the contenders


class Judge(NamedTuple):
    """A quick model that ranks the columns and searches panels."""

    ranker: Ranker
    panels: PanelSearch


@dataclass(frozen=True)
class ByModelChoice(Strategy):
    judges: tuple[Judge, ...]  # their efforts have the same splits
    candidates: Candidates
    seeks_markers: bool
    regresses: bool  # one regression ranks too, and gives the linear model its own list
    front_ns: float  # the time for scoring one training set's front

    def bytes_for(self, training_set: TrainingSet) -> int:
        forests = self.judges[0].ranker.effort.n_splits * importance.bytes_a_split(training_set)
        return forests + sum(judge.ranker.bytes_for(training_set) for judge in self.judges)

    def select(self, training_sets: Sequence[TrainingSet], executor: Executor) -> list[Selection]:
        models = [judge.ranker.criterion.model for judge in self.judges]
        models += [each.stand_in for each in self.candidates.contenders]
        compile_kernels(models, training_sets[0].target, executor.device)
        with shared_table(training_sets, executor.device) as table:
            return self._select(table, executor)

    def _select(self, table: DeviceTable, executor: Executor) -> list[Selection]:
        effort, device = self.judges[0].ranker.effort, executor.device
        split_sets = make_split_sets(table, self.space, effort, _START_ROWS, correlates=True)
        rankings = self._rank(split_sets, executor)
        selections = [
            self._ranked_only(each.training_set, own)
            for each, *own in zip(split_sets, *rankings, strict=True)
        ]
        with interruptible(selections):
            if len(rankings) < len(self.judges) or selections[0].stopped == "interrupted":
                raise KeyboardInterrupt
            self._choose(split_sets, self._merge(table, split_sets, rankings, device), selections, device)
        with interruptible(selections):
            for each in selections if self.settings.scores_front else ():
                score_front(each, self.criterion.metric, device, self.front_ns)
        return selections

    def _rank(self, split_sets: list[SplitSet], executor: Executor) -> list[list[Ranking]]:
        """For each judge, each training set's ranking. Ctrl-C leaves out the later judges."""
        rankings: list[list[Ranking]] = []
        settings, budget = self.settings, self.settings.budget.divided(len(self.judges))
        for stage, judge in enumerate(self.judges):
            # The clock runs on from one stage to the next, so this gives each an even share of the time.
            max_time = budget.max_time and budget.max_time * (stage + 1) / len(self.judges)
            settings = replace(settings, budget=replace(budget, max_time=max_time))
            try:
                rankings.append(judge.ranker.run(split_sets, settings, executor, stage))
            except KeyboardInterrupt:
                if not rankings:
                    raise
                break
            reasons = {result.stopped for ranking in rankings[-1] for result in ranking.results}
            if "interrupted" in reasons:
                break
            if "callback" in reasons:  # the later swarms then stop at their start
                settings = replace(settings, callback=lambda snapshot: True)
        return rankings

    def _ranked_only(self, training_set: TrainingSet, rankings: list[Ranking]) -> Selection:
        """The linear model on its judge's ranking, in case Ctrl-C leaves no more."""
        linear = self.candidates.contenders[_LINEAR]
        ranking = Ranking(
            rankings[linear.judge].orders, [result for own in rankings for result in own.results]
        )
        ranker = self.judges[linear.judge].ranker
        return ranked_only(ranker, linear.model, self.space, linear.trial.sizes, training_set, ranking)

    def _merge(
        self, table: DeviceTable, split_sets: list[SplitSet], rankings: list[list[Ranking]], device: Device
    ) -> Orders:
        xp, own = device.xp, [np.concatenate([ranking.orders for ranking in each]) for each in rankings]
        others = []
        if self.regresses:
            others.append(own[ridge := self.candidates.contenders[_LINEAR].judge])
            own[ridge] = np.concatenate([rank_by_regression(table, each, self.space) for each in split_sets])
        if self.space.n_bits and not self.criterion.model.library:
            others.append(importance.rank_by_forest(table, split_sets, self.space, device))
        points = sum(1 / (places_in(device.put(orders), xp) + _MERGE_OFFSET) for orders in own + others)
        merged = device.get(best_first(points, xp))
        return Orders(
            merged, tuple(own), tuple(judge.panels.run(split_sets, merged, device) for judge in self.judges)
        )

    def _choose(
        self, split_sets: list[SplitSet], orders: Orders, selections: list[Selection], device: Device
    ) -> None:
        bits = by_training_set(self.candidates.bits(orders), split_sets)
        by_split = np.concatenate([own[:-1] for own in bits])
        # Any limit past twice the rows leaves both sides of a split whole.
        whole, contenders = (
            2 * max(len(each.training_set.rows) for each in split_sets),
            self.candidates.contenders,
        )
        limits = [min(each.trial.row_limit, whole) for each in contenders]
        trials = {limit: Trials(self.criterion.metric, split_sets, limit) for limit in set(limits)}
        by_contender = [
            trials[limits[place]].run(each.stand_in, by_split[:, self.candidates.owners == place], device)
            for place, each in enumerate(contenders)
        ]
        outcomes = [Outcome.joined(parts) for parts in zip(*by_contender, strict=True)]
        merged = [own[-1] for own in by_training_set(orders.merged, split_sets)]
        markers: list[tuple[np.ndarray | None, int]] = [(None, 0)] * len(split_sets)
        if self.seeks_markers:
            n_observations = np.array([each.n_observations for each in outcomes])
            training_sets = [each.training_set for each in split_sets]
            markers = find_markers(training_sets, self.space, merged, n_observations, device)
        n_in_panels = sum(judge.panels.n_masks for judge in self.judges)
        for t, selection in enumerate(selections):
            (marked, n_tested), splits = markers[t], split_sets[t].splits
            self._conclude(selection, split_sets[t], bits[t], outcomes[t], marked)
            selection.ranking = rank_columns(self.space, merged[t], selection.mask)
            selection.n_evaluations += (
                len(bits[t]) * n_in_panels + len(splits) * len(self.candidates.sizes) + n_tested
            )

    def _conclude(
        self,
        selection: Selection,
        split_set: SplitSet,
        bits: np.ndarray,
        outcome: Outcome,
        markers: np.ndarray | None,
    ) -> None:
        """`bits` holds the candidates' masks for each split, and lastly for all of them."""
        space, sizes, owners = self.space, self.candidates.sizes, self.candidates.owners
        is_judged = can_judge(self.criterion.metric, split_set.training_set, split_set.splits).any()
        if not np.isfinite(outcome.losses + outcome.scores if is_judged else outcome.losses).any():
            raise nothing_scored(self.criterion)
        standings = Standings(self.candidates, outcome, self.settings.size_penalty)
        best = {size: standings.best_of(sizes == size) for size in np.unique(sizes).tolist()}
        chosen, is_marked = int(sizes[standings.winner]), False
        if markers is not None and (size := int(markers.sum())) in best:
            # The tests that found them are linear, so only the linear model can vouch for dropping columns.
            adds_only = bool(markers[unpack(bits[-1, best[chosen]], space.n_features)].all())
            alike = (sizes == size) & (adds_only | (owners == _LINEAR))
            if is_marked := standings.yields_to_markers(candidate := standings.best_of(alike), adds_only):
                chosen, best[size] = size, candidate
        wanted = best if self.settings.scores_front else [chosen]
        masks = {size: unpack(bits[:, best[size]], space.n_features) for size in wanted}
        if is_marked:
            masks[chosen][-1] = markers

        models = [each.model for each in self.candidates.contenders]
        selection.front = {size: FrontPoint(own[-1].copy(), np.nan) for size, own in masks.items()}
        selection.models, selection.size = {size: models[owners[i]] for size, i in best.items()}, chosen
        selection.fold_masks = {
            size: [FoldMask(*split, mask) for split, mask in zip(split_set.splits, own[:-1], strict=True)]
            for size, own in masks.items()
        }
        if is_judged:
            selection.size_curve = {size: float(outcome.scores[i]) for size, i in best.items()}
            selection.model_scores = {
                model.name: float(outcome.scores[standings.best_of(owners == place)])
                for place, model in enumerate(models)
            }
