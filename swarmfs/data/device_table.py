"""The prepared values of a batch of training sets, end to end on a device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device

_SHARE_OF_GPU = 0.25  # of its free memory. The searches need the rest


def device_for(values: Any, device: Device) -> Device:
    """The device if it has room for `values` and they are dense, else the CPU, which computes the same."""
    if isinstance(device, Cpu):
        return device
    return Cpu() if sparse.issparse(values) or values.nbytes > _SHARE_OF_GPU * device.free_bytes() else device


class DeviceTable:
    """`values` is float32 [prepared columns, rows], with the rows as a `Stack` of the training sets has them.

    It is on `self.device`, which `device_for` chooses.
    """

    def __init__(self, training_sets: Sequence[TrainingSet], device: Device) -> None:
        parts = [each.values for each in training_sets]
        starts = np.cumsum([0, *(part.shape[1] for part in parts[:-1])]).tolist()
        self.offsets = dict(zip(training_sets, starts, strict=True))
        self.is_sparse, values = sparse.issparse(parts[0]), parts[0]
        if len(parts) > 1:
            values = sparse.hstack(parts, "csr") if self.is_sparse else np.concatenate(parts, axis=1)
        self.device = device_for(values, device)
        with self.device.active():
            self.values = values if self.is_sparse else self.device.put(values)

    def part(self, training_set: TrainingSet) -> Array:
        """That training set's `values`."""
        return self.values[:, self.offsets[training_set] :][:, : len(training_set.rows)]

    def places(self, training_set: TrainingSet, rows: np.ndarray) -> np.ndarray:
        """Where these rows of the user's table are."""
        return training_set.position[rows].astype(np.int64) + self.offsets[training_set]

    def gather(self, columns: Array, places: Array) -> Array:
        """[samples, columns] and [samples, rows] -> dense [samples, columns, rows], all on `self.device`."""
        if self.is_sparse:
            pairs = zip(columns, places, strict=True)
            return np.array([self.values[own][:, rows].toarray() for own, rows in pairs])
        return self.values.take(columns[:, :, None] * self.values.shape[1] + places[:, None])


_SHARED: ContextVar[tuple[Device, DeviceTable] | None] = ContextVar("shared table", default=None)


@contextmanager
def shared_table(training_sets: Sequence[TrainingSet], device: Device) -> Iterator[DeviceTable]:
    """Uploads the table. Within the block the device is active, and `table_of` gives this copy."""
    token = _SHARED.set((device, table := table_of(training_sets, device)))
    try:
        with device.active():
            yield table
    finally:
        _SHARED.reset(token)


def table_of(training_sets: Sequence[TrainingSet], device: Device) -> DeviceTable:
    """A training set that is listed several times is laid out once."""
    distinct, shared = list(dict.fromkeys(training_sets)), _SHARED.get()
    if shared is not None and shared[0] is device and list(shared[1].offsets) == distinct:
        return shared[1]
    return DeviceTable(distinct, device)
