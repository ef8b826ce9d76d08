"""What the models share that send a sparse table's large masks to a sparse kernel on the host."""

from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.data.stack import Block
from swarmfs.kernels.device import Device


def stored_cells(block: Block) -> Any:
    """A small table was centred and made dense, so its zeros have to be found again."""
    return find_cells(block.values, block.training_set.preparation.background)


def find_cells(values: Any, background: np.ndarray) -> Any:
    """Prepared `values` [columns, rows] as a sparse matrix, without the cells that were zeros."""
    if sparse.issparse(values):
        return values
    cells = np.nonzero(values != background[:, None])
    return sparse.csr_array((values[cells], cells), values.shape)


def less_background(cells: Any, background: np.ndarray) -> Any:
    """A float64 CSR matrix in which the cells that were zeros are 0 again."""
    shifted = sparse.csr_array(cells, dtype=np.float64, copy=True)
    shifted.data -= background.repeat(np.diff(shifted.indptr))
    return shifted


def answer_small_masks(
    ask_dense: Any, device: Device, masks: np.ndarray, large: np.ndarray, out: np.ndarray
) -> None:
    """Fills `out` [swarms, particles, ...] wherever a mask is not `large`."""
    if (mixed := ~large.all(axis=0)).any():
        # The dense kernels want a mask in every place, so the first column stands in for a large one.
        small = np.where(large[..., None], np.eye(1, masks.shape[2], dtype=np.uint32), masks)[:, mixed]
        size = np.bitwise_count(small).sum(axis=2).mean()
        out[:, mixed] = device.get(ask_dense(device.put(small), float(size)))
