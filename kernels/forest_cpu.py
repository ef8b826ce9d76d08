"""Whole-swarm random forests on the CPU; forest.cu is the twin.

No tree is stored. The queries travel down with the training rows, and a node that none reaches is dropped.
A node is a range of entries in one of two buffers, and its children take the same range of the other.
"""

from functools import cache
from math import log2
from typing import Any

import numpy as np
from numba import float64, int64, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from swarmfs.kernels.binning import N_BINS
from swarmfs.kernels.counter import below, mix, subkey
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.forest_lanes import add_atomically, choose, offset, pointer
from swarmfs.kernels.forest_plan import STRIDES, VOTE, Plan, Task
from swarmfs.kernels.forest_split import (
    GROUP,
    ROW,
    STEPS,
    Workspace,
    count_binary,
    count_classes,
    count_values,
    list_runs,
    rank_binary,
    rank_classes,
    rank_values,
    rescale_targets,
)
from swarmfs.kernels.jit import helper, kernel

_N_STRIDES = len(STRIDES)
_NODE_FIELDS = 7


@helper
def _list_columns(starts: Any, words: Any, n_words: int, n_rows: int) -> int:
    """Note where each of the mask's columns starts in the bins."""
    size = 0
    for w in range(n_words):
        word = int64(words[w])
        while word:
            starts[size] = (32 * w + trailing_zeros(word)) * n_rows
            word &= word - 1
            size += 1
    return size


@helper
def _draw_rows(entries: Any, references: Any, chances: Any, n_references: int, key: Any, tree: int) -> Any:
    """Returns how many rows the tree takes, and their targets' sum. One is certain, so no tree is empty."""
    size, total, certain = 0, 0, tree % n_references
    for i in range(n_references):
        taken = (int64(subkey(key, i) >> uint64(32)) < int64(chances[i])) | (i == certain)
        entries[size] = references[i]
        size += taken
        total += taken * (int64(references[i]) >> 32)
    return size, total


