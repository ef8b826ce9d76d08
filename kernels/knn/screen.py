"""A quicker brute force for long masks on many rows: 16-bit integers first, and float32 only where in doubt.

The panel is scaled and rounded to whole numbers, whose squared distances ("scores") are exact and take
half the time. Rounding moves a value by half a unit at most, so a score bounds the defined distance. Each
query lists a few more candidates than it needs, and those that the bounds cannot tell apart are measured as
defined. The answers are therefore those of the brute force.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int64

from swarmfs.kernels.intrinsics import as_float, choose, is_set, offset
from swarmfs.kernels.jit import helper
from swarmfs.kernels.knn.brute_force import Lists, clear_lists, measure_all
from swarmfs.kernels.knn.tiles import measure_box, measure_tiles, round_block
from swarmfs.kernels.knn.vectors import FAR, LANES
from swarmfs.kernels.memory import aligned

SPARE = 5  # candidates beyond k. On normal columns, a few queries in 10,000 then have too many near ties.
_LONGEST_ROW = 22_000  # after scaling, so that a score stays below FAR even after rounding
MOST_COLUMNS = 100_000  # rounding then adds at most 160 to a row's length
_PLAIN_NORMS = 1e-20, 1e30  # outside these, float32 underflows or overflows, and the bounds fail
_BLOCKS_A_RESCAN = 16  # with more queries than one in this many blocks to rescan, screening does not pay


class Screen(NamedTuple):
    """One thread's memory: arrays in Python, and pointers to them in the kernels."""

    fewest_columns: int  # shorter masks are for the brute force
    panel: Any  # int32 [blocks, pairs of columns + 1, LANES]: see `round_block`
    scores: Any  # int32 [blocks of queries, k + SPARE, LANES]
    candidates: Any  # the same: rows of the panel
    origin: Any  # float32 [columns, 2]: a box that holds only the point 0
    outcomes: Any  # int64: how many masks it could not settle, and how many it could. Threads share this.

    @classmethod
    def allocate(
        cls, fewest_columns: int, size: int, rows: int, query_rows: int, k: int, outcomes: np.ndarray
    ) -> "Screen":
        scores, candidates = (aligned(query_rows * (k + SPARE), np.int32) for _ in range(2))
        panel, origin = aligned(rows * (size // 2 + 2), np.int32), np.zeros(2 * size, np.float32)
        return cls(fewest_columns, panel, scores, candidates, origin, outcomes)


@helper
def _reach(score: int, size: int) -> int:
    """The highest score of a reference that may be no farther, as defined, than one with this score."""
    rounding, float_error = 2.02 * sqrt(float64(size)), (size + 8) * 2.0**-23
    length = (sqrt(float64(score)) + rounding) * (1 + float_error)
    reach = int(length * length) + 1
    return choose(reach < FAR, reach, FAR - 1)


@helper
def _insert(near: Any, where: Any, first: int, k: int, distance: int, position: int) -> None:
    """Into places [first, k) of one query's list, whose entries are LANES apart."""
    for i in range(first * LANES, k * LANES, LANES):
        if distance < near[i] + (position < where[i]):
            near[i], where[i], distance, position = distance, position, int64(near[i]), int64(where[i])


@helper
def screen_all(
    screen: Any, space: Any, size: int, queries: Any, references: Any, places: Any, by_id: bool,
    by_distance: bool, k: int, n_listed: int,
) -> bool:  # fmt: skip
    """Fill each query's list from the packed panel. False means that the brute force must do it."""
    n_blocks, n_steps, largest = queries.first_block + queries.n_blocks, (size + 1) // 2 + 1, int64(0)
    for block in range(n_blocks):
        measure_box(space.tiles, offset(space.panel, block * size * LANES), screen.origin, size)
        for lane in range(LANES):
            largest = choose(space.tiles[lane] > largest, space.tiles[lane], largest)
    if not _PLAIN_NORMS[0] < as_float(largest) < _PLAIN_NORMS[1]:
        return False
    scale = float32(_LONGEST_ROW / sqrt(float64(as_float(largest))))
    for block in range(n_blocks):
        rounded, exact = (
            offset(screen.panel, block * n_steps * LANES),
            offset(space.panel, block * size * LANES),
        )
        round_block(rounded, exact, size, scale)
    lists = Lists(screen.scores, screen.candidates, space.tiles, space.ids, space.halt)
    clear_lists(lists, queries, n_listed)
    measure_all(lists, screen.panel, n_steps, queries, references, None, by_id, n_listed)

    stride, rescans_left = size * LANES, references.n_blocks // _BLOCKS_A_RESCAN + 1
    for q in range(queries.count):
        if is_set(space.halt):
            return False
        block, lane = q // LANES, q % LANES
        scores, candidates = (
            offset(screen.scores, block * n_listed * LANES + lane),
            offset(screen.candidates, block * n_listed * LANES + lane),
        )
        near, where = (
            offset(space.distances, block * k * LANES + lane),
            offset(space.positions, block * k * LANES + lane),
        )
        reach, n_close, n_sure = _reach(int64(scores[(k - 1) * LANES]), size), int64(0), int64(0)
        for i in range(n_listed):
            n_close += scores[i * LANES] <= reach
        # A sure neighbour is nearer than all beyond the first k. Only a vote by distance needs more.
        while not by_distance and n_sure < choose(n_close < k, n_close, k):
            if n_close > k and _reach(int64(scores[n_sure * LANES]), size) >= scores[k * LANES]:
                break
            row = candidates[n_sure * LANES]
            near[n_sure * LANES], where[n_sure * LANES] = 0, places[row] if by_id else row
            n_sure += 1

        crowded = n_close == n_listed  # references that are not listed may be as near, so all are measured
        if crowded:
            rescans_left, n_sure = rescans_left - 1, int64(0)
            if rescans_left < 0:
                return False
            for i in range(k):
                near[i * LANES], where[i * LANES] = FAR, -1
        own, measured = queries.first_block + block, -1
        for i in range(n_sure, references.count if crowded else n_close):
            row = i if crowded else int64(candidates[i * LANES])
            if row // LANES != measured:
                measured = row // LANES
                measure_tiles(
                    space.tiles, offset(space.panel, own * stride), offset(space.panel, measured * stride),
                    offset(space.ids, own * LANES), offset(space.ids, measured * LANES), size, LANES, 1,
                )  # fmt: skip
            distance = int64(space.tiles[row % LANES * LANES + lane])
            _insert(near, where, n_sure, k, distance, int64(places[row]) if by_id else row)
    return True
