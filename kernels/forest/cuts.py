"""Ranking the cuts of up to eight columns at once on the CPU, with a lane for each column.

A cut is "bin <= b". Its rank is its float32 gain, read as a whole number, with 63 - b in the six lowest
bits, so that equal gains go to the lower cut. It is -1 if a side would be too small.

A large node's rows are counted into histograms, and every cut is ranked. In a small node only the bins of
its own rows can be cuts, and it is quicker to compare those with each other.
"""

from typing import Any, NamedTuple

from numba import float32, int32, int64

from swarmfs.kernels.bits.words import lowest_bit
from swarmfs.kernels.forest.lanes import (
    GROUP,
    filled,
    float_bits,
    floats,
    larger,
    load,
    store,
    take_halves,
    where,
)
from swarmfs.kernels.forest.sparse import count_rare_rows
from swarmfs.kernels.forest.workspace import ONE_ROW, ROW, histogram_place, level_of
from swarmfs.kernels.intrinsics import bit_length, local_array, never_inline, never_unroll, offset
from swarmfs.kernels.jit import helper


class Sides(NamedTuple):
    """The two sides of a cut, built up class by class."""

    count: Any  # of the rows on the left
    left: Any  # their weight
    right: Any
    left_squares: Any  # the sum of the classes' squared weights
    right_squares: Any


@helper
def _rank(gains: Any, n_left: Any, cuts: Any, rows: Any) -> Any:
    allowed = (n_left >= rows.min_leaf) & (n_left <= rows.count - rows.min_leaf)
    return where(allowed, (float_bits(gains) | 63) - cuts, -1)


@helper
def rank_by_variance(n_left: Any, left_sum: Any, cuts: Any, rows: Any) -> Any:
    """The gain is the fall in squared error, times the rows. On 0 and 1 it follows the fall in Gini."""
    size, n_rows = floats(n_left), filled(float32(int32(rows.count)))
    excess = floats(left_sum) * n_rows - size * int32(rows.total)
    return _rank(excess * excess * (filled(float32(1)) / (size * (n_rows - size))), n_left, cuts, rows)


@helper
def _no_sides() -> Any:
    nothing = filled(float32(0))
    return Sides(filled(int32(0)), nothing, nothing, nothing, nothing)


@helper
def _add_class(sides: Any, n_left: Any, n_rows: int, weight: float) -> Any:
    left, right = floats(n_left) * weight, (filled(float32(int32(n_rows))) - floats(n_left)) * weight
    return Sides(
        sides.count + n_left, sides.left + left, sides.right + right, sides.left_squares + left * left,
        sides.right_squares + right * right,
    )  # fmt: skip


@helper
def _rank_by_gini(sides: Any, cuts: Any, rows: Any) -> Any:
    """The gain is the fall in Gini, plus a constant of the node."""
    purity = sides.left_squares * sides.right + sides.right_squares * sides.left
    return _rank(purity * (filled(float32(1)) / (sides.left * sides.right)), sides.count, cuts, rows)


@helper
def rank_small(space: Any, rows: Any, bins: Any, tried: Any, weights: Any) -> Any:
    """The best rank of each tried column, from comparing every row with every other."""
    for i in range(rows.count):
        entry = rows.entries[i]
        space.levels[i] = level_of(entry, rows)
        for slot in range(GROUP):
            space.row_bins[i * GROUP + slot] = bins[tried[slot] + (entry & ROW)]
    zeros = filled(int32(0))
    best = zeros - 1
    for i in range(rows.count):
        cuts = load(space.row_bins, i * GROUP)
        if weights is None:
            n_right = right_sum = zeros
            for j in range(rows.count):
                beyond = where(load(space.row_bins, j * GROUP) > cuts, zeros - 1, 0)
                n_right, right_sum = n_right - beyond, right_sum + (beyond & space.levels[j])
            ranks = rank_by_variance(zeros + rows.count - n_right, zeros + rows.total - right_sum, cuts, rows)
        else:
            sides, start = _no_sides(), 0
            for run in range(rows.total):
                stop = space.run_ends[run]
                n_left = zeros + (stop - start)
                for j in range(start, stop):
                    n_left = n_left + where(load(space.row_bins, j * GROUP) > cuts, zeros - 1, 0)
                sides, start = _add_class(sides, n_left, stop - start, weights[space.levels[start]]), stop
            ranks = _rank_by_gini(sides, cuts, rows)
        best = larger(best, ranks)
    return best


