"""The CPU k-NN's usual search: every pair of rows is measured, a tile at a time.

Where a job's queries are its references, each pair is measured once and serves both rows. Only the nearest
of each query are kept, never a matrix of distances.
"""

from typing import Any, NamedTuple

from swarmfs.kernels.intrinsics import choose, is_set, offset
from swarmfs.kernels.jit import helper
from swarmfs.kernels.knn.nearest import entering_lanes, entering_rows, offer_rows, transpose_tile
from swarmfs.kernels.knn.tiles import measure_tiles
from swarmfs.kernels.knn.vectors import FAR, LANES

_CACHED_FLOATS = 1 << 16  # query values that stay in the L2 cache while the references stream past
_ALL_ROWS = 2**LANES - 1


class Lists(NamedTuple):
    """The parts of a `Workspace` that a search fills. A `Workspace` will do as well."""

    distances: Any
    positions: Any
    tiles: Any
    ids: Any
    halt: Any


@helper
def clear_lists(lists: Any, queries: Any, k: int) -> None:
    for i in range(queries.n_blocks * LANES * k):
        lists.distances[i], lists.positions[i] = FAR, -1


@helper
def _offer(
    lists: Any, block: int, tile: Any, rows: int, first: int, places: Any, by_id: bool, k: int
) -> None:
    """Offer a block of queries those `rows` of the tile, whose row 0 is row `first` of the panel."""
    near, where = offset(lists.distances, block * LANES * k), offset(lists.positions, block * LANES * k)
    if places is not None and by_id:
        offer_rows(near, where, tile, rows, offset(places, first), k)
    else:
        offer_rows(near, where, tile, rows, first, k)


@helper
def measure_all(
    lists: Any, panel: Any, size: int, queries: Any, references: Any, places: Any, by_id: bool, k: int
) -> None:
    """Fill each query's list. Every query meets its references in the panel's order.

    `by_id` says that the rows are in order of id. `places` then gives their positions, which settle ties.
    """
    stride, mirrored = size * LANES, queries.first_block == 0
    limits = offset(lists.distances, (k - 1) * LANES)
    group = _CACHED_FLOATS // (2 * stride + 1) * 2 + 2
    for group_start in range(0, queries.n_blocks, group):
        group_stop = choose(group_start + group < queries.n_blocks, group_start + group, queries.n_blocks)
        for r in range(choose(mirrored, group_start, 0), references.n_blocks):
            if is_set(lists.halt):
                return
            others, other_ids = offset(panel, r * stride), offset(lists.ids, r * LANES)
            stop, n_real = (
                choose(mirrored & (r < group_stop), r + 1, group_stop),
                references.count - r * LANES,
            )
            if by_id:
                last_id = other_ids[choose(n_real < LANES, n_real, LANES) - 1]
                while stop > group_start and lists.ids[(stop - 1) * LANES] == last_id:
                    stop -= 1
            for q in range(group_start, stop):
                tile = offset(lists.tiles, (q & 1) * LANES * LANES)
                if not q & 1:
                    block = queries.first_block + q
                    own, own_ids = offset(panel, block * stride), offset(lists.ids, block * LANES)
                    if q + 1 < stop:
                        measure_tiles(tile, own, others, own_ids, other_ids, size, n_real, 2)
                    else:
                        measure_tiles(tile, own, others, own_ids, other_ids, size, n_real, 1)
                # At first nearly every reference enters some list. Later it pays to find the few that do.
                rows = _ALL_ROWS if r < 2 * k else entering_rows(tile, offset(limits, q * LANES * k), by_id)
                if rows:
                    _offer(lists, q, tile, rows, r * LANES, places, by_id, k)
                if mirrored & (q != r):
                    rows = (
                        _ALL_ROWS if q < 2 * k else entering_lanes(tile, offset(limits, r * LANES * k), by_id)
                    )
                    if rows:
                        transpose_tile(tile)
                        _offer(lists, r, tile, rows, q * LANES, places, by_id, k)
