"""Each column's sums over groups of rows, in an order that both devices keep. sums.cu is the twin."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device

_BLOCK_CELLS = 1 << 18  # of the CPU's float64 working copy, which then stays in the cache
_FEWEST_COLUMNS = 32  # in a block
_THREADS = 128


def sum_groups(
    device: Device, values: Any, groups: Sequence[np.ndarray], factors: Sequence[np.ndarray] | None = None
) -> tuple[Array, Array]:
    """The sums of `values` and of their squares over each group of rows: float64 [groups, columns].

    `values` is float32 [columns, rows] on the device; the CPU also takes a CSR matrix. A group's rows are
    added in the order given. `factors` multiply them in the first sum alone. They are rounded to float32,
    which makes each product exact, so that a fused multiply-add changes nothing.
    """
    rows, bounds = np.concatenate(groups).astype(np.int64), np.cumsum([0, *map(len, groups)], dtype=np.int64)
    weights = np.ones(len(rows), np.float32) if factors is None else np.concatenate(factors, dtype=np.float32)
    sums, squares = (device.xp.empty((len(groups), values.shape[0])) for _ in range(2))
    if isinstance(device, Cpu):
        _sum_on_cpu(values, bounds, rows, weights, sums, squares)
    else:
        device.kernel("ranking/sums.cu", "sum_groups")(
            -(-sums.size // _THREADS), _THREADS, values, *values.shape, len(groups),
            *device.put_all(bounds, rows, weights), sums, squares,
        )  # fmt: skip
    return sums, squares


def _sum_on_cpu(
    values: Any, bounds: np.ndarray, rows: np.ndarray, weights: np.ndarray, sums: Any, squares: Any
) -> None:
    """SciPy's sparse product adds in the order of the stored entries, which a BLAS does not."""
    used, places = np.unique(rows, return_inverse=True)
    weighted, plain = (
        sparse.csr_array((own, places, bounds), (len(sums), len(used)))
        for own in (weights.astype(np.float64), np.ones(len(rows)))
    )
    if sparse.issparse(values):
        part = values[:, used].T.astype(np.float64)
        sums[:], squares[:] = (weighted @ part).toarray(), (plain @ (part * part)).toarray()
        return
    width = max(_FEWEST_COLUMNS, _BLOCK_CELLS // len(used))
    for block in (slice(first, first + width) for first in range(0, len(values), width)):
        part = values[block].take(used, axis=1).T.astype(np.float64, order="C")
        sums[:, block] = weighted @ part
        squares[:, block] = plain @ np.square(part, out=part)
