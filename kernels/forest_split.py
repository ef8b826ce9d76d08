"""Finding a node's best split on the CPU; forest_split.cuh is the twin.

Lane b of a vector stands for the cut "bin <= b". Adding one row of STEPS for each row of the node counts
the left side of all 64 cuts at once, so there is no histogram to clear or scan.

A cut's rank is its float32 gain, read as a whole number, with 63 - b in the six lowest bits. It is -1 if
a side would be too small. Equal gains go to the column tried first, and then to the lower cut.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int8, int32, int64, uint8
from numba.cpython.unsafe.numbers import leading_zeros

from swarmfs.kernels.binning import N_BINS
from swarmfs.kernels.counter import below
from swarmfs.kernels.forest_lanes import (
    choose,
    filled,
    float_bits,
    floats,
    highest,
    lane_numbers,
    load,
    offset,
    store,
    where,
    widened,
)
from swarmfs.kernels.forest_plan import STRIDES
from swarmfs.kernels.jit import helper

GROUP = 6  # columns counted in one pass over a node's rows
N_STRIDES = len(STRIDES)
STEPS = np.triu(np.ones((N_BINS, N_BINS), np.uint8))
ROW = 0xFFFFFFFF  # an entry is target << 32 | row


class Workspace(NamedTuple):
    """One thread's memory: arrays in Python, and pointers to them in the kernels."""

    steps: Any  # STEPS
    counts: Any  # int32 [2, GROUP, 64]
    sides: Any  # float32 [GROUP, 4, 64]: weight on the left and right, then the classes' squared weights
    tried: Any  # int64 [GROUP]: where the columns being tried start in the bins
    starts: Any  # int64 [columns]: the same for all of the mask's columns
    strides: Any  # int64: STRIDES modulo the mask's size
    run_ends: Any  # int64 [classes + 1]
    entries: Any  # int64 [2, Q + R]
    stack: Any  # int64: the nodes that wait
    votes: Any  # int64 [Q, width]


class Rules(NamedTuple):
    mask_size: int
    tries: int
    min_leaf: int
    max_depth: int
    width: int  # of a query's votes
    side_size: int  # Q + R


class Split(NamedTuple):
    rank: int
    column_start: int
    n_left: int
    ones_left: int  # Task.BINARY only


@helper
def _three_columns(bins: Any, tried: Any) -> Any:
    return offset(bins, tried[0]), offset(bins, tried[1]), offset(bins, tried[2])


@helper
def _tally(tallies: Any, columns: Any, steps: Any, row: int) -> Any:
    return (
        tallies[0] + load(steps, N_BINS * columns[0][row]),
        tallies[1] + load(steps, N_BINS * columns[1][row]),
        tallies[2] + load(steps, N_BINS * columns[2][row]),
    )


@helper
def _add_up(counts: Any, tallies: Any, is_first: bool) -> None:
    first, second, third = widened(tallies[0]), widened(tallies[1]), widened(tallies[2])
    if not is_first:
        first, second = first + load(counts, 0), second + load(counts, N_BINS)
        third = third + load(counts, 2 * N_BINS)
    store(counts, 0, first)
    store(counts, N_BINS, second)
    store(counts, 2 * N_BINS, third)


@helper
def _count_left(
    counts: Any, space: Any, bins: Any, entries: Any, start: int, stop: int, n_slots: int
) -> None:
    """Fill `counts[n_slots, 64]` with the rows left of each cut of the tried columns. There is a row."""
    columns, more_columns = _three_columns(bins, space.tried), _three_columns(bins, offset(space.tried, 3))
    zeros, at = filled(uint8(0)), start
    while at < stop:
        first, end = at, choose(at + 255 < stop, at + 255, stop)  # a byte counts to 255
        tallies = more_tallies = zeros, zeros, zeros
        if n_slots > 3:
            for i in range(first, end):
                tallies = _tally(tallies, columns, space.steps, entries[i] & ROW)
                more_tallies = _tally(more_tallies, more_columns, space.steps, entries[i] & ROW)
            _add_up(offset(counts, 3 * N_BINS), more_tallies, first == start)
        else:
            for i in range(first, end):
                tallies = _tally(tallies, columns, space.steps, entries[i] & ROW)
        _add_up(counts, tallies, first == start)
        at = end


