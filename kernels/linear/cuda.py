"""Launching linear/fit.cu."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from swarmfs.kernels.cuda import Cuda
from swarmfs.kernels.device import Array
from swarmfs.kernels.linear.plan import Answer, LinearSettings, Plan
from swarmfs.kernels.linear.workspace import Shape, Work, lay_out
from swarmfs.kernels.memory import describe_bytes

# In the order of the kernel's `Work`, and then the mask's list of columns.
_BUFFERS = (*(name for name in Work._fields if name not in ("steps", "shared")), "columns")
_SMALL = "columns", "inverses", "means", "coefficients", "vectors", "grid"
_MOST_SCRATCH_BYTES = 1 << 31
_MOST_STANDBY_BYTES = 1 << 28  # for masks far above the typical size, of which there may be none
_MOST_ITEMS = 2_000_000_000  # they are numbered in 31 bits
_THREADS_A_MULTIPROCESSOR = 1024
_SPEED_OF_A_MULTIPROCESSOR = 0.1  # of a CPU core's, on a consumer card that has two float64 units in each


class _Layout(NamedTuple):
    capacity: int  # the most columns of a mask
    starts: Array
    scratch_cells: int  # of one block
    shared_bytes: int
    threads: int


class CudaFitter:
    """The host does not know the masks' sizes. One pass fits the usual ones, and a second fits the rest."""

    def __init__(self, device: Cuda, table: Array, settings: LinearSettings) -> None:
        self.device, self.table, self.settings = device, table, settings
        self._kernel = device.kernel("linear/fit.cu", "fit_masks", METHOD=int(settings.method))
        self._scratch_bytes = min(device.free_bytes() // 4, _MOST_SCRATCH_BYTES)

    def __call__(
        self, bits: Array, typical_size: float, mask_ns: float, plan: Plan, shape: Shape, kept: Array,
        answer: Answer, numbers: Array, classes: Array,
    ) -> None:  # fmt: skip
        xp, n_columns, n_each = self.device.xp, self.table.shape[0], numbers.shape[1]
        if (n_items := len(bits) * n_each) > _MOST_ITEMS:
            raise ValueError(f"a batch of {n_items:,} fits is past the GPU's limit of {_MOST_ITEMS:,}")
        deferred = xp.zeros(n_items + 2, np.int32)
        # A GPU that drives a display kills a long launch.
        launch_ns = (
            1e9 * self.device.longest_launch_s * self.device.multiprocessors * _SPEED_OF_A_MULTIPROCESSOR
        )
        items_a_launch = int(launch_ns * n_each / mask_ns)

        def layout_for(size: float) -> _Layout:
            capacity, fits = min(int(size), n_columns), answer != Answer.CROSS_PRODUCTS
            return _lay_out(self.device, self.settings, shape, capacity, fits, reads_rows=not len(kept))

        def launch(layout: _Layout, takes_deferred: bool, most_bytes: int) -> None:
            block_bytes = 8 * layout.scratch_cells
            if block_bytes > most_bytes and block_bytes > (free := self.device.free_bytes()):
                raise MemoryError(
                    f"Fitting {layout.capacity:,} columns on {shape.n_references:,} rows needs "
                    f"{describe_bytes(block_bytes)} of GPU memory, and {describe_bytes(free)} is free"
                )
            resident = self.device.multiprocessors * (_THREADS_A_MULTIPROCESSOR // layout.threads)
            n_blocks = max(1, min(n_items, resident, most_bytes // block_bytes))
            scratch, step = xp.empty(n_blocks * layout.scratch_cells), max(n_blocks, items_a_launch)
            for first in range(0, n_items, step):
                self._kernel(
                    n_blocks, layout.threads, first, min(first + step, n_items), deferred,
                    int(takes_deferred), layout.capacity, scratch, np.int64(layout.scratch_cells),
                    layout.starts, self.table, *self.table.shape, bits, bits.shape[1],
                    n_items // len(plan.rows), n_each, *plan, plan.rows.shape[1], plan.shares.shape[1],
                    plan.parts.shape[1], plan.groups.shape[1], kept, kept.shape[3], shape.n_outputs,
                    int(self.settings.hinge), int(answer), numbers, classes,
                    max(numbers.shape[2], classes.shape[2]), shared=layout.shared_bytes,
                )  # fmt: skip

        usual = layout_for((typical_size + typical_size**0.5) // 4 * 4 + 6)
        launch(usual, False, self._scratch_bytes)
        if usual.capacity == n_columns:
            return
        widest, standby_bytes = layout_for(n_columns), min(_MOST_STANDBY_BYTES, self._scratch_bytes)
        if 8 * widest.scratch_cells <= standby_bytes:
            launch(widest, True, standby_bytes)
        elif largest := int(self.device.get(deferred[:2])[1]):  # a table so large is worth the round trip
            launch(layout_for(largest), True, self._scratch_bytes)


@lru_cache(maxsize=64)
def _lay_out(
    device: Cuda, settings: LinearSettings, shape: Shape, capacity: int, fits: bool, reads_rows: bool
) -> _Layout:
    """The busiest buffers go to shared memory, as far as that leaves room for several blocks."""
    starts = lay_out(settings.method, settings.setting, shape, capacity, fits)
    lengths = dict(zip(Work._fields, np.diff(starts).tolist(), strict=True))
    lengths["columns"] = (capacity + shape.n_outputs + 2) // 2
    most_cells = device.shared_bytes // 8 - 128
    essential = sum(lengths[name] for name in (*_SMALL, "matrix"))
    room = max(most_cells // 4, essential) if essential <= most_cells else most_cells // 4
    places, n_shared, n_scratch = {}, 0, 1
    wanted = [*_SMALL, "matrix", *["chunk"] * reads_rows, *["spare"] * (reads_rows or settings.setting < 0)]
    for name in dict.fromkeys([*wanted, *_BUFFERS]):
        if name in wanted and n_shared + lengths[name] <= room:
            places[name], n_shared = ~n_shared, n_shared + lengths[name]
        else:
            places[name], n_scratch = n_scratch, n_scratch + lengths[name]
    side = min(capacity, shape.n_references)
    threads = 32 if side <= 16 and shape.n_references <= 256 else 64 if side <= 48 else 256
    on_device = device.put(np.array([places[name] for name in _BUFFERS], np.int64))
    return _Layout(capacity, on_device, n_scratch, 8 * n_shared, threads)
