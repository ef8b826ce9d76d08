"""k-NN on a sparse table: each mask goes to the quicker of two kernels, whose answers agree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.data.stack import Stack
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import Jobs, LoadedModel, Predictor
from swarmfs.kernels.packing import unpack
from swarmfs.models.sparse_masks import answer_small_masks, stored_cells
from swarmfs.models.sparse_windows import WINDOW_CELLS

# Nanoseconds, from timings on AVX2. In the dense kernel a pair of rows costs this much for each column, and
# as much as so many more columns.
_DENSE_NS, _DENSE_EXTRA_COLUMNS = 0.012, 30
# The sparse kernel pays for each job, each query, and each pair of stored cells in one column.
_JOB_NS, _QUERY_NS, _PRODUCT_NS = 5e5, 250.0, 3.0


class SparseNeighbours:
    def __init__(
        self, dense: LoadedModel, open_sparse: Callable[..., Any], device: Device, stack: Stack
    ) -> None:
        self.dense, self.open_sparse, self.device, self.stack = dense, open_sparse, device, stack

    def bind(self, jobs: Jobs) -> Predictor:
        return _Bound(self, jobs, self.dense.bind(jobs))

    @cached_property
    def kernel(self) -> Any:
        stack, host = self.stack, self.device if isinstance(self.device, Cpu) else Cpu()
        values = sparse.hstack([stored_cells(block) for block in stack.blocks], "csr")
        return self.open_sparse(host, values, stack.target)

    @cached_property
    def _overlap(self) -> float:
        """The chance that two rows both store a cell in a column."""
        table = self.stack.features.numbers
        return float(np.mean((np.bincount(table.indices, minlength=table.shape[1]) / table.shape[0]) ** 2))

    def pays(self, sizes: np.ndarray, jobs: Jobs) -> np.ndarray:
        """Which masks of these sizes are for the sparse kernel."""
        n_rows = min(int((jobs.n_queries + jobs.n_references).sum(axis=1).max()), len(self.stack.sources))
        chosen = sizes > WINDOW_CELLS // n_rows
        if not isinstance(self.device, Cpu):
            return chosen
        n_pairs = (jobs.n_queries * jobs.n_references.astype(float)).sum(axis=1, keepdims=True)
        saved_ns = n_pairs * _DENSE_NS * (sizes + _DENSE_EXTRA_COLUMNS)
        saved_ns -= _QUERY_NS * jobs.n_queries.sum(axis=1, keepdims=True)
        saved_ns -= _JOB_NS * jobs.n_queries.shape[1] * self.device.threads  # the other threads wait for this
        if saved_ns.max() > 0:
            chosen |= saved_ns > n_pairs * sizes * self._overlap * _PRODUCT_NS
        return chosen


@dataclass(frozen=True)
class _Bound:
    owner: SparseNeighbours
    jobs: Jobs
    dense: Predictor

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        return self.dense.bytes_per_mask(probabilities)

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        owner, jobs, masks = self.owner, self.jobs, self.owner.device.get(bits)
        is_sparse = owner.pays(np.bitwise_count(masks).sum(axis=2), jobs)
        if not is_sparse.any():
            return self.dense(bits, typical_size, probabilities)
        n_classes, device = owner.stack.target.n_classes, owner.device
        shape = (*masks.shape[:2], *jobs.queries.shape[1:], *[n_classes] * probabilities)
        outputs = np.zeros(shape, np.int32 if n_classes and not probabilities else np.float64)
        ask_dense = partial(self.dense, probabilities=probabilities)
        answer_small_masks(ask_dense, device, masks, is_sparse, outputs)
        for s, p in np.argwhere(is_sparse).tolist():
            background = owner.stack.training_sets[s].preparation.background
            mask = unpack(masks[s, p], len(background))
            for j in np.flatnonzero(jobs.n_queries[s]).tolist():
                answers = owner.kernel.predict(jobs, s, j, mask, background, probabilities)
                outputs[s, p, j, : len(answers)] = answers
        return device.put(outputs)
