"""Small subsets, searched as a whole.

The first places of a ranking often hold columns that say the same thing, so they make a poor panel. Instead,
a panel grows from the best-ranked columns by forward steps and swaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import comb
from typing import Any, Self

import numpy as np

from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Array, Device
from swarmfs.scoring.criterion import Criterion
from swarmfs.scoring.scorer import Scorer
from swarmfs.search.space import Space
from swarmfs.seeds import derive
from swarmfs.selector.consensus.effort import FEWEST_ROWS, Effort, affordable_rows, inner_mask_ns
from swarmfs.selector.consensus.ranking import SplitSet
from swarmfs.selector.consensus.size import has_groups, packed_prefixes, packed_singles
from swarmfs.selector.consensus.splits import inner_validation, sample_rows

# How many of the best-ranked bits a panel is chosen from. On the benchmark's tables 10 and 20 did alike.
_POOLS = (16, 10, 6)
_LARGEST_PANEL = 10  # beyond this a ranking's first places did as well
_LARGEST_SWAPPED, _SWAPS_FROM_THE_TOP = 6, 3
_MOST_ROWS = 2048
_INNER_FOLDS = 4  # for a model that cannot leave out single rows

Panels = list[
    np.ndarray
]  # for each length, the shortest first, the bits of each line's best: [lines, length]


@dataclass(frozen=True)
class PanelSearch:
    criterion: Criterion
    space: Space
    n_pooled: int = 0  # with none, nothing is searched
    row_limit: int = _MOST_ROWS

    def within(self, training_set: TrainingSet, effort: Effort, time_ns: float, n_masks: float) -> Self:
        """The widest search that one training set can afford, in time and in masks."""
        criterion, space, n_searches = self.criterion, self.space, effort.n_splits + 1
        if not space.n_bits:
            return self
        size = space.n_kept + space.weights.mean() * _LARGEST_PANEL / 2
        n_jobs = n_searches * (1 if criterion.joins_folds(training_set) else _INNER_FOLDS)
        # A user who asks for short swarms expects a quick fit, so the panels may not outlast them.
        n_masks = min(
            n_masks, effort.n_swarms * effort.n_particles * (effort.max_iter + 1) * n_searches / n_jobs
        )
        for n_pooled in _POOLS:
            search = replace(self, n_pooled=min(n_pooled, space.n_bits))

            def is_affordable(n_rows: int, n_fits: int = n_jobs * search.n_masks) -> bool:
                return n_fits * inner_mask_ns(criterion, training_set, size, n_rows) <= time_ns

            if is_affordable(FEWEST_ROWS) and n_searches * search.n_masks <= n_masks:
                return replace(search, row_limit=affordable_rows(is_affordable, FEWEST_ROWS, _MOST_ROWS))
        return self

    @cached_property
    def _lengths(self) -> range:
        """In bits, such that any panel obeys the size limits. The pool has at least one bit to spare."""
        space, rising = self.space, np.sort(self.space.weights)
        shortest = 1 + (space.n_kept + rising.cumsum() < space.min_size).sum()
        longest = (space.n_kept + rising[::-1].cumsum() <= space.max_size).sum()
        return range(shortest, min(longest, _LARGEST_PANEL, self.n_pooled - 1) + 1)

    def _count_swaps(self, length: int) -> int:
        """A panel that could not grow from a shorter one starts as the top of the pool, and needs more."""
        if length <= 2:
            return 0
        return _SWAPS_FROM_THE_TOP if length == self._lengths[0] else int(length <= _LARGEST_SWAPPED)

    @property
    def largest_size(self) -> int:
        """The most columns that a panel can have; 0 if there are no panels."""
        widest = np.sort(self.space.weights)[::-1][: max(self._lengths, default=0)]
        return self.space.n_kept + int(widest.sum()) if len(widest) else 0

    @property
    def n_masks(self) -> int:
        """That one search scores."""
        n, lengths = self.n_pooled, self._lengths
        swaps = sum(self._count_swaps(k) * (k * (n - k) + 1) for k in lengths)
        return swaps + sum(comb(n, k) if k <= 2 else (n - k + 1) * (k > lengths[0]) for k in lengths)

    def run(self, split_sets: Sequence[SplitSet], orders: np.ndarray, device: Device) -> Panels:
        """Panels for each line of the batch's `orders`, from the rows that made that line."""
        if not self.n_masks:
            return []
        validations = []
        for training_set, splits, _ in split_sets:
            for f, rows in enumerate([*(train for train, _ in splits), training_set.rows]):
                seed = derive(training_set.seed, 5, f)
                rows = sample_rows(training_set, rows, self.row_limit, self.row_limit, seed, balances=True)
                validations.append(inner_validation(self.criterion, training_set, rows, seed))
        pools, scorer = orders[:, : self.n_pooled], Scorer(self.criterion, validations, device)
        with device.active():
            found = self._search(scorer, device.put(packed_singles(self.space, pools)))
            bits = np.take_along_axis(pools, device.get(device.xp.concatenate(found, axis=1)), axis=1)
        return np.split(bits, np.cumsum(self._lengths[:-1], dtype=int), axis=1)

    def _search(self, scorer: Scorer, singles: Array) -> list[Array]:
        """For each length, every search's panel as places in its pool: [searches, length].

        `singles` holds the mask of each place, [searches, places, words]. Nothing is read from the device.
        """
        device, xp, space = scorer.device, scorer.device.xp, self.space
        searches = xp.arange(len(singles))

        def best(tried: Array) -> Array:
            """[searches, panels, length] -> [searches, length]."""
            bits = singles[searches[:, None], tried[..., 0]]
            for member in range(1, tried.shape[2]):
                bits |= singles[searches[:, None], tried[..., member]]
            scores = scorer(bits, space.n_kept + tried.shape[2] * float(space.weights.mean()))
            return tried[searches, xp.fmax(scores, -np.inf).argmax(axis=1)]

        found: list[Array] = []
        for length in self._lengths:
            if length <= 2:  # two columns can be of use only together, so every pair is tried
                every = device.put(np.array(list(combinations(range(self.n_pooled), length))))
                panel = best(xp.broadcast_to(every, (len(singles), *every.shape)))
            elif found:
                panel = best(_each_added(xp, found[-1], self._others(xp, found[-1])))
            else:
                panel = xp.tile(xp.arange(length), (len(singles), 1))
            for _ in range(self._count_swaps(length)):
                others = self._others(xp, panel)
                rests = (xp.concatenate([panel[:, :i], panel[:, i + 1 :]], axis=1) for i in range(length))
                swaps = [_each_added(xp, rest, others) for rest in rests]
                panel = best(xp.concatenate([panel[:, None], *swaps], axis=1))
            found.append(panel)
        return found

    def _others(self, xp: Any, panels: Array) -> Array:
        """The places that each panel lacks, rising. `nonzero` would make the host wait for a GPU."""
        n_lacked = (panels[:, :, None] != xp.arange(self.n_pooled)).all(axis=1).cumsum(axis=1)
        return (n_lacked[:, None] <= xp.arange(self.n_pooled - panels.shape[1])[:, None]).sum(axis=2)


def _each_added(xp: Any, panels: Array, others: Array) -> Array:
    """[searches, length] and [searches, others] -> [searches, others, length + 1]."""
    repeated = xp.broadcast_to(panels[:, None], (*others.shape, panels.shape[1]))
    return xp.concatenate([repeated, others[..., None]], axis=2)


def with_panels(space: Space, orders: np.ndarray, panels: Panels, sizes: Sequence[int]) -> np.ndarray:
    """As `packed_prefixes`, but a size that a panel can fill gets the shortest such panel."""
    bits, is_open = packed_prefixes(space, orders, sizes), np.ones((len(orders), len(sizes)), bool)
    for panel in panels:
        fills = is_open & (space.n_kept + space.weights[panel].sum(axis=1, keepdims=True) >= sizes)
        is_open &= ~fills
        if has_groups(space):  # the other bits may be needed to meet the size
            rests = [order[~np.isin(order, own)] for order, own in zip(orders, panel, strict=True)]
            panel = np.hstack([panel, rests])
        for i in np.flatnonzero(fills.any(axis=0)).tolist():
            bits[fills[:, i], i] = packed_prefixes(space, panel[fills[:, i]], [sizes[i]])[:, 0]
    return bits
