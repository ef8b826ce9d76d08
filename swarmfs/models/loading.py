"""Handing a stack of prepared rows to a built-in model's kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.data.device_table import DeviceTable, table_of
from swarmfs.data.stack import Stack
from swarmfs.kernels.bits.mapping import BitMap
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import Jobs, LoadedModel, Predictor
from swarmfs.kernels.memory import describe_bytes
from swarmfs.models.base import Kernels
from swarmfs.models.sparse_windows import SparseWindows


def load_kernels(model: Kernels, stack: Stack, device: Device) -> LoadedModel:
    if sparse.issparse(stack.blocks[0].values):
        return SparseWindows(model, device, stack)
    table = table_of(stack.training_sets, device)
    encoded, awaits_upload = _encode(model, stack, table), table.device is not device
    del table
    if awaits_upload and encoded.nbytes > (free := device.free_bytes()):
        raise MemoryError(
            f"The prepared table needs {describe_bytes(encoded.nbytes)} of GPU memory, and "
            f"{describe_bytes(free)} is free; backend='numba' uses the host's"
        )
    loaded = model.open(device, encoded, stack.target)
    starts = stack.training_sets[0].preparation.starts
    dummies = BitMap(device, starts, np.arange(starts[-1]), int(starts[-1]))
    return loaded if dummies.is_identity else _WithDummies(loaded, dummies)


def _encode(model: Kernels, stack: Stack, table: DeviceTable) -> Array:
    device, parts, is_unchanged = table.device, [], True
    for training_set, made in stack.blocks:
        own = table.part(training_set)
        parts.append(model.encode(own if made is None else device.put(made.values), own, device))
        is_unchanged &= parts[-1] is own
    if is_unchanged:
        return table.values
    return parts[0] if len(parts) == 1 else device.xp.concatenate(parts, axis=1)


@dataclass(frozen=True)
class _WithDummies:
    """A model, and once bound its predictor, for which one bit switches on all the dummies of a column."""

    inner: Any
    dummies: BitMap

    def bind(self, jobs: Jobs) -> Predictor:
        return _WithDummies(self.inner.bind(jobs), self.dummies)

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        return self.inner(*self._widened(bits, typical_size), probabilities)

    def squared_errors(self, bits: Array, typical_size: float) -> Array:
        return self.inner.squared_errors(*self._widened(bits, typical_size))

    def _widened(self, bits: Array, typical_size: float) -> tuple[Array, float]:
        return self.dummies(bits), typical_size * (self.dummies.n_columns / self.dummies.n_bits)

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        return int(self.inner.bytes_per_mask(probabilities)) + self.dummies.n_columns // 8