@helper
def _draw_with_repeats(entries: Any, references: Any, n_references: int, key: Any, mask_size: int) -> int:
    """A bootstrap sample. Where many queries would share all their bins with a row, it is up to half smaller."""
    crowded = n_references * n_references >> 6 * mask_size if 1 < mask_size < 9 else 0
    size = n_references - min(crowded, n_references // 2)
    for i in range(size):
        entries[i] = references[int64(below(subkey(key, i), n_references))]
    return size


@helper
def _part_rows(target: Any, entries: Any, start: int, middle: int, stop: int, column: Any, cut: int) -> int:
    """Part the rows, keeping their order. Returns how many bins just above the cut hold no row."""
    left, right, gap = start, middle, N_BINS
    for at in range(start, stop):
        beyond = int64(column[entries[at] & ROW]) - cut
        target[choose(beyond > 0, right, left)] = entries[at]
        left, right = left + (beyond <= 0), right + (beyond > 0)
        gap = choose(uint64(beyond - 1) < uint64(gap), beyond - 1, gap)
    return gap


@helper
def _part_queries(target: Any, queries: Any, start: int, stop: int, column: Any, cut: int) -> int:
    left, right = start, stop - 1
    for at in range(start, stop):
        query = queries[at]
        goes_left = column[query & ROW] <= cut
        target[left] = target[right] = query
        left, right = left + goes_left, right + goes_left - 1
    return left


@helper
def _add_votes(votes: Any, width: int, queries: Any, start: int, stop: int, amount: int) -> None:
    for at in range(start, stop):
        votes[(queries[at] >> 32) * width] += amount


@helper
def _vote_by_class(
    votes: Any, width: int, queries: Any, first_query: int, end_query: int, entries: Any, start: int,
    run_ends: Any, n_runs: int, weights: Any,
) -> None:  # fmt: skip
    total, at = 0.0, start
    for run in range(n_runs):
        total += float64(weights[entries[at] >> 32]) * (run_ends[run] - at)
        at = run_ends[run]
    for run in range(n_runs):
        label = entries[start] >> 32
        share = float64(weights[label]) * (run_ends[run] - start) / total
        _add_votes(offset(votes, label), width, queries, first_query, end_query, int64(share * VOTE + 0.5))
        start = run_ends[run]


@helper
def _push(
    node: Any, start: int, stop: int, first_query: int, end_query: int, depth: int, n_ones: int, key: Any
) -> None:
    node[0], node[1], node[2], node[3] = start, stop, first_query, end_query
    node[4], node[5], node[6] = depth, n_ones, key


@cache
def _forest_kernel(task: int) -> Any:
    binary, by_class, regression = task == Task.BINARY, task == Task.CLASSES, task == Task.REGRESSION

    def grow_trees(
        first_item: int, end_item: int, all_votes: Any, bits: Any, all_bins: Any, plan: Any, arrays: Any,
        buffers: Any,
    ) -> None:  # fmt: skip
        """An item is (swarm, particle, job, tree). A forest's trees may be shared among threads."""
        _, n_particles, n_jobs, most_queries, width = all_votes.shape
        most_references, n_words, min_leaf = plan.references.shape[1], bits.shape[2], plan.min_leaf
        space = Workspace(
            pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2]), pointer(arrays[3]), pointer(arrays[4])
        )
        starts, strides, votes = pointer(buffers[0]), pointer(buffers[1]), pointer(buffers[2])
        stack, both_sides, levels = pointer(buffers[3]), pointer(buffers[4]), pointer(buffers[5])
        bins, side_size = pointer(all_bins), most_references + most_queries

        for forest in range(first_item // plan.n_trees, (end_item - 1) // plan.n_trees + 1):
            mask = forest // n_jobs
            job = mask // n_particles * n_jobs + forest % n_jobs
            n_queries, n_references = int64(plan.n_queries[job]), int64(plan.n_references[job])
            size = _list_columns(starts, offset(pointer(bits), mask * n_words), n_words, all_bins.shape[1])
            if n_queries == 0 or n_references == 0 or size == 0:
                continue
            for i in range(_N_STRIDES):
                strides[i] = uint32(pointer(plan.strides)[i]) % uint32(size)
            for i in range(n_queries * width):
                votes[i] = 0
            query_rows = offset(pointer(plan.queries), job * most_queries)
            references = offset(pointer(plan.references), job * most_references)
            chances = offset(pointer(plan.chances), job * most_references)
            weights = offset(pointer(plan.weights), job * width)
            tries, first_tree = int64(pointer(plan.tries)[size]), first_item - forest * plan.n_trees
            end_tree = end_item - forest * plan.n_trees

            for tree in range(max(first_tree, 0), min(end_tree, plan.n_trees)):
                tree_key = subkey(mix(pointer(plan.seeds)[job]), tree)
                for i in range(n_queries):
                    both_sides[i] = i << 32 | query_rows[i]
                root, row_key, n_ones = offset(both_sides, n_queries), mix(~tree_key), int64(0)
                if regression and min_leaf == 1:
                    n_rows = _draw_with_repeats(root, references, n_references, row_key, size)
                else:
                    n_rows, n_ones = _draw_rows(root, references, chances, n_references, row_key, tree)
                _push(
                    stack,
                    int64(n_queries),
                    n_queries + n_rows,
                    int64(0),
                    int64(n_queries),
                    int64(0),
                    n_ones,
                    int64(tree_key),
                )
                n_waiting = 1
                while n_waiting:
                    n_waiting -= 1
                    node = offset(stack, n_waiting * _NODE_FIELDS)
                    start, stop, first_query, end_query = node[0], node[1], node[2], node[3]
                    depth, n_ones, key, n_rows = node[4], node[5], mix(node[6]), node[1] - node[0]
                    entries = offset(both_sides, (depth & 1) * side_size)
                    if binary:
                        mixed = (n_ones > 0) & (n_ones < n_rows)
                    if by_class:
                        n_runs = list_runs(space, entries, start, stop)
                        mixed = n_runs > 1
                    if regression:
                        total = rescale_targets(levels, entries, start, stop)
                        mixed = total > 0

                    best = best_start = n_left = ones_left = int64(-1)
                    if mixed & (depth < plan.max_depth) & (n_rows >= 2 * min_leaf):
                        place, stride = int64(below(key, size)), strides[int64(key) & (_N_STRIDES - 1)]
                        # Any split of two rows is as good as another, so the first one found will do.
                        n_tried, per_round = 0, choose(n_rows == 2, 1, tries)
                        while (best < 0) & (n_tried < size):
                            round_end = choose(n_tried + per_round < size, n_tried + per_round, size)
                            while n_tried < round_end:
                                n_slots = choose(round_end - n_tried < GROUP, round_end - n_tried, GROUP)
                                for slot in range(GROUP):
                                    space.tried[slot] = starts[place]
                                    place += choose(slot < n_slots, stride, 0)
                                    place -= choose(place >= size, size, 0)
                                if binary:
                                    count_binary(space, bins, entries, start, stop, n_ones)
                                if by_class:
                                    count_classes(space, bins, entries, start, n_runs, weights, n_slots)
                                if regression:
                                    count_values(space, bins, entries, levels, start, stop, n_slots)
                                for slot in range(n_slots):
                                    if binary:
                                        rank, left, ones = rank_binary(space, slot, n_rows, n_ones, min_leaf)
                                    if by_class:
                                        rank, left, ones = rank_classes(space, slot, n_rows, min_leaf)
                                    if regression:
                                        rank, left, ones = rank_values(space, slot, n_rows, total, min_leaf)
                                    better = rank > best | 63
                                    best, n_left = choose(better, rank, best), choose(better, left, n_left)
                                    best_start = choose(better, space.tried[slot], best_start)
                                    ones_left = choose(better, ones, ones_left)
                                n_tried += n_slots

                    if best < 0:
                        if binary:
                            _add_votes(votes, 1, entries, first_query, end_query, n_ones * VOTE // n_rows)
                        if by_class:
                            _vote_by_class(
                                votes, width, entries, first_query, end_query, entries, start,
                                space.run_ends, n_runs, weights,
                            )  # fmt: skip
                        if regression:
                            total = 0
                            for at in range(start, stop):
                                total += entries[at] >> 32
                            _add_votes(votes, 1, entries, first_query, end_query, total // n_rows)
                        continue
                    target, column = offset(both_sides, (~depth & 1) * side_size), offset(bins, best_start)
                    middle = start + n_left
                    gap = _part_rows(target, entries, start, middle, stop, column, ~best & 63)
                    cut = (~best & 63) + int64(below(key << uint64(32), gap + 1))
                    middle_query = _part_queries(target, entries, first_query, end_query, column, cut)
                    _push(
                        node, start, middle, first_query, middle_query, depth + 1, ones_left, int64(key) + 1
                    )
                    n_waiting += middle_query > first_query
                    node = offset(stack, n_waiting * _NODE_FIELDS)
                    _push(
                        node,
                        middle,
                        stop,
                        middle_query,
                        end_query,
                        depth + 1,
                        n_ones - ones_left,
                        int64(key) + 2,
                    )
                    n_waiting += end_query > middle_query

            for i in range(n_queries * width):
                if votes[i]:
                    add_atomically(pointer(all_votes), forest * most_queries * width + i, votes[i])

    return kernel(grow_trees)


def _aligned(size: int, dtype: type) -> np.ndarray:
    """A vector that straddles two cache lines costs double."""
    spare: np.ndarray = np.empty(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


class CpuGrower:
    def __init__(self, device: Cpu, bins: np.ndarray, task: Task) -> None:
        self.device, self.bins, self.task = device, device.put(bins), task
        self.steps = _aligned(STEPS.size, np.uint8)
        self.steps[:] = STEPS.ravel()

    def vote(self, votes: np.ndarray, bits: np.ndarray, plan: Plan, typical_size: float) -> None:
        """Add every tree's vote to `votes`, int64 [swarms, particles, jobs, Q, width]."""
        n_rows, (n_queries, width) = float(plan.n_references.mean()), votes.shape[3:]
        tries = plan.tries[min(int(typical_size), len(self.bins))]
        depth = min(1.5 * log2(n_rows + 2), plan.max_depth)
        per_try = 1 if self.task == Task.REGRESSION else 0.2 * width**0.5
        tree_ns = depth * (n_rows * (1 + tries * per_try) + n_queries) + 2 * n_rows
        self.device.run(self._grow, votes[..., 0, 0].size * plan.n_trees, tree_ns, votes, bits, plan)

    def _grow(self, first_item: int, end_item: int, votes: np.ndarray, bits: np.ndarray, plan: Plan) -> None:
        (n_queries, width), n_references = votes.shape[3:], plan.references.shape[1]
        arrays = Workspace(
            steps=self.steps,
            counts=_aligned(2 * GROUP * N_BINS, np.int32),
            sides=_aligned(4 * GROUP * N_BINS, np.float32),
            tried=np.empty(GROUP, np.int64),
            run_ends=np.empty(width + 1, np.int64),
        )
        buffers = (
            np.empty(len(self.bins), np.int64),
            np.empty(_N_STRIDES, np.int64),
            np.empty(n_queries * width, np.int64),
            np.empty((min(n_queries, n_references) + 2) * _NODE_FIELDS, np.int64),
            np.empty(2 * (n_queries + n_references), np.int64),
            np.empty(n_queries + n_references, np.int32),
        )
        _forest_kernel(self.task)(first_item, end_item, votes, bits, self.bins, plan, arrays, buffers)
