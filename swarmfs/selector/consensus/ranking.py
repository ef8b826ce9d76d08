"""Ranking the columns: a swarm for each split and mask size learns how often each is worth including."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from swarmfs.algorithms.consensus import SampledSwarm, chances
from swarmfs.data.device_table import DeviceTable
from swarmfs.data.folds import Split
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Device
from swarmfs.kernels.ranking.orders import best_first, places_in, rank
from swarmfs.scoring.criterion import Criterion
from swarmfs.search.loop import Callback, SearchResult, Snapshot
from swarmfs.search.space import Space
from swarmfs.seeds import derive
from swarmfs.selector.batch import Batch
from swarmfs.selector.consensus.effort import Effort
from swarmfs.selector.consensus.splits import inner_validation, make_splits, sample_rows
from swarmfs.selector.consensus.start import Start, find_starts
from swarmfs.selector.executor import Executor
from swarmfs.selector.strategies import SearchSettings

_TRIES_TO_EXPLORE = 25  # masks that must hold an average column, before a swarm may try low-ranked ones
_SAMPLES_A_POOL = 8  # a swarm's generations draw their rows from a pool this many times as large
_ODDS_WEIGHT = 0.02  # probabilities are capped, and beyond the cap only the odds tell bits apart
_PLACES_A_COLUMN = 2 / 3  # masks of 30 columns decide the ranking up to place 20
_BYTES_A_CELL = 50  # for each column and each row of a swarm


class SplitSet(NamedTuple):
    """A training set, its splits, and where the swarms of each split start."""

    training_set: TrainingSet
    splits: list[Split]
    starts: list[Start]


def make_split_sets(
    table: DeviceTable, space: Space, effort: Effort, row_limit: int | None = None, correlates: bool = False
) -> list[SplitSet]:
    """For each of the table's training sets. With `row_limit`, the starts come from a sample of the rows."""
    splits = {each: make_splits(each, effort) for each in table.offsets}
    trains = [
        (
            each,
            sample_rows(each, train, row_limit, row_limit, each.seed, balances=True) if row_limit else train,
        )
        for each, own in splits.items()
        for train, _ in own
    ]
    starts = iter(find_starts(table, space, trains, correlates))
    return [SplitSet(each, own, [next(starts) for _ in own]) for each, own in splits.items()]


def with_total(lines: np.ndarray) -> np.ndarray:
    """A line for each split, followed by their sum."""
    return np.concatenate([lines, lines.sum(axis=0)[None]])


def by_training_set(lines: np.ndarray, split_sets: Sequence[SplitSet]) -> list[np.ndarray]:
    """Cuts a batch's lines apart. A training set has one for each split, and a last one from all of them."""
    return np.split(lines, np.cumsum([len(each.splits) + 1 for each in split_sets[:-1]], dtype=int))


class Ranking(NamedTuple):
    orders: np.ndarray  # the bits, best first: a line for each split, and a last one from all the splits
    results: list[SearchResult]


