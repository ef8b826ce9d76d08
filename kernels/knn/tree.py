"""k-NN on the CPU for a few columns of many rows: a k-d tree, with the very answers of the brute force.

The tree puts nearby rows in the same block of the panel. A block of queries then walks the tree together,
and measures only the blocks whose box may hold a neighbour of one of them. A box's distance is the defined
float32 sum over its gaps. Rounding is monotone, so no row inside is nearer.

Node i has the children 2i and 2i + 1, which halve its blocks; the root is node 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from swarmfs.kernels.bits.words import popcount
from swarmfs.kernels.intrinsics import as_float, as_integer, choose, is_set, offset
from swarmfs.kernels.jit import helper
from swarmfs.kernels.knn.nearest import entering_rows, lanes_before, lanes_below, offer_rows
from swarmfs.kernels.knn.tiles import copy_vector, measure_box, measure_tiles
from swarmfs.kernels.knn.vectors import LANES

_LEAF_BLOCKS = 4  # a walk measures so small a node whole; 3 at least, since single blocks have no box
_DEEPEST = 34  # levels, for 2**31 rows
_PLACE = 0xFFFFFFFF  # a key is an ordered value << 32 | a place in the job's list


def tree_ns(n_queries: int, n_references: int, size: float) -> float:
    """Roughly what one mask costs. Fitted on 1 to 9 independent normal columns of 500 to 20,000 rows."""
    return n_references * (40 + 10 * size) + n_queries * 40 * 1.75**size


class Tree(NamedTuple):
    """One thread's memory: arrays in Python, and pointers to them in the kernels."""

    most_columns: int  # larger masks are for the brute force
    points: Any  # int32 [mask's columns, rows]: `_ordered` values
    keys: Any  # int64 [rows]
    places: Any  # int32 [blocks, LANES]: where in its job's list each row of the panel is
    boxes: Any  # float32 [nodes, mask's columns, 2]: lowest and highest
    spans: Any  # int32 [nodes, 3]: first block, end block and earliest place
    waiting: Any  # int64 [_DEEPEST]: nodes
    bounds: Any  # int32 [_DEEPEST, LANES]: their distances from the queries

    @classmethod
    def allocate(cls, most_columns: int, n_rows: int) -> "Tree":
        n_nodes = 2 << (n_rows // LANES).bit_length()
        return cls(
            most_columns,
            points=np.empty(most_columns * n_rows, np.int32),
            keys=np.empty(n_rows, np.int64),
            places=np.empty(n_rows, np.int32),
            boxes=np.empty(n_nodes * most_columns * 2, np.float32),
            spans=np.empty(n_nodes * 3, np.int32),
            waiting=np.empty(_DEEPEST, np.int64),
            bounds=np.empty(_DEEPEST * LANES, np.int32),
        )


@helper
def _ordered(bits: int) -> int:
    """Turns a float32's bits into a whole number in the floats' order, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


@helper
def _split_at(keys: Any, first: int, stop: int, middle: int) -> None:
    """Put the smallest of the distinct `keys[first:stop]` before `middle`, by quickselect."""
    state = uint64(1)
    while first < middle < stop:
        state = state * uint64(6364136223846793005) + uint64(1)
        at = first + (int64(state >> uint64(33)) * (stop - first) >> 31)
        pivot, keys[at], edge = keys[at], keys[stop - 1], first
        for i in range(first, stop - 1):
            key = keys[i]
            keys[i] = keys[edge]
            keys[edge] = key
            edge += key < pivot
        keys[stop - 1] = keys[edge]
        keys[edge] = pivot
        first, stop = choose(edge < middle, edge + 1, first), choose(edge < middle, stop, edge)


@helper
def _build(tree: Any, space: Any, table: Any, size: int, side: Any) -> None:
    """Fill the side's blocks of the panel in the tree's order. The nodes then describe this side."""
    n_rows, keys, spans = side.count, tree.keys, tree.spans
    for c in range(size):
        column = offset(table.values, int64(space.columns[c]) * table.n_rows)
        for i in range(n_rows):
            tree.points[c * n_rows + i] = _ordered(as_integer(column[side.rows[i]]))
    for i in range(n_rows):
        keys[i] = i
    spans[3], spans[4], tree.waiting[0] = 0, side.n_blocks, 1
    n_waiting = int64(n_rows > 0)
    while n_waiting:
        n_waiting -= 1
        node = tree.waiting[n_waiting]
        first_block, end_block = int64(spans[3 * node]), int64(spans[3 * node + 1])
        first, stop = first_block * LANES, choose(end_block < side.n_blocks, end_block * LANES, n_rows)
        widest, width = 0, -1.0
        for c in range(size):
            lowest, highest = 2**31, -(2**31)
            for i in range(first, stop):
                value = int64(tree.points[c * n_rows + (keys[i] & _PLACE)])
                lowest, highest = (
                    choose(value < lowest, value, lowest),
                    choose(value > highest, value, highest),
                )
            low, high = as_float(_ordered(lowest)), as_float(_ordered(highest))
            tree.boxes[2 * (node * size + c)], tree.boxes[2 * (node * size + c) + 1] = low, high
            if high - low > width:
                widest, width = c, high - low
        earliest = n_rows
        for i in range(first, stop):
            place = keys[i] & _PLACE
            earliest = choose(place < earliest, place, earliest)
            # Equal values part by place, so that the early rows, which win ties, lie together.
            keys[i] = int64(tree.points[widest * n_rows + place]) << 32 | place
        middle = (first_block + end_block) >> 1
        spans[3 * node + 2] = earliest
        _split_at(keys, first, stop, middle * LANES)
        for child in range(2):
            own = 2 * node + child
            spans[3 * own], spans[3 * own + 1] = (
                choose(child == 1, middle, first_block),
                choose(child == 1, end_block, middle),
            )
            tree.waiting[n_waiting] = own  # a single block needs no box, since the walk stops above it
            n_waiting += spans[3 * own + 1] - spans[3 * own] > 1

    for i in range(side.n_blocks * LANES):
        place, at = keys[choose(i < n_rows, i, n_rows - 1)] & _PLACE, side.first_block * LANES + i
        tree.places[at], space.ids[at] = place, side.ids[place]
        for c in range(size):
            value = as_float(_ordered(int64(tree.points[c * n_rows + place])))
            space.panel[(at // LANES * size + c) * LANES + at % LANES] = value


@helper
def _walk(tree: Any, space: Any, size: int, queries: Any, references: Any, k: int) -> None:
    """Fill each query's list. The nodes must describe the references."""
    spans, stride = tree.spans, size * LANES
    for q in range(queries.n_blocks if references.count else 0):
        if is_set(space.halt):
            return
        block = queries.first_block + q
        own, own_ids = offset(space.panel, block * stride), offset(space.ids, block * LANES)
        near, where = offset(space.distances, q * LANES * k), offset(space.positions, q * LANES * k)
        limits, last = offset(near, (k - 1) * LANES), offset(where, (k - 1) * LANES)
        tree.waiting[0], n_waiting = 1, 1
        for lane in range(LANES):
            tree.bounds[lane] = 0
        while n_waiting:
            n_waiting -= 1
            node, bounds = tree.waiting[n_waiting], offset(tree.bounds, n_waiting * LANES)
            hopeful = lanes_before(bounds, spans[3 * node + 2], limits, last)
            if not hopeful:
                continue
            if spans[3 * node + 1] - spans[3 * node] <= _LEAF_BLOCKS:
                for r in range(int64(spans[3 * node]), int64(spans[3 * node + 1])):
                    others, other_ids = offset(space.panel, r * stride), offset(space.ids, r * LANES)
                    measure_tiles(
                        space.tiles, own, others, own_ids, other_ids, size, references.count - r * LANES, 1
                    )
                    rows = entering_rows(space.tiles, limits, 1)
                    if rows:
                        offer_rows(near, where, space.tiles, rows, offset(tree.places, r * LANES), k)
                continue
            # The child that is nearer to more of the hopeful queries goes on top, or else the earlier one.
            left, right = space.tiles, offset(space.tiles, LANES)
            measure_box(left, own, offset(tree.boxes, 4 * node * size), size)
            measure_box(right, own, offset(tree.boxes, (4 * node + 2) * size), size)
            lead = popcount(hopeful & lanes_below(right, left)) - popcount(hopeful & lanes_below(left, right))
            sooner = int64(lead + (spans[6 * node + 5] < spans[6 * node + 2]) > 0)
            for child in range(2):
                tree.waiting[n_waiting + (child == sooner)] = 2 * node + child
                copy_vector(offset(bounds, (child == sooner) * LANES), offset(left, child * LANES))
            n_waiting += 2


@helper
def search_tree(tree: Any, space: Any, table: Any, size: int, queries: Any, references: Any, k: int) -> None:
    """Fill the lists of the queries, in the order that `tree.places` gives."""
    for turn in range(int64(queries.first_block == 0), 2):
        _build(tree, space, table, size, references if turn else queries)
    _walk(tree, space, size, queries, references, k)
