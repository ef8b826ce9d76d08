"""The default needs the kernels of all its models, so its first use compiles them on two cores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swarmfs.data.target import Target
from swarmfs.kernels.compile_together import N_ROWS, compile_together
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Device
from swarmfs.kernels.jobs import LoadedModel
from swarmfs.models.base import Model
from swarmfs.models.built_in import BuiltInModel
from swarmfs.models.linear_family import LinearFamily


def compile_kernels(models: Sequence[Model], target: Target, device: Device) -> None:
    """The linear kernels share much of their code, and take about as long as all the others together."""
    if not isinstance(device, Cpu) or device.threads == 1:
        return
    column = np.arange(N_ROWS, dtype=np.float32)[None]
    labels = (np.arange(N_ROWS) % (target.n_classes or N_ROWS)).astype(target.values.dtype)
    linear: list[LoadedModel] = []
    others: list[LoadedModel] = []
    for model in models:
        if isinstance(model, BuiltInModel) and not model.library:
            loaded = model.open(
                Cpu(), model.encode(column, column), replace(target, values=labels, weights=None)
            )
            (linear if isinstance(model, LinearFamily) else others).append(loaded)
    compile_together(linear, others)
