"""Finding a node's best split on the CPU; forest/split.cuh is the twin.

Equal gains go to the column tried first, and then to the lower cut.
"""

from typing import Any

from numba import float32, int32, int64

from swarmfs.kernels.counter import below
from swarmfs.kernels.forest.cuts import rank_large, rank_small
from swarmfs.kernels.forest.lanes import GROUP, first_lane, highest, lane_at
from swarmfs.kernels.forest.sparse import note_rows
from swarmfs.kernels.forest.two_classes import rank_two_classes, read_cut
from swarmfs.kernels.forest.workspace import MOST_SMALL_ROWS, N_STRIDES
from swarmfs.kernels.intrinsics import as_integer, choose, local_array
from swarmfs.kernels.jit import helper

# From counting instructions: beside comparing two rows, a pass costs this much for a cut, or for a bin.
_CUT_COST, _BIN_COST = 4, 5
_EXACT_ROWS = 256  # up to here, rounding cannot lift another split of two classes to a perfect one's gain


@helper
def _unbeatable_rank(rows: Any, binary: bool) -> int:
    """The search may stop at a split of this rank, since no later one could be better."""
    product = float32(int32(rows.total * (rows.count - rows.total)))
    perfect = as_integer(product * product * (float32(1) / product)) & ~63
    return choose(rows.count == 2, 0, choose(binary & (rows.count <= _EXACT_ROWS), perfect, 1 << 31))


@helper
def find_split(
    space: Any, rules: Any, bins: Any, rows: Any, key: Any, weights: Any, rare: Any, left_counts: Any
) -> Any:
    """Columns are tried in rounds, until a round finds any split.

    Returns the best rank, which is -1 if there is none, and where its column starts in the bins. Then
    comes what `read_cut` says of that cut, or -1 twice if its counts are not at hand.
    """
    size, tried, passes = rules.mask_size, local_array(GROUP, int64), 1 if weights is None else rows.total + 1
    place, stride = int64(below(key, size)), space.strides[int64(key) & (N_STRIDES - 1)]
    small = rows.count * (rows.count + _CUT_COST * passes) < rules.n_bins * _BIN_COST * passes
    small &= rows.count <= MOST_SMALL_ROWS
    enough = _unbeatable_rank(rows, weights is None and not rules.regression)
    if rare is not None and not small:
        note_rows(rare, rows, int64(1))
    best, column_start, n_tried, round_end = int64(-1), int64(0), 0, 0
    winner, better = int64(0), False
    while (best < enough) & (n_tried < choose(best < 0, size, round_end)):
        if n_tried == round_end:
            round_end = choose(n_tried + rules.tries < size, n_tried + rules.tries, size)
        n_slots = choose(round_end - n_tried < GROUP, round_end - n_tried, GROUP)
        n_tried, first = n_tried + n_slots, space.starts[place]
        for slot in range(GROUP):  # a spare slot repeats the first, and loses the tie
            tried[slot] = first
        for slot in range(n_slots):
            tried[slot], place = space.starts[place], place + stride - choose(place + stride >= size, size, 0)
        if small:
            ranks = rank_small(space, rows, bins, tried, weights)
        elif left_counts is None:
            ranks = rank_large(space, rows, bins, tried, n_slots, rules.n_bins, weights, rare)
        else:
            ranks = rank_two_classes(left_counts, rows, bins, tried, n_slots, rules.n_bins)
        top = highest(ranks) | 63
        winner, better = first_lane((ranks | 63) >= top), top > best | 63
        best, column_start = (
            choose(better, lane_at(ranks, winner), best),
            choose(better, tried[winner], column_start),
        )
    if rare is not None and not small:
        note_rows(rare, rows, int64(-1))
    left_sum = gap = int64(-1)
    if left_counts is not None and better and not small:  # the counts are those of the last columns tried
        left_sum, gap = read_cut(left_counts, rows, winner, ~best & 63)
    return best, column_start, left_sum, gap
