"""Growing one tree on the CPU.

No tree is stored. The queries travel down with the training rows, and a node that none reaches is dropped.

`weights` is None except for Task.CLASSES, `rare` unless the table is sparse, and `left_counts` except for
Task.BINARY on a dense table. numba drops the branches that test them, so only the variant in use is compiled.
"""

from typing import Any

from numba import float64, int64, uint64

from swarmfs.kernels.counter import below, mix
from swarmfs.kernels.forest.binning import N_BINS
from swarmfs.kernels.forest.plan import VOTE
from swarmfs.kernels.forest.split import find_split
from swarmfs.kernels.forest.workspace import NODE_FIELDS, ROW, Node, Rows
from swarmfs.kernels.intrinsics import as_float, bit_length, choose, never_inline, never_unroll, offset
from swarmfs.kernels.jit import helper


@helper
def _push(stack: Any, n_waiting: int, node: Any, always: bool) -> int:
    """Returns how many nodes then wait. One without queries is dropped, unless `always`."""
    for field in range(NODE_FIELDS):
        stack[n_waiting * NODE_FIELDS + field] = node[field]
    return n_waiting + ((node.end_query > node.first_query) | always)


@helper
def _node_at(stack: Any, place: int) -> Any:
    fields = offset(stack, place * NODE_FIELDS)
    return Node(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6])


@helper
def _survey(space: Any, rules: Any, entries: Any, node: Any, weights: Any) -> Any:
    """Returns the node's rows, and whether their targets differ."""
    own, count, none = offset(entries, node.start), node.stop - node.start, int64(0)
    if weights is not None:  # the rows are in order of class
        n_runs = none
        for i in range(1, count):
            space.run_ends[n_runs] = i
            n_runs += own[i] >> 32 != own[i - 1] >> 32
        space.run_ends[n_runs] = count
        return Rows(own, count, n_runs + 1, none, none, rules.min_leaf), n_runs > 0
    if not rules.regression:
        return Rows(own, count, node.target_sum, none, none, rules.min_leaf), (node.target_sum > 0) & (
            node.target_sum < count
        )
    lowest = top = own[0] >> 32
    for i in range(1, count):
        level = own[i] >> 32
        lowest, top = choose(level < lowest, level, lowest), choose(level > top, level, top)
    excess_bits = bit_length(top - lowest) + bit_length(count) - 31
    shift, total = choose(excess_bits > 0, excess_bits, 0), none
    for i in range(count):
        total += (own[i] >> 32) - lowest >> shift
    return Rows(own, count, total, lowest, shift, rules.min_leaf), total > 0


@helper
def _part_rows(target: Any, rows: Any, column: Any, cut: int, weights: Any) -> Any:
    """Returns how many rows go left, their targets' sum, and how many bins just above the cut hold no row.

    The right side fills from its end, unless the rows must stay in order of class. Either way, the rows of a
    class stay together.
    """
    never_inline()
    left, total, gap, n_left = 0, 0, N_BINS, 0
    if weights is not None:
        for i in range(rows.count):
            n_left += column[rows.entries[i] & ROW] <= cut
    for i in range(rows.count):
        never_unroll()
        entry = rows.entries[i]
        beyond = int64(column[entry & ROW]) - cut - 1
        goes_left = beyond >> 63  # all ones, or 0
        if weights is None:  # a later row overwrites the wrong one, and neither address waits for the bin
            target[left] = offset(target, rows.count - 1 - i)[left] = entry
        else:
            target[choose(beyond < 0, left, n_left + i - left)] = entry
        left, total = left - goes_left, total + (entry >> 32 & goes_left)
        gap = choose(uint64(beyond) < uint64(gap), beyond, gap)
    return left, total, gap


@helper
def _part(target: Any, entries: Any, start: int, stop: int, column: Any, cut: int) -> int:
    """The same with nothing to measure, for queries too. Returns where the right side starts."""
    never_inline()
    left = start
    for at in range(start, stop):
        never_unroll()
        entry = entries[at]
        target[left] = offset(target, stop - 1 - at)[left] = entry
        left += column[entry & ROW] <= cut
    return left


