"""Ranking the columns by a forest's importances, in rounds that each drop the least important."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from swarmfs.data.device_table import DeviceTable
from swarmfs.data.features import blocks
from swarmfs.data.target import Target
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import Job, Jobs
from swarmfs.kernels.packing import pack_on_device
from swarmfs.kernels.ranking.orders import best_first, rank
from swarmfs.models.forest import Forest
from swarmfs.search.space import Space
from swarmfs.seeds import derive
from swarmfs.selector.consensus.effort import FEWEST_ROWS
from swarmfs.selector.consensus.ranking import SplitSet, with_total
from swarmfs.selector.consensus.splits import sample_rows
from swarmfs.selector.consensus.start import Start

# On the benchmark's tables, these rounds were worth 4 points at ten columns over one forest on all of them.
_SHRINK, _LAST_COLUMNS = 4, 12  # each round keeps a quarter of the columns, down to this many
_MEMORY = 0.3  # what the earlier rounds still count for
_TREES = 100
_MOST_COLUMNS, _MOST_ROWS = 1000, 1000  # that a split's forests see: the best at the start, and a sample


def bytes_a_split(training_set: TrainingSet) -> int:
    """Its binned sample, once alone and once in the stack."""
    return 2 * min(training_set.features.n_columns, _MOST_COLUMNS) * min(len(training_set.rows), _MOST_ROWS)


def rank_by_forest(table: DeviceTable, split_sets: Sequence[SplitSet], space: Space, device: Device) -> Array:
    """The bits, best first, on the device: a line for each split, and a last one for each training set."""
    forest, owners = (
        Forest(_TREES, min_samples_leaf=2, max_features="sqrt"),
        split_sets[0].training_set.preparation.owners,
    )
    samples = [
        (training_set, sample_rows(training_set, train, FEWEST_ROWS, _MOST_ROWS, seed, balances=True), seed)
        for training_set, splits, _ in split_sets
        for f, (train, _) in enumerate(splits)
        for seed in [derive(training_set.seed, 6, f)]
    ]
    # Each split has rows of its own in the stack, so its columns need not be the others'. All get as many.
    width = max(len(rows) for _, rows, _ in samples)
    places, targets, jobs = np.full((len(samples), width), -1), [], []
    for i, (training_set, rows, seed) in enumerate(samples):
        places[i, : len(rows)] = table.places(training_set, rows)
        targets.append(training_set.target.at(rows.take(np.arange(width), mode="clip")))
        jobs.append([Job(rows[:0], i * width + np.arange(len(rows)), seed=seed)])
    columns = _promising_columns(
        table.device, space, owners, [own for each in split_sets for own in each.starts]
    )
    loaded = forest.open(
        device, _bins(forest, table, columns, table.device.put(places)), Target.joined(targets)
    )
    importances = _in_rounds(loaded.bind(Jobs.stack(jobs)), device, columns.shape)
    bits = space.bit_of_feature[owners][table.device.get(columns)]  # -1 if it is kept
    by_split = (
        np.bincount(own + 1, part, space.n_bits + 1)[1:] for own, part in zip(bits, importances, strict=True)
    )
    merits = [with_total(np.array([next(by_split) for _ in each.splits])) for each in split_sets]
    ranks = [with_total(np.array([start.ranks for start in each.starts])) for each in split_sets]
    # The start decides among the unimportant.
    xp, by_start = device.xp, best_first(-device.put(np.concatenate(ranks)), device.xp)
    by_merit = best_first(xp.take_along_axis(device.put(np.concatenate(merits)), by_start, axis=1), xp)
    return xp.take_along_axis(by_start, by_merit, axis=1)


def _promising_columns(device: Device, space: Space, owners: np.ndarray, starts: list[Start]) -> Array:
    """The prepared columns that each split's forest gets."""
    bits, places = space.bit_of_feature[owners], np.full((len(starts), space.n_bits + 1), -1, np.int32)
    for own, start in zip(places, starts, strict=True):
        own[:-1] = start.ranks
        own[start.paired] = -1
    eligible = np.flatnonzero((bits >= 0) | space.kept[owners])
    places, eligible, bits = device.put_all(places, eligible, bits[eligible])
    return eligible[best_first(-places[:, bits], device.xp)[:, :_MOST_COLUMNS]]


def _bins(forest: Forest, table: DeviceTable, columns: Array, places: Array) -> Array:
    """The splits' binned samples, end to end: [columns, rows]. A place of -1 is padding."""
    xp, (n_splits, n_columns), n_rows = table.device.xp, columns.shape, places.shape[1]
    bins = xp.empty((n_columns, n_splits, n_rows), np.uint8)
    for block in blocks(n_splits, n_columns * n_rows):
        values = table.gather(columns[block], xp.maximum(places[block], 0))
        values = xp.where(places[block, None] < 0, np.float32(np.inf), values).reshape(-1, n_rows)
        bins[:, block] = (
            forest.encode(values, values, table.device).reshape(-1, n_columns, n_rows).swapaxes(0, 1)
        )
    return bins.reshape(n_columns, -1)


def _in_rounds(forests: Any, device: Device, shape: tuple[int, int]) -> np.ndarray:
    """Importances [splits, columns], in which a later round counts for more."""
    xp = device.xp
    total, masks, size = xp.zeros(shape), xp.ones(shape, bool), shape[1]
    while True:
        shares = forests.importances(pack_on_device(masks, xp)[:, None], float(size))[:, 0, 0]
        total = _MEMORY * total + shares
        if size <= _LAST_COLUMNS:
            return device.get(total)
        size = max(size // _SHRINK, _LAST_COLUMNS)
        masks = rank(shares + masks, xp) < size
