"""Whole-swarm linear models, on either device."""

import hashlib
from typing import Any
from weakref import WeakSet

import numpy as np

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import Jobs, Predictor
from swarmfs.kernels.linear.costs import fit_ns, products_ns
from swarmfs.kernels.linear.plan import Answer, LinearSettings, Plan, count_outputs, make_plan
from swarmfs.kernels.linear.refits import Refitted, split_jobs
from swarmfs.kernels.linear.workspace import Shape, matrix_stride
from swarmfs.kernels.packing import pack

_MOST_KEPT_BYTES = 1 << 30  # of cross products, for all the jobs that a model remembers
_REMEMBERED = 4  # sets of jobs: a search takes turns among that many splits
_MOST_REMEMBERED_ROWS = 1 << 20


def open_linear(
    device: Device,
    values: np.ndarray,
    targets: np.ndarray,
    n_classes: int,
    settings: LinearSettings,
    weights: np.ndarray | None = None,
) -> "LoadedLinear":
    """`values` is float32 [columns, rows]; `targets` holds int32 classes, or float64 if `n_classes` is 0."""
    return LoadedLinear(device, values, targets, n_classes, settings, weights)


def shape_of(plan: Plan, n_classes: int) -> Shape:
    return Shape(
        n_references=int(plan.n_references.max()),
        n_queries=int(plan.n_queries.max()),
        fewest_references=int(plan.n_references[plan.n_queries > 0].min()),
        n_outputs=count_outputs(n_classes),
        n_parts=int(plan.parts[..., 1].max()) + 1,
        leaves_out=plan.groups.size > 0,
        largest_group=int((plan.groups[..., 2] - plan.groups[..., 1]).max(initial=0)),
    )


class LoadedLinear:
    def __init__(
        self,
        device: Device,
        values: np.ndarray,
        targets: np.ndarray,
        n_classes: int,
        settings: LinearSettings,
        weights: np.ndarray | None,
    ) -> None:
        self.device, self.targets, self.n_classes = device, targets, n_classes
        self.settings, self.weights, self.n_columns = settings, weights, len(values)
        self.fitter: Any
        table = device.put(values.astype(np.float32, copy=False))
        if isinstance(device, Cpu):
            from swarmfs.kernels.linear.cpu import CpuFitter

            self.fitter = CpuFitter(device, table, settings)
        else:
            from swarmfs.kernels.linear.cuda import CudaFitter

            self.fitter = CudaFitter(device, table, settings)
        self.keepers: WeakSet[LinearPredictor] = WeakSet()  # those that hold cross products
        self._bound: dict[bytes, Predictor] = {}

    def bind(self, jobs: Jobs) -> Any:
        if jobs.references.size > _MOST_REMEMBERED_ROWS:
            return self._bind(jobs)
        digest = hashlib.sha1(
            repr((jobs.queries.shape, jobs.references.shape)).encode(), usedforsecurity=False
        )
        for array in vars(jobs).values():
            digest.update(np.ascontiguousarray(array).data)
        if (key := digest.digest()) not in self._bound:
            if len(self._bound) == _REMEMBERED:
                del self._bound[next(iter(self._bound))]
            self._bound[key] = self._bind(jobs)
        return self._bound[key]

    def _bind(self, jobs: Jobs) -> Predictor:
        if split := split_jobs(jobs, self.settings.leaves_out_exactly):
            return Refitted(self.device, LinearPredictor(self, split.jobs), split)
        return LinearPredictor(self, jobs)


class LinearPredictor:
    """Once reading rows has cost as much as the cross products of all columns would, it keeps those.

    They hold the same sums in the same order, so no answer depends on when that happens.
    """

    def __init__(self, model: LoadedLinear, jobs: Jobs) -> None:
        self.device, self.fitter, self.settings = model.device, model.fitter, model.settings
        self.n_columns, self.n_classes = model.n_columns, model.n_classes
        plan = make_plan(jobs, model.targets, model.n_classes, model.settings, model.weights)
        self.shape, self.plan = shape_of(plan, model.n_classes), Plan(*self.device.put_all(*plan))
        self.n_swarms, self.n_jobs, self.n_queries = jobs.queries.shape
        self._keepers, self._spent_ns = model.keepers, 0.0
        self._kept = self.device.xp.empty((0, 2, 0, 0))

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        return 8 * self.n_jobs * self.n_queries * (self.n_classes if probabilities else 1)

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        if not self.n_classes:
            return self._ask(bits, typical_size, Answer.VALUES, self.n_queries)
        if not probabilities:
            return self._ask(bits, typical_size, Answer.CLASSES, self.n_queries)
        flat = self._ask(bits, typical_size, Answer.PROBABILITIES, self.n_queries * self.n_classes)
        return flat.reshape(*flat.shape[:3], self.n_queries, self.n_classes)

    def squared_errors(self, bits: Array, typical_size: float) -> Array:
        """Weighted sums over each job's queries, float64 [swarms, particles, jobs]. For ridge and PLS."""
        return self._ask(bits, typical_size, Answer.ERRORS, 1)[..., 0]

    def _ask(self, bits: Array, typical_size: float, answer: Answer, width: int) -> Array:
        shape, n_masks = self.shape, bits.shape[0] * bits.shape[1]
        n_rows = shape.n_references + shape.n_queries
        rows_ns = 0.0 if len(self._kept) else products_ns(n_rows, min(typical_size, shape.n_references))
        if typical_size <= shape.n_references:
            self._spent_ns += bits.shape[1] * rows_ns
        if self._spent_ns > products_ns(n_rows, self.n_columns):
            self._keep_products()
        job_ns = rows_ns + fit_ns(
            self.settings, shape.n_queries, shape.n_references, typical_size, shape.n_outputs
        )
        out = self._launch(bits.reshape(n_masks, -1), typical_size, self.n_jobs * job_ns, answer, width)
        return out.reshape(*bits.shape[:2], self.n_jobs, width)

    def _launch(self, bits: Array, typical_size: float, mask_ns: float, answer: Answer, width: int) -> Array:
        xp, wants_classes = self.device.xp, answer == Answer.CLASSES
        numbers = xp.zeros((len(bits), self.n_jobs, 0 if wants_classes else width))
        classes = xp.zeros((len(bits), self.n_jobs, width if wants_classes else 0), np.int32)
        if len(bits):
            args = self.plan, self.shape, self._kept, answer, numbers, classes
            self.fitter(xp.ascontiguousarray(bits), typical_size, mask_ns, *args)
        return classes if wants_classes else numbers

    def _keep_products(self) -> None:
        self._spent_ns, stride = -np.inf, matrix_stride(self.n_columns, self.shape.n_outputs)
        n_jobs = self.n_swarms * self.n_jobs
        n_bytes = 8 * stride**2 * (2 * n_jobs + 3)
        room = _MOST_KEPT_BYTES - sum(other._kept.nbytes for other in self._keepers)
        if n_bytes > room or (n_bytes > 2**24 and n_bytes > self.device.free_bytes() // 8):
            return
        unkept, self._kept = self._kept, self.device.xp.zeros((n_jobs, 2, stride, stride))
        every_column = self.device.put(pack(np.ones((self.n_swarms, self.n_columns), bool)))
        mask_ns = self.n_jobs * products_ns(self.shape.n_references, self.n_columns)
        try:
            self._launch(every_column, self.n_columns, mask_ns, Answer.CROSS_PRODUCTS, 0)
        except BaseException:  # an interrupt too: half-made products must not be used
            self._kept = unkept
            raise
        self._keepers.add(self)
