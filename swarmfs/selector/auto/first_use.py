"""The default needs the kernels of all its models, so its first use compiles them on two cores.

The other process imports this file, and starts sooner because nothing here imports scikit-learn.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from swarmfs.algorithms.consensus import SampledSwarm
from swarmfs.kernels.compile_together import Task, compile_together
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Device
from swarmfs.kernels.jobs import Job, Jobs, LoadedModel
from swarmfs.models.base import Model
from swarmfs.models.built_in import BuiltInModel
from swarmfs.models.linear_family import LinearFamily
from swarmfs.search.minimize import minimize

if TYPE_CHECKING:
    from swarmfs.data.target import Target

_N_ROWS = 128  # enough for every class, and for k-NN to keep its number of neighbours


def compile_kernels(models: Sequence[Model], target: Target, device: Device) -> None:
    """The linear kernels stay here. They share much code, and take about as long as all the others."""
    if not isinstance(device, Cpu) or device.threads == 1:
        return
    column = np.arange(_N_ROWS, dtype=np.float32)[None]
    answers = (np.arange(_N_ROWS) % (target.n_classes or _N_ROWS)).astype(target.values.dtype)
    target = replace(target, values=answers, weights=None)
    here: list[Task] = []
    elsewhere: list[Task] = [_move_a_swarm]
    for model in models:
        if isinstance(model, BuiltInModel) and not model.library:
            task = partial(_predict_a_row, model.open(Cpu(), model.encode(column, column, Cpu()), target))
            (here if isinstance(model, LinearFamily) else elsewhere).append(task)
    compile_together(here, elsewhere)


def _predict_a_row(model: LoadedModel) -> None:
    jobs = Jobs.stack([[Job(np.arange(1), np.arange(1, _N_ROWS))]])
    model.bind(jobs)(np.ones((1, 1, 1), np.uint32), 1.0)


def _move_a_swarm() -> None:
    swarm = SampledSwarm(priors=np.ones((1, 4)), sizes=np.ones(1))
    minimize(lambda masks: masks.sum(axis=1), 4, swarm, max_iter=1, backend="numba", n_jobs=1)