@helper
def _add_votes(votes: Any, width: int, entries: Any, leaf: Any, amount: int) -> None:
    for at in range(leaf.first_query, leaf.end_query):
        votes[(entries[at] >> 32) * width] += amount


@helper
def _class_weight(space: Any, rows: Any, run: int, weights: Any) -> float:
    """The total weight of the rows of the node's class number `run`."""
    start = space.run_ends[run - 1] if run else 0
    return float64(weights[rows.entries[start] >> 32]) * (space.run_ends[run] - start)


@helper
def _vote(space: Any, rules: Any, entries: Any, leaf: Any, rows: Any, weights: Any) -> None:
    if weights is not None:
        weight = 0.0
        for run in range(rows.total):
            weight += _class_weight(space, rows, run, weights)
        for run in range(rows.total):
            label, share = (
                rows.entries[space.run_ends[run] - 1] >> 32,
                _class_weight(space, rows, run, weights) / weight,
            )
            _add_votes(offset(space.votes, label), rules.width, entries, leaf, int64(share * VOTE + 0.5))
    else:
        total = leaf.target_sum if rules.regression else leaf.target_sum * VOTE
        _add_votes(space.votes, int64(1), entries, leaf, int64(uint64(total) // uint64(rows.count)))


@helper
def _fall_in_impurity(space: Any, rules: Any, rows: Any, rank: int, weights: Any) -> float:
    """How much a split lowers the node's impurity, summed over its rows."""
    gain = float64(as_float(rank & ~63))
    if weights is None:
        return gain / rows.count * (float64(1 << 2 * rows.shift) * 2.0**-62 if rules.regression else 1.0)
    total = squares = 0.0
    for run in range(rows.total):
        weight = _class_weight(space, rows, run, weights)
        total, squares = total + weight, squares + weight * weight
    return gain - squares / total


@helper
def grow_tree(
    space: Any, rules: Any, bins: Any, root: Any, weights: Any, rare: Any, left_counts: Any
) -> None:
    """Add the tree's votes to `space.votes`, or its columns' falls in impurity if those are wanted."""
    whole = rules.fall_scale > 0
    n_waiting = _push(space.stack, int64(0), root, whole)
    while n_waiting:
        n_waiting -= 1
        node = _node_at(space.stack, n_waiting)
        entries = offset(space.entries, (node.depth & 1) * rules.side_size)
        rows, mixed = _survey(space, rules, entries, node, weights)
        key, rank, column_start = mix(node.key), int64(-1), int64(0)
        left_sum = gap = int64(-1)
        if mixed & (node.depth < rules.max_depth) & (rows.count >= 2 * rules.min_leaf):
            rank, column_start, left_sum, gap = find_split(
                space, rules, bins, rows, key, weights, rare, left_counts
            )
        if rank < 0:
            _vote(space, rules, entries, node, rows, weights)
            continue
        if whole:
            fall = _fall_in_impurity(space, rules, rows, rank, weights)
            space.votes[column_start // rules.column_size] += int64(fall * rules.fall_scale) * (fall > 0)

        target = offset(space.entries, (~node.depth & 1) * rules.side_size)
        column, cut, depth = offset(bins, column_start), ~rank & 63, node.depth + 1
        if gap >= 0:
            n_left = _part(target, entries, node.start, node.stop, column, cut) - node.start
        else:
            n_left, left_sum, gap = _part_rows(offset(target, node.start), rows, column, cut, weights)
        cut += int64(below(key << uint64(32), gap + 1))  # anywhere short of the next bin that holds a row
        middle = node.start + n_left
        middle_query = _part(target, entries, node.first_query, node.end_query, column, cut)
        left = Node(node.start, middle, node.first_query, middle_query, depth, left_sum, int64(key) + 1)
        right = Node(
            middle, node.stop, middle_query, node.end_query, depth, node.target_sum - left_sum, int64(key) + 2
        )
        n_waiting = _push(space.stack, _push(space.stack, n_waiting, left, whole), right, whole)
