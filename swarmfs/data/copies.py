"""Finds rows that are copies or near-copies of each other, as oversampling and replicate scans leave them.

Both tests rest on one idea. Where rows are alike by chance, still more rows are a little less alike. True
copies stand apart: there is a gap between them and the next most similar rows.
"""

from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.data.features import as_dense, blocks

Links = np.ndarray  # int [2, pairs of related rows]

_TIMES_CHANCE = 10  # copies must be this many times as common as chance would make them
_MOST_COMPARED = 64  # columns that are examined for near misses
_FEWEST_MEASURED = 3  # columns, for closeness to be more than chance
_FEWEST_DISCRETE = 10  # the same, where columns take few values
_SKETCH_COLUMNS = 256  # distances in this many random directions are within about 5% of the true ones
_MOST_REPLICATES = 24
_SCREENED_ROWS = 400
_CLOSE, _VERY_CLOSE = 0.6, 0.1  # a replicate's distance, as a share of the nearest other row's
_FEWEST_CLOSE = 0.1  # as a share of the rows. Real tables always hold a few pairs that are merely close
_FALSE_ALARMS = 0.01  # for each row of a table with no replicates


def _cell_hashes(cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """0 for a zero, so that a sparse table's hash needs only its stored cells."""
    bits = np.where(np.isnan(cells), np.nan, cells.astype(np.float64) + 0.0).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(31))) * (
        columns.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C16) + np.uint64(1)
    )
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


def _row_hashes(numbers: Any) -> np.ndarray:
    if sparse.issparse(numbers):
        totals = np.append(np.uint64(0), _cell_hashes(numbers.data, numbers.indices).cumsum())
        return np.diff(totals[numbers.indptr])
    columns = np.arange(numbers.shape[1])
    return np.concatenate(
        [_cell_hashes(numbers[part], columns).sum(axis=1) for part in blocks(*numbers.shape)]
    )


def _count_equal_pairs(keys: np.ndarray) -> float:
    counts = np.unique(keys, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / 2)


def dense_column(numbers: Any, column: int) -> np.ndarray:
    return as_dense(numbers[:, [column]]).ravel()


def find_copies(numbers: Any) -> tuple[Links, np.ndarray]:
    """Links between identical rows, unless chance explains them; and one row of each kind."""
    hashes, (n_rows, n_columns) = _row_hashes(numbers), numbers.shape
    _, distinct, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    links = np.array([np.arange(n_rows), distinct[kinds]])
    links = links[:, links[0] != links[1]]
    if len(distinct) < 2 or not links.size:
        return links[:, :0], distinct
    # Two rows that differ in one column alone might as well have been equal there.
    by_near_misses, by_independence = 0.0, n_rows**2 / 2
    compared = np.unique(np.linspace(0, n_columns - 1, _MOST_COMPARED).astype(int))
    for column in compared:
        cells = _cell_hashes(dense_column(numbers, column), np.array([column]))
        agreeing = _count_equal_pairs(cells[distinct]) / (len(distinct) * (len(distinct) - 1) / 2)
        if agreeing < 1:
            by_near_misses += _count_equal_pairs((hashes - cells)[distinct]) * agreeing / (1 - agreeing)
        by_independence *= (_count_equal_pairs(cells) / (n_rows * (n_rows - 1) / 2)) ** (
            n_columns / len(compared)
        )
    are_copies = (
        len(np.unique(links[1])) > _TIMES_CHANCE * by_near_misses * n_columns / len(compared)
        and _count_equal_pairs(hashes) > _TIMES_CHANCE * by_independence
    )
    return links if are_copies else links[:, :0], np.sort(distinct)


