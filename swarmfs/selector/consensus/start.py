"""Where the consensus swarms start: quick rankings of the columns, on training rows only.

All the splits of a batch are ranked together on the table's device, with the splits on the first axis.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.spatial import distance

from swarmfs.data.device_table import DeviceTable
from swarmfs.data.features import blocks
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.ranking.orders import best_first, places_in, rank
from swarmfs.kernels.ranking.sums import sum_groups
from swarmfs.search.space import Space
from swarmfs.selector.consensus import pairs

_TARGET_LEVELS = 4  # a real-valued target is cut into this many classes
# A column's starting odds are (rank + offset) to a negative power. These did best of a few that were tried.
_RANK_OFFSET, _STEEP_POWER, _GENTLE_POWER = 20.0, 1.0, 0.6
_COLUMNS_FOR_DISTANCE = 500  # the best-ranked, which say how near two classes are
_NEAREST_CLASSES = 2
_CURVED_DISCOUNT = 3  # a place by class means counts as this many times further down than one by correlation


class Start(NamedTuple):
    """What one training set says about the search bits before any search."""

    ranks: np.ndarray  # 0 for the bit that separates the classes best on its own
    paired: np.ndarray  # the bits that separate them only with a partner

    def odds(self, size: int, explores: bool) -> np.ndarray:
        """Starting odds for masks of this size. They fall with rank, gently if the swarm `explores`."""
        odds = _odds_by_rank(len(self.ranks), size, _GENTLE_POWER if explores else _STEEP_POWER)[self.ranks]
        if len(self.paired):  # partners show their worth only in the masks that hold both
            odds[self.paired] = np.maximum(odds[self.paired], min(1.0, size / (2 * len(self.paired) + 1)))
        return odds


@lru_cache(maxsize=4)
def _odds_by_rank(n_bits: int, size: int, power: float) -> np.ndarray:
    odds = (np.arange(n_bits) + _RANK_OFFSET) ** -power
    return odds * (size / (odds.sum() or 1))  # with no bits there are no odds


class _Sample(NamedTuple):
    """One split's training rows."""

    places: np.ndarray  # in the table, rising
    y: np.ndarray
    by_class: list[np.ndarray]  # the places of each class that is present


def find_starts(
    table: DeviceTable,
    space: Space,
    trains: Sequence[tuple[TrainingSet, np.ndarray]],
    correlates: bool = False,
) -> list[Start]:
    """If it `correlates`, a straight-line relation to a real-valued target counts most."""
    samples = [_sample(table, *each) for each in trains]
    starts: dict[int, Start] = {}
    owners, has_classes = trains[0][0].preparation.owners, trains[0][0].target.n_classes > 0
    device, xp = table.device, table.device.xp
    for chosen in _alike(samples, len(owners)):
        own = [samples[i] for i in chosen]
        order = _order_columns(device, _class_means(table, own), has_classes)
        if correlates and not has_classes:
            order = xp.minimum(rank(_correlations(table, own), xp), _CURVED_DISCOUNT * (order + 0.5))
        starts.update(zip(chosen, _starts_from(table, space, owners, own, order), strict=True))
    return [starts[i] for i in range(len(samples))]


def _sample(table: DeviceTable, training_set: TrainingSet, train: np.ndarray) -> _Sample:
    target = training_set.target
    if target.weights is not None and target.weights[train].any():
        train = train[target.weights[train] > 0]
    train = train[training_set.position[train].argsort()]
    places, classes = table.places(training_set, train), (y := target.values[train])
    if not target.n_classes:
        classes = np.searchsorted(np.quantile(y, np.arange(1, _TARGET_LEVELS) / _TARGET_LEVELS), y)
    ordered, ends = places[classes.argsort(kind="stable")], np.bincount(classes).cumsum().tolist()
    return _Sample(places, y, [ordered[a:b] for a, b in zip([0, *ends], ends, strict=False) if a < b])


def _alike(samples: list[_Sample], n_columns: int) -> Iterator[list[int]]:
    """The samples' numbers, in lists that have one count of classes and take little memory."""
    for n_classes in sorted({len(each.by_class) for each in samples}):
        alike = [i for i, each in enumerate(samples) if len(each.by_class) == n_classes]
        yield from (alike[block] for block in blocks(len(alike), n_classes * n_columns))


