"""Copying a mask's columns into the panel that the CPU k-NN's tiles read.

The panel is float32 [blocks of rows, the mask's columns, LANES]. The references' blocks come first. The
queries' blocks follow, unless the queries are the references.
"""

from itertools import accumulate
from typing import Any, NamedTuple

from numba import float32, int32, int64

from swarmfs.kernels.intrinsics import choose, offset, part_of, pointer, prefetch
from swarmfs.kernels.jit import helper
from swarmfs.kernels.knn.tiles import copy_vector
from swarmfs.kernels.knn.vectors import LANES

POOL_FLOATS = 1 << 21
_AHEAD = 6  # columns: copying waits on memory, unless their cache lines are asked for this early


class Table(NamedTuple):
    values: Any  # float32 [columns, rows]
    n_columns: int
    n_rows: int


class Side(NamedTuple):
    """The queries or the references of one piece of work."""

    rows: Any
    ids: Any
    count: Any
    first_block: Any  # in the panel
    n_blocks: Any


class Workspace(NamedTuple):
    """One thread's memory, as pointers into a single allocation, since a call may last only microseconds."""

    panel: Any
    pool: Any  # float32 [slots, blocks, LANES]: columns that were gathered for a job's earlier masks
    pool_size: Any
    tiles: Any  # int32 [2, LANES, LANES]
    distances: Any  # int32 [blocks of queries, k, LANES]: each query's nearest so far, in rising order
    positions: Any  # the same: their places among the references, or -1
    ids: Any  # int32 [blocks, LANES]: the exclusion ids of the panel's rows
    columns: Any  # int32: the mask's
    slots: Any  # int32 [columns]: where in the pool each column is, or -1
    halt: Any  # see `Cpu.run_haltable`


def plan_workspace(n_columns: int, size: int, rows: int, query_rows: int, k: int) -> tuple[int, ...]:
    """Where each part of a workspace ends, in 4-byte words.

    `rows` counts the panel's rows, and `size` the largest mask's columns.
    The last number is the length to allocate.
    """
    pool, lists = min(POOL_FLOATS // rows, n_columns) * rows + rows, query_rows * k
    return tuple(accumulate((rows * size, pool, 2 * LANES**2, lists, lists, rows, size, n_columns + 16)))


@helper
def open_workspace(memory: Any, ends: Any, halt: Any) -> Any:
    return Workspace(
        panel=part_of(memory, 0, float32),
        pool=part_of(memory, ends[0], float32),
        pool_size=ends[1] - ends[0],
        tiles=part_of(memory, ends[1], int32),
        distances=part_of(memory, ends[2], int32),
        positions=part_of(memory, ends[3], int32),
        ids=part_of(memory, ends[4], int32),
        columns=part_of(memory, ends[5], int32),
        slots=part_of(memory, ends[6], int32),
        halt=pointer(halt),
    )


@helper
def is_run(side: Any) -> bool:
    consecutive = True
    for i in range(side.count):
        consecutive &= side.rows[i] == side.rows[0] + i
    return consecutive


@helper
def _pack_run(space: Any, table: Any, size: int, side: Any) -> None:
    """Fill a side's blocks from consecutive rows, a vector at a time."""
    for i in range(size):
        source = int64(space.columns[i]) * table.n_rows + side.rows[0]
        target = offset(space.panel, (side.first_block * size + i) * LANES)
        # What follows the rows in memory serves as padding, except at the very end of the table.
        n_whole = side.n_blocks - (source + side.n_blocks * LANES > table.n_columns * table.n_rows)
        later = int64(space.columns[choose(i + _AHEAD < size, i + _AHEAD, i)]) * table.n_rows + side.rows[0]
        for b in range(n_whole):
            prefetch(table.values, later + b * LANES)
            prefetch(target, (b * size + _AHEAD) * LANES)
            copy_vector(offset(target, b * size * LANES), offset(table.values, source + b * LANES))
        for lane in range((side.n_blocks - n_whole) * LANES):
            row = n_whole * LANES + lane
            target[n_whole * size * LANES + lane] = table.values[source + choose(row < side.count, row, 0)]


@helper
def _gather(slot: Any, column: Any, side: Any) -> None:
    target = offset(slot, side.first_block * LANES)
    for i in range(side.count):
        target[i] = column[side.rows[i]]
    for i in range(side.count, side.n_blocks * LANES):
        target[i] = target[0]


@helper
def _pack_scattered(space: Any, table: Any, size: int, queries: Any, references: Any, n_pooled: int) -> int:
    """Fill all blocks from any rows. Gathering is slow, so the pool keeps columns while it has room.

    Returns how many columns the pool then holds. The slot after them is scratch.
    """
    n_blocks = queries.first_block + queries.n_blocks
    for i in range(size):
        column = int64(space.columns[i])
        known = space.slots[column] >= 0
        slot = offset(space.pool, choose(known, space.slots[column], n_pooled) * n_blocks * LANES)
        if not known:
            _gather(slot, offset(table.values, column * table.n_rows), references)
            if queries.first_block:
                _gather(slot, offset(table.values, column * table.n_rows), queries)
            if (n_pooled + 2) * n_blocks * LANES <= space.pool_size:
                space.slots[column] = n_pooled
                n_pooled += 1
        later = space.slots[space.columns[choose(i + _AHEAD < size, i + _AHEAD, i)]] * n_blocks
        for b in range(n_blocks):
            prefetch(space.pool, (later + b) * LANES)
            prefetch(space.panel, (b * size + i + _AHEAD) * LANES)
            copy_vector(offset(space.panel, (b * size + i) * LANES), offset(slot, b * LANES))
    return n_pooled


@helper
def pack(space: Any, table: Any, size: int, queries: Any, references: Any, runs: bool, n_pooled: int) -> int:
    """Fill the panel and its ids. `runs` says that both sides' rows are consecutive. Returns `n_pooled`."""
    for turn in range(1 + (queries.first_block > 0)):
        side = queries if turn else references
        for i in range(side.count):
            space.ids[side.first_block * LANES + i] = side.ids[i]
        if runs:
            _pack_run(space, table, size, side)
    return n_pooled if runs else _pack_scattered(space, table, size, queries, references, n_pooled)