def as_points(numbers: Any, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows as points [rows, at most a few hundred coordinates], with every column on one scale."""
    rng, width = np.random.default_rng(0), min(len(columns), _SKETCH_COLUMNS)
    # Adding columns up with random signs keeps distances and straight lines, and takes one pass.
    signs = sparse.csr_array(
        (rng.choice([-1.0, 1.0], len(columns)), (np.arange(len(columns)), np.arange(len(columns)) % width))
    )
    if sparse.issparse(numbers):
        points = np.nan_to_num((numbers[rows][:, columns] @ signs).toarray())
        return (points - points.mean(axis=0)).astype(np.float32)
    points = np.zeros((len(rows), width), np.float32)
    for block in blocks(len(columns), len(rows)):
        part = numbers[:, columns[block]][rows].astype(np.float64)
        # A few rows give the centre and the spread well enough, and quantiles ignore wild cells.
        ordered = np.sort(part[:: 1 + len(rows) // _SCREENED_ROWS], axis=0)
        last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
        low, middle, high = (
            ordered[np.rint(q * last).astype(int), np.arange(len(last))] for q in (0.05, 0.5, 0.95)
        )
        spread = np.where(high > low, high - low, np.fmax.reduce(part) - np.fmin.reduce(part))
        part = np.nan_to_num((part - middle) / np.where(spread > 0, spread, np.inf), copy=False)
        points += part.clip(-1e3, 1e3, out=part) @ signs[block]
    return points


def measurement_columns(numbers: Any, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of the `columns` in which these rows seldom repeat a value."""
    if sparse.issparse(numbers):
        return columns[:0]
    ordered = np.sort(
        numbers[rows[:: 1 + len(rows) // _SCREENED_ROWS]][:, columns].astype(np.float64), axis=0
    )
    return columns[(np.diff(ordered, axis=0) > 0).sum(axis=0) > (len(ordered) - 1) / 3]


def find_near_copies(numbers: Any, columns: np.ndarray, rows: np.ndarray) -> Links:
    """Links between those of the `rows`, which all differ, that are far closer than others around."""
    none, measured = np.zeros((2, 0), int), measurement_columns(numbers, columns, rows)
    fewest = _FEWEST_MEASURED if len(measured) >= _FEWEST_MEASURED else _FEWEST_DISCRETE
    columns = measured if len(measured) >= _FEWEST_MEASURED else columns
    n_neighbours = min(_MOST_REPLICATES, len(rows) // 2)
    if len(columns) < fewest or n_neighbours < 4:
        return none
    points = as_points(numbers, columns, rows)
    # Finding every row's neighbours is slow on a tall table, so a sample first shows whether it is needed.
    queries = np.random.default_rng(0).permutation(len(rows))[:_SCREENED_ROWS]
    links = _link_replicates(points, queries, n_neighbours, fewest)
    if len(queries) < len(rows) and links.size:
        links = _link_replicates(points, np.arange(len(rows)), n_neighbours, fewest)
    both_ways = np.isin(links[0] * len(rows) + links[1], links[1] * len(rows) + links[0])
    return rows[links[:, both_ways]]


def nearest_rows(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's `count` nearest other points, nearest first, and their distances."""
    norms, neighbours, distances = np.einsum("ij,ij->i", points, points), [], []
    for block in blocks(len(queries), max(len(points), count * points.shape[1])):
        own = queries[block]
        rough = norms - 2 * (points[own] @ points.T)
        rough[np.arange(len(own)), own] = np.inf
        found = np.argpartition(rough, count - 1, axis=1)[:, :count]
        exact = np.linalg.norm(
            points[found] - points[own, None], axis=2
        )  # the product above loses small ones
        order = np.argsort(exact, axis=1, kind="stable")
        neighbours.append(np.take_along_axis(found, order, axis=1))
        distances.append(np.take_along_axis(exact, order, axis=1))
    return np.concatenate(neighbours), np.concatenate(distances)


def _link_replicates(
    points: np.ndarray, queries: np.ndarray, n_neighbours: int, fewest_columns: int
) -> Links:
    """Links each query to the neighbours that come before a sudden jump in distance.

    Among points spread smoothly in D dimensions, D × k × log(distance k+1 / distance k) is exponentially
    distributed for every k. That gives both D and what counts as sudden.
    """
    neighbours, distances = nearest_rows(points, queries, n_neighbours)
    jumps = np.diff(np.log(np.maximum(distances, 1e-6 * distances.max() + 1e-30)), axis=1)
    scaled, ranks = jumps * np.arange(1, n_neighbours), np.arange(n_neighbours)
    surprising = scaled > np.median(scaled) / np.log(2) * np.log(n_neighbours / _FALSE_ALARMS)
    jumps = np.where(surprising & (distances[:, :-1] < _CLOSE * np.median(distances[:, -1])), jumps, 0)
    ratios = np.exp(-jumps.max(axis=1))
    beyond = neighbours[np.arange(len(queries)), jumps.argmax(axis=1) + 1]
    ratios[(points[queries] != points[beyond]).sum(axis=1) < fewest_columns] = 1
    is_common = (ratios < _CLOSE).mean() >= _FEWEST_CLOSE
    linked = (ratios < (_CLOSE if is_common else _VERY_CLOSE))[:, None] & (
        ranks <= jumps.argmax(axis=1)[:, None]
    )
    return np.array([queries[np.nonzero(linked)[0]], neighbours[linked]])