@helper
def _best_rank(gains: Any, left: Any, n_rows: int, min_leaf: int) -> Any:
    allowed = (left >= min_leaf) & (left <= n_rows - min_leaf)
    return highest(where(allowed, (float_bits(gains) | 63) - lane_numbers(int32), -1))


@helper
def _rank_by_variance(left: Any, left_sum: Any, n_rows: int, total: int, min_leaf: int) -> Any:
    """The fall in squared error, times `n_rows`. On 0 and 1 it is in proportion to the fall in Gini."""
    size = floats(left)
    excess = floats(left_sum) * n_rows - size * total
    gains = excess * excess * (filled(float32(1)) / (size * (filled(float32(n_rows)) - size)))
    return _best_rank(gains, left, n_rows, min_leaf)


@helper
def _count_binary(
    space: Any, bins: Any, entries: Any, start: int, stop: int, n_ones: int, n_slots: int
) -> None:
    for label in range(2):
        first, last = choose(label == 0, start, stop - n_ones), choose(label == 0, stop - n_ones, stop)
        _count_left(offset(space.counts, label * GROUP * N_BINS), space, bins, entries, first, last, n_slots)


@helper
def _rank_binary(space: Any, slot: int, n_rows: int, n_ones: int, min_leaf: int) -> Any:
    """Returns the best rank of a tried column, the rows left of that cut, and the ones among them."""
    zeros, ones = offset(space.counts, slot * N_BINS), offset(space.counts, (GROUP + slot) * N_BINS)
    rank = _rank_by_variance(load(zeros, 0) + load(ones, 0), load(ones, 0), n_rows, n_ones, min_leaf)
    cut = ~rank & 63
    return rank, zeros[cut] + ones[cut], int64(ones[cut])


@helper
def list_runs(space: Any, entries: Any, start: int, stop: int) -> int:
    """A node's rows are in order of class. Note where each class ends, and return how many there are."""
    n_runs = 0
    for at in range(start + 1, stop):
        space.run_ends[n_runs] = at
        n_runs += entries[at] >> 32 != entries[at - 1] >> 32
    space.run_ends[n_runs] = stop
    return n_runs + 1


@helper
def _count_classes(
    space: Any, bins: Any, entries: Any, start: int, n_runs: int, weights: Any, n_slots: int
) -> None:
    totals = offset(space.counts, GROUP * N_BINS)
    for slot in range(n_slots):
        store(totals, slot * N_BINS, filled(int32(0)))
        for part in range(4):
            store(space.sides, (4 * slot + part) * N_BINS, filled(float32(0)))
    for run in range(n_runs):
        stop, weight = space.run_ends[run], weights[entries[start] >> 32]
        _count_left(space.counts, space, bins, entries, start, stop, n_slots)
        for slot in range(n_slots):
            counts, sides = load(space.counts, slot * N_BINS), offset(space.sides, 4 * slot * N_BINS)
            left, right = floats(counts) * weight, (filled(float32(stop - start)) - floats(counts)) * weight
            store(totals, slot * N_BINS, load(totals, slot * N_BINS) + counts)
            store(sides, 0, load(sides, 0) + left)
            store(sides, N_BINS, load(sides, N_BINS) + right)
            store(sides, 2 * N_BINS, load(sides, 2 * N_BINS) + left * left)
            store(sides, 3 * N_BINS, load(sides, 3 * N_BINS) + right * right)
        start = stop


@helper
def _rank_classes(space: Any, slot: int, n_rows: int, min_leaf: int) -> Any:
    """The fall in Gini, plus a constant of the node."""
    totals, sides = offset(space.counts, (GROUP + slot) * N_BINS), offset(space.sides, 4 * slot * N_BINS)
    left, right = load(sides, 0), load(sides, N_BINS)
    purity = load(sides, 2 * N_BINS) * right + load(sides, 3 * N_BINS) * left
    rank = _best_rank(purity * (filled(float32(1)) / (left * right)), load(totals, 0), n_rows, min_leaf)
    return rank, int64(totals[~rank & 63]), int64(0)