@dataclass(frozen=True)
class Ranker:
    criterion: Criterion
    space: Space
    effort: Effort
    pools_rows: bool = False  # each swarm keeps to a sample of a tall table, rich in the rare classes

    def bytes_for(self, training_set: TrainingSet) -> int:
        return self.effort.n_swarms * _BYTES_A_CELL * (self.space.n_features + len(training_set.rows))

    def run(
        self, split_sets: Sequence[SplitSet], settings: SearchSettings, executor: Executor, stage: int = 0
    ) -> list[Ranking]:
        """`settings.budget` is for all the swarms of one training set. Each `stage` has seeds of its own."""
        found, sizes = iter(executor.search(self._batch(split_sets, settings, stage))), self.effort.sizes
        results = [[next(found) for _ in range(len(each.splits) * len(sizes))] for each in split_sets]
        merits = []
        for each, own in zip(split_sets, results, strict=True):
            odds = np.array([result.state.get("odds", np.ones(0)).ravel() for result in own])
            odds = odds[:, : self.space.n_bits].reshape(len(each.splits), len(sizes), -1)
            # This is done on the host, since a GPU's logarithm may round differently.
            merits.append(with_total(chances(odds) + _ODDS_WEIGHT * np.log1p(odds)))
        orders = _order_bits(executor.device, np.concatenate(merits), sizes)
        return list(map(Ranking, by_training_set(orders, split_sets), results))

    def _batch(self, split_sets: Sequence[SplitSet], settings: SearchSettings, stage: int) -> Batch:
        effort, space = self.effort, self.space
        validations, seeds, priors = [], [], []
        for training_set, splits, starts in split_sets:
            for f, ((train, _), start) in enumerate(zip(splits, starts, strict=True)):
                inner = None
                for i, size in enumerate(effort.sizes):
                    seeds.append(derive(training_set.seed, 2, f, i + stage * len(effort.sizes)))
                    rows = self._pool(training_set, train, seeds[-1])
                    if inner is None or rows is not train:
                        inner = inner_validation(
                            self.criterion, training_set, rows, derive(training_set.seed, 1, f)
                        )
                    validations.append(inner)
                    # Every other swarm also tries the low-ranked columns, if it can try each often.
                    n_tries = size * effort.n_particles * effort.max_iter
                    priors.append(
                        start.odds(size, i % 2 == 0 and n_tries >= _TRIES_TO_EXPLORE * space.n_bits)
                    )
        rule = SampledSwarm(np.array(priors), np.resize(np.array(effort.sizes, float), len(seeds)))
        budget = replace(
            settings.budget.divided(effort.n_swarms), n_particles=effort.n_particles, max_iter=effort.max_iter
        )
        callback = settings.callback and _once_a_generation(settings.callback, stage)
        return Batch(self.criterion, validations, seeds, space, rule, budget, 0.0, effort.max_rows, callback)

    def _pool(self, training_set: TrainingSet, train: np.ndarray, seed: int) -> np.ndarray:
        if not self.pools_rows:
            return train
        n_rows = self.effort.max_rows
        return sample_rows(training_set, train, n_rows, _SAMPLES_A_POOL * n_rows, seed, balances=True)


def _once_a_generation(callback: Callback, stage: int) -> Callback:
    """The user asked for one search, so only its first swarm reports."""
    latest = -1

    def report(snapshot: Snapshot) -> Any:
        nonlocal latest
        is_new, latest = snapshot.generation > latest, snapshot.generation
        return is_new and callback(snapshot._replace(run=stage))

    return report


def _order_bits(device: Device, merits: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """The bits, best first, from their merits in some swarms: [lines, mask sizes (rising), bits].

    Weak columns drown a strong one in a large mask, so the first places are given by the small masks alone.
    """
    xp, (n_lines, _, n_bits) = device.xp, merits.shape
    with device.active():
        by_size, totals = device.put(merits), xp.zeros((n_lines, n_bits))
        placed = xp.zeros((n_lines, 0), np.int64)
        for level, size in enumerate(sizes):
            totals += by_size[:, level]
            n_places = n_bits if level == len(sizes) - 1 else min(int(size * _PLACES_A_COLUMN + 1e-9), n_bits)
            if (n_new := n_places - placed.shape[1]) > 0:
                newly_placed = best_first(totals, xp)[:, :n_new]
                totals[xp.arange(n_lines)[:, None], newly_placed] = -np.inf
                placed = xp.concatenate([placed, newly_placed], axis=1)
        return device.get(placed)


def rank_columns(space: Space, order: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """1 for the best column. Kept columns come first, then the other `chosen` ones, each as in `order`."""
    places = np.append(places_in(order), len(order))[space.bit_of_feature]
    return 1 + rank(np.where(space.kept, np.inf, chosen * (len(order) + 1) - places))


def mean_history(results: Sequence[SearchResult]) -> np.ndarray:
    history = max((result.history for result in results), key=len).copy()
    generations = np.arange(len(history))
    padded = np.array(
        [result.history.view((float, 2)).take(generations, 0, mode="clip") for result in results]
    )
    history["best"], history["mean"] = padded.mean(axis=0).T
    return history


def why_stopped(results: Sequence[SearchResult]) -> str:
    """Whatever cut a swarm short, else the limit that the longest one reached."""
    reasons = ("patience", "max_iter", "max_evaluations", "max_time", "callback", "interrupted")
    return max((result.stopped for result in results), key=reasons.index)
