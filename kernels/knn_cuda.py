"""k-NN on a GPU: one launch predicts every job of every mask. docs/knn-on-gpu.md describes the paths."""

from collections.abc import Callable
from typing import Any

import numpy as np

from swarmfs.kernels.cuda import Cuda
from swarmfs.kernels.device import Array
from swarmfs.kernels.jobs import Jobs
from swarmfs.kernels.knn_cuda_plans import HEAP_BYTES, MOST_BLOCKS, Plan, Shape, ceil_div, plan_direct

PATHS = ("direct",)
_CLASSES, _SHARES, _VALUES = range(3)  # `Answer` in knn_task.cuh


class CudaKnn:
    """A `Model`. `values` is float32 [columns, rows]; `n_classes` is 0 for regression.

    `path` forces one of `PATHS`, for tests and benchmarks. Every path gives the same answers.
    """

    def __init__(
        self,
        device: Cuda,
        values: np.ndarray,
        targets: np.ndarray,
        n_classes: int,
        k: int,
        by_distance: bool,
        path: str | None = None,
    ) -> None:
        if path is not None and path not in PATHS:
            raise ValueError(f"unknown k-NN path {path!r}: choose from {', '.join(PATHS)}")
        self.device, self.path = device, path
        self.n_classes, self.k, self.by_distance = int(n_classes), int(k), by_distance
        self.values = device.put(np.asarray(values, np.float32))
        self.targets = device.put(np.asarray(targets, np.int32 if n_classes else np.float64))
        self._kernels: dict[tuple[Any, ...], Callable[..., None]] = {}

    def bind(self, jobs: Jobs) -> "CudaKnnPredictor":
        return CudaKnnPredictor(self, jobs)

    def plan(self, shape: Shape) -> Plan:
        return plan_direct(shape)

    def kernel(self, plan: Plan) -> Callable[..., None]:
        key = (plan.kernel, *plan.defines.values())
        if key not in self._kernels:
            self._kernels[key] = self.device.kernel(f"{plan.kernel}.cu", plan.kernel, **plan.defines)
        return self._kernels[key]


class CudaKnnPredictor:
    """A `Predictor`."""

    def __init__(self, model: CudaKnn, jobs: Jobs) -> None:
        self.model = model
        _, self.n_jobs, self.most_queries = jobs.queries.shape
        self.most_references = jobs.references.shape[2]
        counts = (jobs.n_queries[..., None], jobs.n_references[..., None])
        lists = (jobs.queries, jobs.query_ids, jobs.references, jobs.reference_ids)
        self.jobs = model.device.put(np.concatenate((*counts, *lists), axis=2, dtype=np.int32))
        self._launches: dict[tuple[Any, ...], Callable[[Array, Array], None]] = {}

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        n_classes = self.model.n_classes
        answer_bytes = 8 * n_classes if n_classes and probabilities else 4 if n_classes else 8
        return self.n_jobs * self.most_queries * answer_bytes

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        model, xp = self.model, self.model.device.xp
        answer = _VALUES if not model.n_classes else _SHARES if probabilities else _CLASSES
        shape = (*bits.shape[:2], self.n_jobs, self.most_queries) + (model.n_classes,) * (answer == _SHARES)
        answers = xp.empty(shape, np.int32 if answer == _CLASSES else np.float64)
        if answers.size:
            key = (bits.shape, _round_size(typical_size), answer)
            if key not in self._launches:
                self._launches[key] = self._prepare(*key)
            self._launches[key](xp.ascontiguousarray(bits), answers)
        return answers

    def _prepare(self, bits_shape: tuple[int, ...], size: int, answer: int) -> Callable[[Array, Array], None]:
        model, device = self.model, self.model.device
        n_swarms, n_particles, n_words = bits_shape
        n_columns, n_rows = model.values.shape
        references = max(1, self.most_references)
        k = min(model.k, references)
        scorings = n_swarms * n_particles * self.n_jobs
        limits = (device.multiprocessors, device.shared_bytes)
        plan = model.plan(Shape(scorings, self.most_queries, references, min(size, n_columns), k, *limits))
        n_tasks = scorings * ceil_div(self.most_queries, plan.run_length)
        blocks = min(n_tasks, max(1, HEAP_BYTES // (8 * plan.heap_keys)) if plan.heap_keys else MOST_BLOCKS)
        sizes = (n_rows, n_words, n_particles, self.n_jobs, self.most_queries, self.most_references)
        settings = np.array((*sizes, k, model.n_classes, model.by_distance, answer), np.int32)
        tasks = (np.int64(n_tasks), np.int32(plan.run_length), np.int32(plan.shared_bytes // 4))
        arguments = (model.values, model.targets, self.jobs, *settings, *tasks)
        kernel = model.kernel(plan)

        def launch(bits: Array, answers: Array) -> None:
            heaps = device.xp.empty(blocks * plan.heap_keys, np.uint64) if plan.heap_keys else None
            kernel(blocks, plan.threads, bits, answers, *arguments, heaps, shared=plan.shared_bytes)

        return launch


def _round_size(typical_size: float) -> int:
    """Rounds up to four significant bits, so that a drifting size needs few plans."""
    size = max(1, int(typical_size))
    step = 1 << max(0, size.bit_length() - 4)
    return ceil_div(size, step) * step