@helper
def rescale_targets(levels: Any, entries: Any, start: int, stop: int) -> int:
    """Write the node's targets at the finest scale whose sum fits 31 bits. The sum is 0 if all are equal."""
    lowest = top = entries[start] >> 32
    for at in range(start + 1, stop):
        level = entries[at] >> 32
        lowest, top = choose(level < lowest, level, lowest), choose(level > top, level, top)
    excess_bits = 128 - leading_zeros(top - lowest) - leading_zeros(stop - start) - 31
    shift, total = choose(excess_bits > 0, excess_bits, 0), 0
    for at in range(start, stop):
        levels[at] = ((entries[at] >> 32) - lowest) >> shift
        total += levels[at]
    return total


@helper
def _count_values(
    space: Any, bins: Any, entries: Any, levels: Any, start: int, stop: int, n_slots: int
) -> None:
    _count_left(space.counts, space, bins, entries, start, stop, n_slots)
    for slot in range(0, n_slots, 2):
        first, second = offset(bins, space.tried[slot]), offset(bins, space.tried[slot + 1])
        a = b = filled(int32(0))
        for at in range(start, stop):
            row = entries[at] & ROW
            a = where(lane_numbers(int8) >= first[row], a + levels[at], a)
            b = where(lane_numbers(int8) >= second[row], b + levels[at], b)
        store(space.counts, (GROUP + slot) * N_BINS, a)
        store(space.counts, (GROUP + slot + 1) * N_BINS, b)


@helper
def _rank_values(space: Any, slot: int, n_rows: int, total: int, min_leaf: int) -> Any:
    left, sums = offset(space.counts, slot * N_BINS), offset(space.counts, (GROUP + slot) * N_BINS)
    rank = _rank_by_variance(load(left, 0), load(sums, 0), n_rows, total, min_leaf)
    return rank, int64(left[~rank & 63]), int64(0)


@helper
def find_split(
    space: Any, rules: Any, bins: Any, entries: Any, start: int, stop: int, key: Any, summary: int,
    weights: Any, levels: Any,
) -> Any:  # fmt: skip
    """Columns are tried in rounds, until a round finds any split. The rank is -1 if none does.

    `summary` is the count of classes if there are `weights`, else the sum of the `levels` or of the labels.
    """
    n_rows, size, min_leaf = stop - start, rules.mask_size, rules.min_leaf
    place, stride = int64(below(key, size)), space.strides[int64(key) & (N_STRIDES - 1)]
    best = column_start = n_left = ones_left = int64(-1)
    # Any split of two rows is as good as another, so the first one found will do.
    n_tried, per_round = 0, choose(n_rows == 2, 1, rules.tries)
    while (best < 0) & (n_tried < size):
        round_end = choose(n_tried + per_round < size, n_tried + per_round, size)
        while n_tried < round_end:
            n_slots = choose(round_end - n_tried < GROUP, round_end - n_tried, GROUP)
            for slot in range(GROUP):
                space.tried[slot] = space.starts[place]
                place += choose(slot < n_slots, stride, 0)
                place -= choose(place >= size, size, 0)
            if weights is not None:
                _count_classes(space, bins, entries, start, summary, weights, n_slots)
            elif levels is not None:
                _count_values(space, bins, entries, levels, start, stop, n_slots)
            else:
                _count_binary(space, bins, entries, start, stop, summary, n_slots)
            for slot in range(n_slots):
                if weights is not None:
                    rank, left, ones = _rank_classes(space, slot, n_rows, min_leaf)
                elif levels is not None:
                    rank, left, ones = _rank_values(space, slot, n_rows, summary, min_leaf)
                else:
                    rank, left, ones = _rank_binary(space, slot, n_rows, summary, min_leaf)
                better = rank > best | 63
                best, column_start = (
                    choose(better, rank, best),
                    choose(better, space.tried[slot], column_start),
                )
                n_left, ones_left = choose(better, left, n_left), choose(better, ones, ones_left)
            n_tried += n_slots
    return Split(best, column_start, n_left, ones_left)
