"""The linear models on a sparse table: large masks go to the sparse kernel, small ones to the dense."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.data.stack import Stack
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import Jobs, LoadedModel, Predictor
from swarmfs.kernels.linear.plan import Answer, LinearSettings, Plan, count_outputs, make_plan
from swarmfs.kernels.linear.sparse import SparseFitter, prefers_cells, sparse_ns
from swarmfs.kernels.packing import unpack
from swarmfs.models.sparse_masks import answer_small_masks, less_background, stored_cells


class SparseLinear:
    def __init__(self, dense: LoadedModel, settings: LinearSettings, device: Device, stack: Stack) -> None:
        self.dense, self.settings, self.device, self.stack = dense, settings, device, stack
        self.n_outputs = count_outputs(stack.target.n_classes)
        self._tables: dict[TrainingSet, tuple[Any, np.ndarray]] = {}

    def bind(self, jobs: Jobs) -> Predictor:
        dense = self.dense.bind(jobs)
        return _Bound(self, jobs, dense) if (jobs.query_ids < 0).all(axis=(1, 2)).any() else dense

    def table(self, training_set: TrainingSet) -> tuple[Any, np.ndarray]:
        """Its own cells of the stack, and the share of its rows that each column fills."""
        if training_set not in self._tables:
            parts, n_rows = [], 0
            for block in self.stack.blocks:
                is_own = block.training_set is training_set
                parts.append(stored_cells(block) if is_own else sparse.csr_array(block.values.shape))
                n_rows += is_own * block.values.shape[1]
            table = less_background(sparse.hstack(parts, "csr"), training_set.preparation.background)
            self._tables[training_set] = table, np.diff(table.indptr) / n_rows
        return self._tables[training_set]


class _Bound:
    def __init__(self, owner: SparseLinear, jobs: Jobs, dense: Any) -> None:
        self.owner, self.jobs, self.dense = owner, jobs, dense
        # Leaving rows out takes the dense factors. With a count of 0, no mask of such a swarm is large.
        self.n_rows = jobs.n_references.max(axis=1) * (jobs.query_ids < 0).all(axis=(1, 2))

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        return int(self.dense.bytes_per_mask(probabilities))

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        n_classes, ask_dense = (
            self.owner.stack.target.n_classes,
            partial(self.dense, probabilities=probabilities),
        )
        answer = Answer.PROBABILITIES if probabilities else Answer.CLASSES if n_classes else Answer.VALUES
        return self._ask(
            bits, typical_size, ask_dense, answer, (self.jobs.queries.shape[2], *[n_classes] * probabilities)
        )

    def squared_errors(self, bits: Array, typical_size: float) -> Array:
        return self._ask(bits, typical_size, self.dense.squared_errors, Answer.ERRORS, ())

    def _ask(
        self,
        bits: Array,
        typical_size: float,
        ask_dense: Callable[..., Array],
        answer: Answer,
        shape: tuple[int, ...],
    ) -> Array:
        owner, jobs, device = self.owner, self.jobs, self.owner.device
        masks = device.get(bits)
        large, job_ns = self._find_large(masks)
        if not large.any():
            return ask_dense(bits, typical_size)
        n_each = jobs.n_queries.shape[1]
        out = np.zeros((*large.shape, n_each, *shape), np.int32 if answer == Answer.CLASSES else np.float64)
        answer_small_masks(ask_dense, device, masks, large, out)
        items, plan = np.argwhere(large).tolist(), self._plan

        def run(start: int, stop: int) -> None:
            for s, p in items[start:stop]:
                table = owner.table(owner.stack.training_sets[s])[0]
                columns = np.flatnonzero(unpack(masks[s, p], table.shape[0]))
                fitter = SparseFitter(table[columns], plan, owner.settings, owner.n_outputs)
                for j in np.flatnonzero(jobs.n_queries[s]).tolist():
                    fitter(s * n_each + j, answer, out[s, p, j : j + 1].reshape(-1))

        (device if isinstance(device, Cpu) else Cpu()).run(run, len(items), n_each * job_ns)
        return device.put(out)

    def _find_large(self, masks: np.ndarray) -> tuple[np.ndarray, float]:
        """Which masks are for the sparse kernel, and the most time that one of their fits may take."""
        owner, sizes, most_ns = self.owner, np.bitwise_count(masks).sum(axis=2, dtype=np.int64), 0.0
        large = prefers_cells(owner.settings, self.n_rows[:, None], sizes, 0, owner.n_outputs)
        for s, p in np.argwhere(large).tolist():  # only these can qualify, however few their cells
            densities = owner.table(owner.stack.training_sets[s])[1]
            n_cells = self.n_rows[s] * densities[unpack(masks[s, p], len(densities))].sum()
            subset = owner.settings, self.n_rows[s], sizes[s, p], n_cells, owner.n_outputs
            large[s, p] = prefers_cells(*subset)
            most_ns = max(most_ns, sparse_ns(*subset))
        return large, most_ns

    @cached_property
    def _plan(self) -> Plan:
        target = self.owner.stack.target
        return make_plan(self.jobs, target.values, target.n_classes, self.owner.settings, target.weights)