def _starts_from(
    table: DeviceTable, space: Space, owners: np.ndarray, samples: list[_Sample], order: Array
) -> Iterator[Start]:
    """`order` has each prepared column's place, and a bit takes the best of its columns'."""
    device, xp, bit_of_column = table.device, table.device.xp, space.bit_of_feature[owners]
    best_places = xp.full((len(samples), space.n_bits + 1), np.inf)  # the first is for columns with no bit
    cells = xp.arange(len(samples))[:, None] * (space.n_bits + 1) + device.put(bit_of_column + 1)
    # CuPy would round floats to float32 here. No place is negative, so their bits are in the same order.
    xp.minimum.at(best_places.ravel().view(np.uint64), cells.ravel(), order.ravel().view(np.uint64))
    ranks = device.get(rank(-best_places[:, 1:], xp))
    screened = [[] if table.is_sparse else pairs.screened_rows(each.by_class) for each in samples]
    if any(screened):  # a kept column can be a partner too
        eligible = device.put(np.flatnonzero((bit_of_column >= 0) | space.kept[owners]))
        columns = eligible[best_first(-order[:, eligible], xp)[:, : pairs.MOST_COLUMNS]]
    for i, by_class in enumerate(screened):
        paired = pairs.NO_COLUMNS
        if by_class:
            paired = np.setdiff1d(bit_of_column[pairs.paired_columns(table, by_class, columns[i])], [-1])
        yield Start(ranks[i], paired)


def _sum_over_classes(terms: Array) -> Array:
    """[splits, classes, columns] -> [splits, columns], in one order on both devices."""
    return reduce(add, (terms[:, c] for c in range(terms.shape[1])))


def _class_means(table: DeviceTable, samples: list[_Sample]) -> Array:
    """Each column's class means, [splits, classes, columns], in units of its spread within the classes."""
    device, xp, groups = table.device, table.device.xp, [own for each in samples for own in each.by_class]
    counts = device.put(np.array([[[len(own)] for own in each.by_class] for each in samples]))
    sums, squares = (own.reshape(*counts.shape[:2], -1) for own in sum_groups(device, table.values, groups))
    squares -= sums * sums / counts
    within = xp.maximum(_sum_over_classes(squares), 0) / counts.sum(axis=1)
    sums /= counts
    sums /= xp.sqrt(within + 1e-6)[:, None]
    return sums


def _correlations(table: DeviceTable, samples: list[_Sample]) -> Array:
    """In proportion to the size of each column's correlation with the target."""
    device, xp, groups = table.device, table.device.xp, [each.places for each in samples]
    gaps = [each.y - each.y.mean() for each in samples]
    factors = [np.ones(len(own)) for own in gaps] + [own / (np.abs(own).max() or 1) for own in gaps]
    sums, squares = sum_groups(device, table.values, groups * 2, factors)
    n, counts = len(samples), device.put(np.array([[len(own)] for own in groups]))
    means = sums[:n] / counts
    return xp.abs(sums[n:]) / xp.sqrt(xp.maximum(squares[:n] / counts - means * means, 0) + 1e-6)


def _order_columns(device: Device, means: Array, in_turns: bool) -> Array:
    """Each column's place, by how far apart it puts the class means.

    Alone, that would fill the first places with columns for the one most distinct class. So `in_turns`, every
    other place goes to the best column for telling a class from one of its nearest.
    """
    xp, (n_splits, n_classes, n_columns) = device.xp, means.shape
    gaps = means - _sum_over_classes(means)[:, None] / n_classes
    order = best_first(_sum_over_classes(gaps * gaps) / n_classes, xp)
    places = places_in(order, xp).astype(np.float64)
    if not in_turns or n_classes <= 2:
        return places
    best = xp.take_along_axis(means, xp.sort(order[:, :_COLUMNS_FOR_DISTANCE])[:, None], axis=2)
    near = [_near_classes(own) for own in device.get(best)]
    # A shorter list is repeated up to the longest one's length, which changes no minimum.
    sides = np.array([np.resize(own, (max(map(len, near)), 2)) for own in near]).transpose(1, 2, 0)
    sides, n_pairs = device.put_all(sides, np.array([[len(own)] for own in near]))
    splits = xp.arange(n_splits)
    by_pair = (rank(xp.abs(means[splits, pair[0]] - means[splits, pair[1]]), xp) for pair in sides)
    return xp.minimum(places, (reduce(xp.minimum, by_pair) + 0.5) * n_pairs) + places / (2 * n_columns)


def _near_classes(means: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of a class and one of its nearest, from one split's `means` [classes, columns]."""
    apart = distance.squareform(distance.pdist(np.ascontiguousarray(means), "sqeuclidean"))
    np.fill_diagonal(apart, np.inf)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, :_NEAREST_CLASSES]
    return sorted({(min(a, b), max(a, b)) for a, others in enumerate(nearest.tolist()) for b in others})
