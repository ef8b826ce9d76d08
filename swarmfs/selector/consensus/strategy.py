"""Selection by consensus, for one model.

1. For each fold and each of a few mask sizes, a swarm learns an inclusion probability for every column from
   that fold's training rows.
2. A fold's probabilities rank the columns. Its subset of each size is the top of that ranking or, for a few
   columns, a panel chosen from the top. The fold's unseen rows score these subsets.
3. The answer is made in the same way from the ranking by all the swarms, at the size that those rows favour.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from swarmfs.algorithms.consensus import Consensus
from swarmfs.data.device_table import shared_table
from swarmfs.data.folds import Folds
from swarmfs.data.passed_target import Passed
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Device
from swarmfs.kernels.packing import unpack
from swarmfs.models.base import Model
from swarmfs.scoring.criterion import Criterion
from swarmfs.scoring.scorer import Scorer
from swarmfs.search.space import Space
from swarmfs.seeds import derive
from swarmfs.selector.consensus.effort import Effort, allowance_ns, count_all_masks, plan_effort
from swarmfs.selector.consensus.front import PROMPT_NS, score_front
from swarmfs.selector.consensus.loss import smooth_criterion
from swarmfs.selector.consensus.own_importances import ModelLedRanker, sees_more_than_swarms, shortened
from swarmfs.selector.consensus.panels import Panels, PanelSearch, with_panels
from swarmfs.selector.consensus.ranking import (
    Ranker,
    Ranking,
    SplitSet,
    by_training_set,
    make_split_sets,
    mean_history,
    rank_columns,
    why_stopped,
)
from swarmfs.selector.consensus.size import (
    Trial,
    candidate_sizes,
    choose_size,
    packed_prefixes,
    plan_trial,
    prefixes,
    standard_error,
)
from swarmfs.selector.consensus.splits import can_judge
from swarmfs.selector.executor import Executor
from swarmfs.selector.selection import FoldMask, FrontPoint, Selection
from swarmfs.selector.strategies import EveryMask, SearchSettings, Strategy

# Panels, sizes and the front may each take this share of what the swarms may, in time and in evaluations.
STEP_SHARE = 0.25


def plan_consensus(
    criterion: Criterion,
    space: Space,
    settings: SearchSettings,
    options: Consensus,
    training_set: TrainingSet,
) -> Strategy:
    budget = settings.budget
    if n_masks := count_all_masks(criterion, training_set, space, budget):
        return EveryMask(criterion, space, settings, n_masks)
    effort = plan_effort(criterion, training_set, space, budget, options)
    is_led = criterion.model.reads_raw_table and not training_set.released_rules
    if defers := is_led and sees_more_than_swarms(criterion, training_set, effort):
        effort = shortened(effort, budget)
    step_ns = STEP_SHARE * allowance_ns(criterion, training_set)
    step_masks = STEP_SHARE * (budget.max_evaluations or np.inf)
    is_passed = isinstance(training_set.target, Passed)  # only its own scorer can judge it
    panels = PanelSearch(criterion if is_passed else smooth_criterion(criterion.model, training_set), space)
    if not training_set.released_rules:
        panels = panels.within(training_set, effort, step_ns, step_masks)
    n_scorings = 2 * effort.n_splits + 1  # of each size: as a prefix, as a panel, and for the front
    sizes = candidate_sizes(training_set, space, step_masks / n_scorings)
    trial = plan_trial(criterion, training_set, sizes, step_ns / effort.n_splits)
    if budget.max_evaluations:
        budget = budget.divided(1, (effort.n_splits + 1) * panels.n_masks + n_scorings * len(trial.sizes))
        effort = plan_effort(
            criterion, training_set, space, budget, replace(options, n_repeats=effort.n_repeats)
        )
    ranker = (
        ModelLedRanker(criterion, space, effort, defers=defers)
        if is_led
        else Ranker(criterion, space, effort)
    )
    return ByConsensus(criterion, space, replace(settings, budget=budget), ranker, panels, trial)


@dataclass(frozen=True)
class ByConsensus(Strategy):
    ranker: Ranker
    panels: PanelSearch
    trial: Trial

    @property
    def effort(self) -> Effort:
        return self.ranker.effort

    def bytes_for(self, training_set: TrainingSet) -> int:
        return self.ranker.bytes_for(training_set)

    def select(self, training_sets: Sequence[TrainingSet], executor: Executor) -> list[Selection]:
        with shared_table(training_sets, executor.device) as table:
            return self._select(make_split_sets(table, self.space, self.effort), executor)

    def _select(self, split_sets: list[SplitSet], executor: Executor) -> list[Selection]:
        training_sets = [each.training_set for each in split_sets]
        rankings = self.ranker.run(split_sets, self.settings, executor)
        selections = [
            ranked_only(self.ranker, self.criterion.model, self.space, self.trial.sizes, each, ranking)
            for each, ranking in zip(training_sets, rankings, strict=True)
        ]
        with interruptible(selections):
            if selections[0].stopped != "interrupted" or self._is_prompt(training_sets):
                self._choose(split_sets, rankings, selections, executor.device)
            for selection in selections if self.settings.scores_front else ():
                spare_ns = STEP_SHARE * allowance_ns(self.criterion, selection.training_set)
                score_front(selection, self.criterion.metric, executor.device, spare_ns)
        return selections

    def _is_prompt(self, training_sets: Sequence[TrainingSet]) -> bool:
        """Whether scoring the sizes is quick enough to be done after Ctrl-C."""
        costs = (
            self.criterion.mask_ns(each, each.folds, size)
            for each in training_sets
            for size in self.trial.sizes
        )
        return sum(costs) < PROMPT_NS

    def _choose(
        self, split_sets: list[SplitSet], rankings: list[Ranking], selections: list[Selection], device: Device
    ) -> None:
        sizes, orders = self.trial.sizes, [ranking.orders for ranking in rankings]
        search = replace(self.panels, n_pooled=0) if selections[0].stopped == "interrupted" else self.panels
        lines = np.concatenate(orders)
        subsets = by_training_set(self._subsets(lines, search.run(split_sets, lines, device)), split_sets)
        every_scores = self._score_sizes(split_sets, subsets, device)
        for t, selection in enumerate(selections):
            selection.n_evaluations += len(orders[t]) * search.n_masks + every_scores[t].size
            picks = self._pick_subsets(every_scores[t])
            *by_split, masks = unpack(subsets[t][:, picks], self.space.n_features)
            selection.front = {
                size: FrontPoint(mask.copy(), np.nan) for size, mask in zip(sizes, masks, strict=True)
            }
            selection.fold_masks = {
                size: [
                    FoldMask(*split, own[i])
                    for split, own in zip(split_sets[t].splits, by_split, strict=True)
                ]
                for i, size in enumerate(sizes)
            }
            if len(every_scores[t]):
                scores, penalty = every_scores[t][:, picks], self.settings.size_penalty
                selection.size_curve = dict(zip(sizes, scores.mean(axis=0).tolist(), strict=True))
                selection.size = choose_size(
                    self.criterion, selection.training_set, np.array(sizes), scores, penalty
                )
            selection.ranking = rank_columns(self.space, orders[t][-1], selection.mask)

    def _pick_subsets(self, scores: np.ndarray) -> np.ndarray:
        """For each size, its place in `_subsets`: the panel, unless the ranking's top is clearly ahead."""
        n_sizes, uses_panel = len(self.trial.sizes), np.ones(self._n_small, bool)
        if len(scores):
            with np.errstate(invalid="ignore"):  # a subset too small for a user's model scores -inf
                leads = scores[:, : self._n_small] - scores[:, n_sizes:]
                uses_panel = ~(leads.mean(axis=0) > standard_error(leads))
        return np.arange(n_sizes) + n_sizes * np.pad(uses_panel, (0, n_sizes - self._n_small))

    @property
    def _n_small(self) -> int:
        """How many of the sizes a panel may fill."""
        return sum(size <= self.panels.largest_size for size in self.trial.sizes)

    def _subsets(self, orders: np.ndarray, panels: Panels) -> np.ndarray:
        """Each line's packed masks: the top of the ranking at every size, then panels at the small sizes."""
        bits, small = packed_prefixes(self.space, orders, self.trial.sizes), self.trial.sizes[: self._n_small]
        return np.hstack([bits, with_panels(self.space, orders, panels, small)]) if small else bits

    def _score_sizes(
        self, split_sets: list[SplitSet], subsets: list[np.ndarray], device: Device
    ) -> list[np.ndarray]:
        """[splits, subsets] for each training set, leaving out the splits that the metric cannot judge."""
        validations, bits, seeds, ends = [], [], [], []
        for (training_set, splits, _), own in zip(split_sets, subsets, strict=True):
            for i, f in enumerate(np.flatnonzero(can_judge(self.criterion.metric, training_set, splits))):
                train, test = splits[f]
                validations.append((training_set, Folds(training_set.rows, [test], [train])))
                bits.append(own[f])
                seeds.append(derive(training_set.seed, 4, i))
            ends.append(len(bits))
        if not bits:
            return [np.zeros((0, 0))] * len(split_sets)
        scorer = Scorer(self.criterion, validations, device, self.trial.row_limit, seeds)
        return np.split(scorer.on_host(np.array(bits)), ends[:-1])


@contextmanager
def interruptible(selections: Sequence[Selection]) -> Iterator[None]:
    """Ctrl-C ends the block, and leaves the selections as far as they have come."""
    try:
        yield
    except KeyboardInterrupt:
        for each in selections:
            each.stopped = "interrupted"


def ranked_only(
    ranker: Ranker,
    model: Model,
    space: Space,
    sizes: Sequence[int],
    training_set: TrainingSet,
    ranking: Ranking,
) -> Selection:
    """What is known before unseen rows have had their say, and all that Ctrl-C may leave.

    The subsets are the top of the ranking, and the size is that of the middle swarms.
    """
    masks = dict(zip(sizes, prefixes(space, ranking.orders[-1], sizes), strict=True))
    size = min(sizes, key=lambda size: abs(size - space.n_kept - np.median(ranker.effort.sizes)))
    return Selection(
        training_set,
        models=dict.fromkeys(sizes, model),
        front={size: FrontPoint(mask, np.nan) for size, mask in masks.items()},
        size=size,
        history=mean_history(ranking.results),
        n_evaluations=sum(result.n_evaluations for result in ranking.results),
        stopped=why_stopped(ranking.results),
        ranking=rank_columns(space, ranking.orders[-1], masks[size]),
    )
