"""Ranking the cuts of a large node with two classes on the CPU, with a lane for each cut.

A row's bin is compared with all 64 cuts at once, and the rows on the left are counted in bytes that stay in
registers. That is quicker than a histogram and its running sum.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int32, int64, uint8

from swarmfs.kernels.forest.binning import N_BINS
from swarmfs.kernels.forest.cuts import rank_by_variance
from swarmfs.kernels.forest.lanes import (
    GROUP,
    filled,
    highest,
    lane_numbers,
    larger,
    load,
    load_widened,
    store,
    where,
)
from swarmfs.kernels.forest.workspace import ROW
from swarmfs.kernels.intrinsics import choose, local_array, never_inline, never_unroll, offset
from swarmfs.kernels.jit import helper
from swarmfs.kernels.memory import aligned

_BYTE_ROWS = 255  # the most that a byte can count
_CLASS_SIZE = GROUP * N_BINS


class LeftCounts(NamedTuple):
    """How many rows lie left of each cut: a thread's arrays in Python, and pointers in the kernels."""

    short: Any  # uint8 [2 classes, GROUP columns, 64 cuts]
    long: Any  # int32: the same, where a byte is too small

    @classmethod
    def allocate(cls) -> "LeftCounts":
        return cls(aligned(2 * _CLASS_SIZE, np.uint8), aligned(2 * _CLASS_SIZE, np.int32))


@helper
def _count_slots(short: Any, entries: Any, n_rows: int, bins: Any, tried: Any, n_slots: int) -> None:
    starts, counts, zeros = local_array(GROUP, int64), local_array(_CLASS_SIZE, uint8), filled(uint8(0))
    for slot in range(n_slots):
        starts[slot] = tried[slot]
        store(counts, slot * N_BINS, zeros)
    for i in range(n_rows):
        never_unroll()
        row = offset(bins, entries[i] & ROW)
        for slot in range(n_slots):
            is_left = where(lane_numbers(uint8) >= row[starts[slot]], zeros + 1, 0)
            store(counts, slot * N_BINS, load(counts, slot * N_BINS) + is_left)
    for slot in range(n_slots):
        store(short, slot * N_BINS, load(counts, slot * N_BINS))


@helper
def _count_short(short: Any, entries: Any, n_rows: int, bins: Any, tried: Any, n_slots: int) -> None:
    """Count up to 255 rows. AVX2 has registers for six columns, so more take two passes."""
    never_inline()
    if n_slots == 6:
        _count_slots(short, entries, n_rows, bins, tried, int64(6))
    elif n_slots == 5:
        _count_slots(short, entries, n_rows, bins, tried, int64(5))
    elif n_slots <= 2:
        _count_slots(short, entries, n_rows, bins, tried, int64(2))
    else:
        for first in range(0, n_slots, 4):
            _count_slots(offset(short, first * N_BINS), entries, n_rows, bins, offset(tried, first), int64(4))


@helper
def _best_ranks(counts: Any, rows: Any, n_slots: int, n_bins: int) -> Any:
    ranks, none = local_array(GROUP, int32), filled(int32(-1))
    store(ranks, 0, none)
    for slot in range(n_slots):
        best, own, cuts = none, offset(counts, slot * N_BINS), lane_numbers(int32)
        for first in range(0, n_bins - 1, GROUP):
            ones = load_widened(own, _CLASS_SIZE + first)
            best = larger(best, rank_by_variance(load_widened(own, first) + ones, ones, cuts, rows))
            cuts = cuts + GROUP
        ranks[slot] = highest(best)
    return load(ranks, 0)


@helper
def rank_two_classes(left: Any, rows: Any, bins: Any, tried: Any, n_slots: int, n_bins: int) -> Any:
    """The best rank of each tried column. The rows of one class all come before those of the other."""
    label, entries, is_long = rows.entries[0] >> 32, rows.entries, rows.count > _BYTE_ROWS
    for _ in range(2):
        n_rows = choose(label == 1, rows.total, rows.count - rows.total)
        short, long = offset(left.short, label * _CLASS_SIZE), offset(left.long, label * _CLASS_SIZE)
        for at in range(0, n_rows, _BYTE_ROWS):
            n_next = choose(n_rows - at < _BYTE_ROWS, n_rows - at, _BYTE_ROWS)
            _count_short(short, offset(entries, at), n_next, bins, tried, n_slots)
            for i in range(n_slots * N_BINS if is_long else 0):
                long[i] = short[i] + (long[i] if at else 0)
        label, entries = 1 - label, offset(entries, n_rows)
    if is_long:
        return _best_ranks(left.long, rows, n_slots, n_bins)
    return _best_ranks(left.short, rows, n_slots, n_bins)


@helper
def _read_cut(counts: Any, cut: int) -> Any:
    ones = offset(counts, _CLASS_SIZE)
    n_left, above = counts[cut] + ones[cut], cut + 1
    while counts[above] + ones[above] == n_left:
        above += 1
    return int64(ones[cut]), above - cut - 1


@helper
def read_cut(left: Any, rows: Any, slot: int, cut: int) -> Any:
    """For a cut that was just ranked: its left rows of class 1, and the empty bins just above it."""
    if rows.count > _BYTE_ROWS:
        return _read_cut(offset(left.long, slot * N_BINS), cut)
    return _read_cut(offset(left.short, slot * N_BINS), cut)
