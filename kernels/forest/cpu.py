"""Whole-swarm random forests on the CPU; forest/grow.cu is the twin."""

from math import log2
from typing import Any

import numpy as np
from numba import int64, uint32, uint64

from swarmfs.kernels.bits.words import list_bits_at
from swarmfs.kernels.counter import mix, subkey
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.forest.plan import FALL_UNIT, ForestJobs, Task
from swarmfs.kernels.forest.sparse import list_rare_rows
from swarmfs.kernels.forest.tree import grow_tree
from swarmfs.kernels.forest.two_classes import LeftCounts
from swarmfs.kernels.forest.workspace import N_STRIDES, Node, Rules, Workspace
from swarmfs.kernels.intrinsics import add_atomically, choose, never_unroll, offset, pointer, pointers
from swarmfs.kernels.jit import helper, kernel


@helper
def _pick(plan: Any, job: int, draw: int) -> Any:
    """The reference that 32 random bits pick. Each is as likely as its weight."""
    low, high = int64(0), int64(plan.n_references[job])
    if not plan.weighted:
        return draw * high >> 32
    high -= 1
    while low < high:
        middle = (low + high) >> 1
        beyond = draw > plan.share_ends[job * plan.most_references + middle]
        low, high = choose(beyond, middle + 1, low), choose(beyond, high, middle)
    return low


@helper
def _draw_rows(entries: Any, plan: Any, job: int, key: Any, tree: int) -> Any:
    """Returns how many rows the tree takes, and their targets' sum. One is certain, so no tree is empty."""
    size, total, n_references = 0, 0, int64(plan.n_references[job])
    references = offset(plan.references, job * plan.most_references)
    chances = offset(plan.chances, job * plan.most_references)
    certain = _pick(plan, job, ((2 * (tree % n_references) + 1) << 31) // n_references)
    for part in range(2):  # before the certain row, and after it
        for i in range(part * (certain + 1), choose(part > 0, n_references, certain)):
            never_unroll()
            entries[size] = references[i]
            size += int64(subkey(key, i) >> uint64(32)) < int64(chances[i])
        if part == 0:
            entries[size], size = references[certain], size + 1
    for i in range(size):
        total += entries[i] >> 32
    return size, total


@helper
def _draw_with_repeats(entries: Any, plan: Any, job: int, key: Any, mask_size: int) -> Any:
    """The same for a bootstrap sample, up to half smaller where many rows share all their bins."""
    n_references = int64(plan.n_references[job])
    crowded = n_references * n_references >> 6 * mask_size if 1 < mask_size < 9 else 0
    size = n_references - choose(crowded < n_references // 2, crowded, n_references // 2)
    total = 0
    for i in range(size):
        picked = _pick(plan, job, int64(subkey(key, i) >> uint64(32)))
        entries[i] = plan.references[job * plan.most_references + picked]
        total += entries[i] >> 32
    return size, total


@kernel
def _grow_trees(
    first_item: int, end_item: int, totals: Any, bits: Any, bins: Any, jobs: Any, arrays: Any, weights: Any,
    rare_rows: Any, counts: Any, n_bins: int, regression: bool,
) -> None:  # fmt: skip
    """An item is (swarm, particle, job, tree), so a forest's trees may be shared among threads."""
    _, n_particles, n_jobs, n_totals = totals.shape
    plan, space, n_words = pointers(jobs), pointers(arrays), bits.shape[2]
    rare = None if rare_rows is None else pointers(rare_rows)
    left_counts = None if counts is None else pointers(counts)
    for item in range(first_item, end_item):
        forest, tree = item // plan.n_trees, item % plan.n_trees
        mask = forest // n_jobs
        job = mask // n_particles * n_jobs + forest % n_jobs
        n_queries, n_references = int64(plan.n_queries[job]) * (not plan.importances), plan.n_references[job]
        if tree == 0 or item == first_item:
            size = list_bits_at(offset(pointer(bits), mask * n_words), n_words, space.starts)
            for i in range(size):
                space.starts[i] *= bins.shape[1]
            for i in range(N_STRIDES if size else 0):
                space.strides[i] = uint32(plan.strides[i]) % uint32(size)
            for i in range(n_totals):
                space.votes[i] = 0
        if (n_queries == 0 and not plan.importances) or n_references == 0 or size == 0:
            continue

        rules = Rules(
            size, int64(plan.tries[size]), plan.min_leaf, plan.max_depth, plan.width,
            plan.most_queries + plan.most_references, bins.shape[1], n_bins, regression,
            FALL_UNIT / n_references * plan.importances,
        )  # fmt: skip
        for i in range(n_queries):
            space.entries[i] = i << 32 | plan.queries[job * plan.most_queries + i]
        key, rows = subkey(mix(plan.seeds[job]), tree), offset(space.entries, n_queries)
        if regression and plan.min_leaf == 1:
            n_rows, total = _draw_with_repeats(rows, plan, job, mix(~key), size)
        else:
            n_rows, total = _draw_rows(rows, plan, job, mix(~key), tree)
        root = Node(n_queries, n_queries + n_rows, int64(0), n_queries, int64(0), total, int64(key))
        own_weights = None if weights is None else offset(pointer(weights), job * plan.width)
        grow_tree(space, rules, pointer(bins), root, own_weights, rare, left_counts)

        if tree == plan.n_trees - 1 or item == end_item - 1:
            for i in range(n_totals):
                if space.votes[i]:
                    add_atomically(pointer(totals), forest * n_totals + i, space.votes[i])


class CpuGrower:
    def __init__(self, device: Cpu, bins: np.ndarray, task: Task) -> None:
        self.device, self.bins, self.task = device, device.put(bins), task
        self.n_bins, self.rare = int(bins.max(initial=0)) + 1, list_rare_rows(self.bins)

    def grow(self, totals: np.ndarray, bits: np.ndarray, plan: ForestJobs, typical_size: float) -> None:
        """Add every tree's votes or importances to `totals`, int64 [swarms, particles, jobs, any]."""
        n_rows, tries = float(plan.n_references.mean()), plan.tries[min(int(typical_size), len(self.bins))]
        # Fitted to timings from 200 to 5,000 rows: at each level, a row's cost and its cost for each column.
        depth = min(1.5 * log2(n_rows + 2), plan.max_depth)
        per_try = 0.6 if self.task == Task.REGRESSION else 0.3 * plan.width**0.5
        tree_ns = depth * (n_rows * (2 + tries * per_try) + plan.most_queries)
        weights = plan.weights if self.task == Task.CLASSES else None

        def grow(first_item: int, end_item: int) -> None:
            space, rare = Workspace.allocate(plan, len(self.bins), totals.shape[3]), self.rare
            if rare is not None:
                rare = rare._replace(amounts=np.zeros(rare.column_size, np.int64))
            counts = LeftCounts.allocate() if self.task == Task.BINARY and rare is None else None
            _grow_trees(
                first_item, end_item, totals, bits, self.bins, plan, space, weights, rare, counts,
                self.n_bins, self.task == Task.REGRESSION,
            )  # fmt: skip

        self.device.run(grow, totals[..., 0].size * plan.n_trees, tree_ns)
