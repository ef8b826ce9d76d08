"""Cutting each column into at most 64 bins for the forest, without looking at the targets.

binning.cu is the twin.
"""

from typing import Any

import numpy as np

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jit import helper, kernel

N_BINS = 64
# Quantiles alone would lump a long tail into one bin, so this share of the edges follows the values' spacing.
_WIDTH_SHARE = 0.3
_BLOCK_VALUES = 1 << 22  # handled at a time, which bounds the memory and keeps Ctrl-C prompt
_THREADS = 64


@helper
def _weigh_gaps(ordered: Any, n_rows: int, distinct: Any, masses: Any) -> int:
    """List the distinct values, and how much the gap after each deserves an edge. Returns the gap count."""
    n_gaps, per_row = 0, (1 - _WIDTH_SHARE) / (2 * n_rows)
    span = np.float64(ordered[n_rows - 1]) - np.float64(ordered[0])
    distinct[0], masses[0] = ordered[0], 0.0
    for i in range(n_rows):
        if ordered[i] != distinct[n_gaps]:
            masses[n_gaps] += _WIDTH_SHARE * (np.float64(ordered[i]) - np.float64(distinct[n_gaps])) / span
            n_gaps += 1
            distinct[n_gaps], masses[n_gaps] = ordered[i], 0.0
        masses[n_gaps] += per_row
        if n_gaps:
            masses[n_gaps - 1] += per_row
    return n_gaps


@helper
def _mass_per_edge(masses: Any, n_gaps: int) -> float:
    """A gap holds one edge at most, so what a heavy gap cannot use goes to the others."""
    step, n_heavy = np.inf, -1
    while n_gaps >= N_BINS:
        count, light = 0, 0.0
        for gap in range(n_gaps):
            count += masses[gap] >= step
            light += masses[gap] if masses[gap] < step else 0.0
        if count <= n_heavy or count >= N_BINS - 1:
            return step
        step, n_heavy = light / (N_BINS - 1 - count), count
    return 0.0


@kernel
def _place_edges(ordered: Any, edges: Any, distinct: Any, masses: Any) -> None:
    for column in range(len(ordered)):
        n_rows = ordered.shape[1]
        while n_rows > 1 and ordered[column, n_rows - 1] == np.inf:
            n_rows -= 1
        n_gaps = _weigh_gaps(ordered[column], n_rows, distinct, masses)
        step = _mass_per_edge(masses, n_gaps)
        n_edges, owed = 0, step / 2
        for gap in range(n_gaps):
            owed += masses[gap] if masses[gap] < step else step
            if owed >= step and n_edges < N_BINS - 1:
                low, high = distinct[gap], distinct[gap + 1]
                middle = np.float32((np.float64(low) + np.float64(high)) / 2)
                edges[column, n_edges] = middle if middle < high else low
                n_edges, owed = n_edges + 1, owed - step


@kernel
def _look_up(values: Any, edges: Any, bins: Any) -> None:
    for column in range(len(values)):
        for row in range(values.shape[1]):
            value, passed = values[column, row], np.uint64(0)
            for power in range(5, -1, -1):
                middle = passed + np.uint64((1 << power) - 1)
                passed += np.uint64(edges[column, middle] < value) << np.uint64(power)
            bins[column, row] = passed


def _column_blocks(values: np.ndarray) -> list[slice]:
    width = max(1, _BLOCK_VALUES // max(values.shape[1], 1))
    return [slice(first, first + width) for first in range(0, len(values), width)]


def fit_edges(values: Array, device: Device = Cpu()) -> Array:  # noqa: B008
    """float32 [columns, rows] -> float32 [columns, 63], rising and padded with infinity.

    An edge lies midway between two values. Up to 64 distinct values get a bin each. Values are finite,
    except that infinity pads a column that has fewer rows than the others.
    """
    xp, n_rows = device.xp, values.shape[1]
    edges = xp.full((len(values), N_BINS - 1), np.inf, np.float32)
    for block in _column_blocks(values) if n_rows else ():
        ordered = values[block].astype(np.float32, order="C")
        ordered.sort()
        # On a GPU one thread walks each column, which is slow for a few long ones.
        if isinstance(device, Cpu) or n_rows * _THREADS > _BLOCK_VALUES:
            own = np.full((len(ordered), N_BINS - 1), np.inf, np.float32)
            _place_edges(device.get(ordered), own, np.empty(n_rows, np.float32), np.empty(n_rows))
            edges[block] = device.put(own)
        else:
            device.kernel("forest/binning.cu", "place_edges")(
                -(-len(ordered) // _THREADS), _THREADS, ordered, *ordered.shape, np.float64(_WIDTH_SHARE),
                xp.empty(ordered.shape), edges[block],
            )  # fmt: skip
    return edges


def apply_edges(values: Array, edges: Array, device: Device = Cpu()) -> Array:  # noqa: B008
    """float32 [columns, rows] -> uint8 [columns, rows]: how many of its column's edges a value exceeds."""
    if edges.shape != (len(values), N_BINS - 1):
        raise ValueError(f"the edges are for {len(edges)} columns, but the values have {len(values)}")
    bins = device.xp.empty(values.shape, np.uint8)
    for block in _column_blocks(values) if bins.size else ():
        part = device.xp.ascontiguousarray(values[block], np.float32)
        if isinstance(device, Cpu):
            _look_up(part, edges[block], bins[block])
        else:
            device.kernel("forest/binning.cu", "look_up")(
                -(-part.size // _THREADS), _THREADS, part, np.int64(part.size), part.shape[1], edges[block],
                bins[block],
            )  # fmt: skip
    return bins
