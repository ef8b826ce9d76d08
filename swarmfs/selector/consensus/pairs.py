"""The screen for columns whose correlation with another differs between the classes, as in XOR.

No test of single columns can see these. Values are reduced to signs, whose sums float32 holds exactly, so a
matrix product gives the same answer in any order.
"""

from typing import Any

import numpy as np
from scipy import special

from swarmfs.data.device_table import DeviceTable
from swarmfs.kernels.blas import one_thread
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.metrics.tally import sum_in_order
from swarmfs.kernels.ranking.orders import best_first

# The screen is quadratic in the columns, so it reads only so many, and it needs enough rows.
MOST_COLUMNS, _MOST_ROWS, _MOST_CLASSES, _FEWEST_IN_CLASS, _MOST_PAIRED = 3000, 2000, 4, 40, 20
_FALSE_PAIRS = 0.1  # expected by chance among all pairs
_MOST_LOPSIDED = 0.7  # the mean sign of a column within a class; beyond it the statistic is heavy-tailed
_BLOCK_COLUMNS = {"numba": 128, "cuda": MOST_COLUMNS}  # the CPU wants its cache, and a GPU few launches
NO_COLUMNS = np.zeros(0, np.int64)


def screened_rows(by_class: list[np.ndarray]) -> list[np.ndarray]:
    """Of each class's rows, those that the screen reads. Empty if too few classes are large enough."""
    large = [rows for rows in sorted(by_class, key=len, reverse=True) if len(rows) >= _FEWEST_IN_CLASS]
    large = large[:_MOST_CLASSES]
    return [rows[: _MOST_ROWS // len(large)] for rows in large] if len(large) > 1 else []


def paired_columns(table: DeviceTable, by_class: list[np.ndarray], columns: Array) -> np.ndarray:
    """The `columns` that have such a partner, the strongest first. `by_class` is from `screened_rows`."""
    device, xp, ends = table.device, table.device.xp, np.cumsum([len(rows) for rows in by_class]).tolist()
    values = table.gather(columns[None], device.put(np.concatenate(by_class)[None]))[0]
    middles = (sum_in_order(device, values) / ends[-1]).astype(np.float32)
    signs = 2 * (values > middles[:, None]).astype(np.float32) - 1
    parts = [signs[:, end - len(rows) : end] for rows, end in zip(by_class, ends, strict=True)]
    means = xp.stack([part.sum(axis=1) / np.float32(part.shape[1]) for part in parts])
    even = xp.flatnonzero((xp.abs(means) < np.float32(_MOST_LOPSIDED)).all(axis=0))
    if len(even) < 2:
        return NO_COLUMNS
    strongest = _correlation_differences(device, [part[even] for part in parts], means[:, even])
    top = best_first(strongest, xp)[:_MOST_PAIRED]
    bar = np.float64(special.chdtri(len(parts) - 1, 2 * _FALSE_PAIRS / len(even) ** 2))
    found = device.get(xp.where(strongest[top].astype(np.float64) > bar, columns[even[top]], -1))
    return found[found >= 0]


@one_thread()
def _correlation_differences(device: Device, by_class: list[Array], means: Array) -> Array:
    """For each column, its greatest chi-square, with any partner, for equal correlations in all classes."""
    xp, width = device.xp, _BLOCK_COLUMNS[device.name]
    n_columns, n_rows = len(by_class[0]), np.float32(sum(part.shape[1] for part in by_class))
    spreads, strongest = xp.sqrt(1 - means * means), xp.zeros(n_columns, np.float32)
    for first in range(0, n_columns, width):
        block = slice(first, first + width)
        squares: Any = np.float32(0)
        weighted: Any = np.float32(0)
        for c, part in enumerate(by_class):
            n, correlation = np.float32(part.shape[1]), part[block] @ part[first:].T
            correlation /= n
            correlation -= means[c, block, None] * means[c, first:]
            correlation /= spreads[c, block, None] * spreads[c, first:]
            counted = correlation * n
            correlation *= counted
            correlation += squares
            counted += weighted
            squares, weighted = correlation, counted
        weighted *= weighted
        weighted /= n_rows
        squares -= weighted
        strongest[block] = xp.maximum(strongest[block], squares.max(axis=1))
        strongest[first:] = xp.maximum(strongest[first:], squares.max(axis=0))
    return strongest
