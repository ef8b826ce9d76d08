"""Whole-swarm k-NN, on either device."""

import numpy as np

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Device
from swarmfs.kernels.jobs import LoadedModel


def open_knn(
    device: Device,
    values: np.ndarray,
    targets: np.ndarray,
    n_classes: int,
    k: int,
    by_distance: bool,
    weights: np.ndarray | None = None,
    path: str | None = None,
) -> LoadedModel:
    """`values` is float32 [columns, rows]; `targets` holds classes, or values if `n_classes` is 0.

    With `weights`, float64 [rows], a neighbour counts by its weight, and a row of weight 0 is no one's
    neighbour. `path` forces one of the device's searches, for tests and benchmarks.
    """
    from swarmfs.kernels.knn.votes import Voters

    voters = Voters.checked(targets, n_classes, k, by_distance, weights)
    values = device.put(values.astype(np.float32, copy=False))
    if isinstance(device, Cpu):
        from swarmfs.kernels.knn.cpu import CpuKnn

        return CpuKnn(device, values, voters, path)
    from swarmfs.kernels.knn.cuda import CudaKnn

    return CudaKnn(device, values, voters, path)
