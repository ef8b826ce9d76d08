"""k-NN on a GPU: one launch predicts every job of every mask. docs/knn-on-gpu.md describes the paths."""

from collections.abc import Callable
from typing import Any

import numpy as np

from swarmfs.kernels.cuda import Cuda
from swarmfs.kernels.device import Array
from swarmfs.kernels.jobs import ClassFactors, Jobs
from swarmfs.kernels.knn.cuda_plans import CYCLES_PER_S, LaunchPlan, Planner, Shape, ceil_div
from swarmfs.kernels.knn.cuda_table import PairTable
from swarmfs.kernels.knn.votes import Voters

MOST_ROWS = 2**30 - 1  # a column's bytes are counted in 32 bits
MOST_BLOCKS = 2**31 - 1
MOST_HEAP_BYTES = 2**27  # of one call
_CLASSES, _SHARES, _VALUES = range(3)  # `Answer` in knn/task.cuh

Launch = Callable[[Array, Array, ClassFactors], None]


class CudaKnn:
    """A `LoadedModel`. `path` forces "direct", "screen" or "pairs". All give the same answers."""

    def __init__(self, device: Cuda, values: np.ndarray, voters: Voters, path: str | None = None) -> None:
        if values.shape[1] > MOST_ROWS:
            raise ValueError(f"k-NN on a GPU takes at most {MOST_ROWS:,} rows, not {values.shape[1]:,}")
        self.device, self.voters = device, voters
        self.n_classes, self.k, self.by_distance = voters.n_classes, voters.k, voters.by_distance
        self.values, self.targets = device.put(values), device.put(voters.targets)
        self.weights = None if voters.weights is None else device.put(voters.weights)
        free_bytes = device.free_bytes()
        self.heap_bytes = min(MOST_HEAP_BYTES, free_bytes // 8)
        self.planner = Planner(self.values, free_bytes, path, device.get)
        self._kernels: dict[tuple[Any, ...], Callable[..., None]] = {}

    def bind(self, jobs: Jobs) -> "CudaKnnPredictor":
        return CudaKnnPredictor(self, self.voters.eligible(jobs))

    def kernel(self, plan: LaunchPlan) -> Callable[..., None]:
        key, name = (plan.path, *plan.defines.values()), f"knn_{plan.path}"
        if key not in self._kernels:
            self._kernels[key] = self.device.kernel(f"knn/{plan.path}.cu", name, **plan.defines)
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
        self._table: PairTable | None = None
        self._launches: dict[tuple[Any, ...], Launch] = {}

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        # Heaps and the pair table have limits of their own, whatever the batch.
        n_classes = self.model.n_classes
        answer_bytes = 8 * n_classes if n_classes and probabilities else 4 if n_classes else 8
        return self.n_jobs * self.most_queries * answer_bytes

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        return self._answer(bits, typical_size, probabilities, ClassFactors(None, None, None, None))

    def decide(self, bits: Array, typical_size: float, factors: ClassFactors) -> Array:
        return self._answer(bits, typical_size, False, factors)

    def _answer(self, bits: Array, typical_size: float, probabilities: bool, factors: ClassFactors) -> Array:
        model, xp = self.model, self.model.device.xp
        answer = _VALUES if not model.n_classes else _SHARES if probabilities else _CLASSES
        shape = (*bits.shape[:2], self.n_jobs, self.most_queries) + (model.n_classes,) * (answer == _SHARES)
        answers = xp.empty(shape, np.int32 if answer == _CLASSES else np.float64)
        if not self.most_references:
            answers.fill(0)
        elif answers.size:
            key = (bits.shape, _round_size(typical_size), answer)
            if key not in self._launches:
                self._launches[key] = self._prepare(*key)
            self._launches[key](xp.ascontiguousarray(bits), answers, factors)
        return answers

    def _prepare(self, bits_shape: tuple[int, ...], size: int, answer: int) -> Launch:
        model, device = self.model, self.model.device
        n_swarms, n_particles, n_words = bits_shape
        n_columns, n_rows = model.values.shape
        shape = Shape(
            jobs=n_swarms * self.n_jobs,
            particles=n_particles,
            queries=self.most_queries,
            references=self.most_references,
            columns=n_columns,
            size=min(size, n_columns),
            k=min(model.k, self.most_references),
            multiprocessors=device.multiprocessors,
            shared_bytes=device.shared_bytes,
            longest_launch=device.longest_launch_s * CYCLES_PER_S,
        )
        plan = model.planner(shape)
        if plan.path == "pairs" and self._table is None:
            self._table = PairTable(device, model.values, self.jobs, shape)
        table, kernel = self._table if plan.path == "pairs" else None, model.kernel(plan)

        n_tasks = shape.scorings * ceil_div(shape.queries, plan.run_length)
        # A launch takes as many blocks as its time allows, but one at least for each multiprocessor.
        blocks = max(int(n_tasks * shape.longest_launch / plan.cycles), device.multiprocessors)
        blocks = min(blocks, n_tasks, MOST_BLOCKS)
        if plan.heap_keys:
            blocks = min(blocks, max(1, model.heap_bytes // (8 * plan.heap_keys)))
        sizes = (n_rows, n_words, n_particles, self.n_jobs, shape.queries, shape.references, shape.k)
        settings = (model.n_classes, model.by_distance, answer, plan.run_length, plan.shared_bytes // 4)
        fixed = (
            model.values,
            model.targets,
            model.weights,
            self.jobs,
            *np.array((*sizes, *settings), np.int32),
        )

        def launch(bits: Array, answers: Array, factors: ClassFactors) -> None:
            scratch: tuple[Any, ...] = table.score(bits) if table else ()
            if plan.path == "direct":
                scratch = (device.xp.empty(blocks * plan.heap_keys, np.uint64) if plan.heap_keys else None,)
            for first in range(0, n_tasks, blocks):
                arguments = (bits, answers, *factors, np.int64(first), *fixed, *scratch)
                kernel(min(blocks, n_tasks - first), plan.threads, *arguments, shared=plan.shared_bytes)

        return launch


def _round_size(typical_size: float) -> int:
    """Rounds up to four significant bits, so that a drifting size needs few plans."""
    size = max(1, int(typical_size))
    step = 1 << max(0, size.bit_length() - 4)
    return ceil_div(size, step) * step