@helper
def _count_slots(histograms: Any, rows: Any, start: int, stop: int, bins: Any, tried: Any, slots: int) -> int:
    starts, seen = local_array(GROUP, int64), 0
    for slot in range(GROUP):
        starts[slot] = tried[slot]
    bias = rows.lowest - (ONE_ROW << rows.shift)  # makes a level into an amount with one register fewer
    for i in range(start, stop):
        never_unroll()
        entry = rows.entries[i]
        amount, row = (entry >> 32) - bias >> rows.shift, offset(bins, entry & ROW)
        for slot in range(GROUP):
            if slots >> slot & 1:
                own = row[starts[slot]]
                histograms[histogram_place(own, slot)] += amount
                seen |= 1 << own
    return seen if slots <= 0b111 else -1  # more columns span nearly all bins


@helper
def _count_rows(histograms: Any, rows: Any, start: int, stop: int, bins: Any, tried: Any, slots: int) -> int:
    """Add rows [start, stop) to the histograms of the tried columns that have a bit in `slots`.

    Returns a bit for each bin that may have got a row.
    """
    never_inline()
    # The usual cases get loops of their own, which test no bits.
    if slots == 0b11111111:
        return _count_slots(histograms, rows, start, stop, bins, tried, int64(0b11111111))
    if slots == 0b111111:
        return _count_slots(histograms, rows, start, stop, bins, tried, int64(0b111111))
    if slots == 0b11111:
        return _count_slots(histograms, rows, start, stop, bins, tried, int64(0b11111))
    if slots == 0b1111:
        return _count_slots(histograms, rows, start, stop, bins, tried, int64(0b1111))
    if slots == 0b111:
        return _count_slots(histograms, rows, start, stop, bins, tried, int64(0b111))
    if slots == 0b11:
        return _count_slots(histograms, rows, start, stop, bins, tried, int64(0b11))
    if slots == 0b1:
        return _count_slots(histograms, rows, start, stop, bins, tried, int64(0b1))
    return _count_slots(histograms, rows, start, stop, bins, tried, slots) if slots else 0


@helper
def rank_large(
    space: Any, rows: Any, bins: Any, tried: Any, n_slots: int, n_bins: int, weights: Any, rare: Any
) -> Any:
    """The best rank of each tried column, from histograms. They are left empty again."""
    zeros, dense = filled(int32(0)), (1 << n_slots) - 1
    best = zeros - 1
    if weights is None:
        n_left, left_sum, seen = zeros, zeros, 0
        if rare is not None:
            dense, seen = count_rare_rows(space, rare, tried, n_slots, rows.count, rows.total, -1)
        seen |= _count_rows(space.histograms, rows, int64(0), rows.count, bins, tried, dense)
        seen &= ~(-2 << n_bins - 1)
        cuts = zeros + lowest_bit(seen)
        for cut in range(lowest_bit(seen), bit_length(seen)):
            sums, counts = take_halves(space.histograms, cut * GROUP)
            n_left, left_sum = n_left + counts, left_sum + sums
            best, cuts = larger(best, rank_by_variance(n_left, left_sum, cuts, rows)), cuts + 1
        return best

    start = int64(0)
    for run in range(rows.total):
        stop, label, n_left = space.run_ends[run], rows.entries[start] >> 32, zeros
        if rare is not None:
            dense = count_rare_rows(space, rare, tried, n_slots, stop - start, 0, label)[0]
        _count_rows(space.histograms, rows, start, stop, bins, tried, dense)
        weight, cuts = weights[label], zeros
        for cut in range(n_bins):
            n_left, sides = n_left + take_halves(space.histograms, cut * GROUP)[1], _no_sides()
            own = offset(space.sides, 4 * cut * GROUP)
            if run:
                sides = Sides(
                    load(space.counts, cut * GROUP), load(own, 0), load(own, GROUP), load(own, 2 * GROUP),
                    load(own, 3 * GROUP),
                )  # fmt: skip
            sides = _add_class(sides, n_left, stop - start, weight)
            if stop < rows.count:
                store(space.counts, cut * GROUP, sides.count)
                store(own, 0, sides.left)
                store(own, GROUP, sides.right)
                store(own, 2 * GROUP, sides.left_squares)
                store(own, 3 * GROUP, sides.right_squares)
            else:
                best, cuts = larger(best, _rank_by_gini(sides, cuts, rows)), cuts + 1
        start = stop
    return best
