"""The kernels on a large sparse matrix: only the rows and columns that a few masks use are made dense."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.data.stack import Stack
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import Jobs
from swarmfs.kernels.memory import describe_bytes
from swarmfs.kernels.packing import pack, unpack
from swarmfs.models.base import Kernels

WINDOW_CELLS = 1 << 28  # the most that one mask may make dense
_SHARED_CELLS = 1 << 24  # masks share a window up to this size


class SparseWindows:
    def __init__(self, model: Kernels, device: Device, stack: Stack) -> None:
        self.model, self.device, self.stack = model, device, stack
        self.values = sparse.hstack([block.values for block in stack.blocks], "csr")

    def bind(self, jobs: Jobs) -> "_BoundWindows":
        return _BoundWindows(self, jobs)


@dataclass(frozen=True)
class _BoundWindows:
    owner: SparseWindows
    jobs: Jobs

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        width = self.owner.stack.target.n_classes if probabilities else 1
        return 16 * width * self.jobs.queries[0].size + self.owner.values.shape[0]

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        return self._ask(bits, lambda predictor, masks: predictor(masks, typical_size, probabilities))

    def squared_errors(self, bits: Array, typical_size: float) -> Array:
        return self._ask(bits, lambda predictor, masks: predictor.squared_errors(masks, typical_size))

    def _ask(self, bits: Array, question: Callable[[Any, Array], Array]) -> Array:
        device = self.owner.device
        swarms = [
            device.xp.concatenate(list(self._predict(s, masks, question)), axis=1)
            for s, masks in enumerate(device.get(bits))
        ]
        return device.xp.concatenate(swarms)

    def _predict(self, s: int, bits: np.ndarray, question: Callable[[Any, Array], Array]) -> Iterator[Array]:
        model, device = self.owner.model, self.owner.device
        stack, values = self.owner.stack, self.owner.values
        jobs = self.jobs.of_swarm(s)
        rows = np.union1d(jobs.queries, jobs.references)
        queries, references = (
            rows.searchsorted(side).astype(np.int32) for side in (jobs.queries, jobs.references)
        )
        jobs = replace(jobs, queries=queries, references=references)
        real = stack.sources[rows] >= 0
        for group in _share_windows(bits, len(rows)):
            columns = np.flatnonzero(unpack(np.bitwise_or.reduce(group), values.shape[0]))
            masks = group[:, columns // 32] & (1 << columns % 32).astype(np.uint32) != 0
            window = values[columns][:, rows].toarray()
            encoded = model.encode(window, window if real.all() else window[:, real], Cpu())
            opened = model.open(device, encoded, stack.target.at(rows))
            yield question(opened.bind(jobs), device.put(pack(masks[None])))


def _share_windows(bits: np.ndarray, n_rows: int) -> Iterator[np.ndarray]:
    """Runs of masks whose columns, taken together, make a small window."""
    if int(np.bitwise_count(np.bitwise_or.reduce(bits)).sum()) * n_rows <= _SHARED_CELLS:
        yield bits
        return
    first, union = 0, np.zeros_like(bits[0])
    for i, mask in enumerate(bits):
        if (size := int(np.bitwise_count(mask).sum())) * n_rows > WINDOW_CELLS:
            raise MemoryError(
                f"A subset of {size:,} columns of this sparse matrix would take "
                f"{describe_bytes(4 * size * n_rows)} dense. Set max_features to "
                f"{WINDOW_CELLS // n_rows:,} or less, or use backend='sklearn'"
            )
        if i > first and np.bitwise_count(union | mask).sum() * n_rows > _SHARED_CELLS:
            yield bits[first:i]
            first, union = i, np.zeros_like(mask)
        union |= mask
    yield bits[first:]
