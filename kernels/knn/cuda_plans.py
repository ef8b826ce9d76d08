"""How to launch each CUDA k-NN path on a batch. A plan steers speed and never the answer.

A plan's forecast counts the instructions that a warp issues ("steps") and the times that a block waits for
memory. Forecasts serve to compare plans, and to cut long work into several launches.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

PATHS = ("direct", "screen", "pairs")
MOST_IN_REGISTERS = 16  # neighbours; more go in a heap in global memory
LEAST_SAVING = 25_000  # cycles; less is lost behind the launch, and not worth compiling a second path
MOST_TABLE_BYTES = 2**31
STATIC_SHARED_BYTES = 6400  # at most, in any of the kernels, with what the driver keeps
CYCLES_PER_S = 1e9  # slower than any supported card runs, so that launches come out short

# The coefficients below are rough counts of the kernels' instructions. Their forecasts were checked against
# timings on an H100, on the shapes of `python -m benchmarks gpu_knn`; none was measured by itself.
_ISSUING_THREADS = 128  # a multiprocessor issues for four warps in each cycle
_STEP_CYCLES = 2  # for one warp alone
_WAIT_CYCLES = 800  # for global memory


class _Direct:
    RESIDENT_THREADS = 640  # on a multiprocessor, as registers allow
    BLOCK_STEPS, BLOCK_WAITS = 600, 4  # listing the columns, and voting
    STAGE_STEPS = 120  # barriers and addresses, each time that shared memory is refilled
    COPY_STEPS = 6  # for a value on its way to shared memory
    COPIES_A_WAIT = 8
    COLUMN_STEPS = 6  # loads and the loop, beside two steps for each pair
    LOAD_STEPS = 2, 4  # for a reference and for a query, where loads rather than sums set the pace
    ENTRANTS = 4  # insertions into a query's list, for each neighbour and each root of the tiles
    INSERT_STEPS, INSERT_LEVEL_STEPS, MOST_LEVELS = 30, 6, 30
    # Where blocks queue for a multiprocessor, smaller tiles let more of them in.
    BUSY_FLOATS_A_THREAD, BUSY_MOST_FLOATS = 64, 12_000
    IDLE_BYTES_A_FLOAT = 10  # otherwise a tile takes 40% of the shared memory


class _Screen:
    TILE = 64  # references at a time, as in knn/candidates.cuh
    RESIDENT_THREADS = 384  # the launch bound of knn/screen.cu
    BLOCK_STEPS, BLOCK_WAITS = 1500, 8  # listing the columns, settling and voting
    TILE_STEPS, WARP_STEPS = 400, 20  # making a tile's scores, and adding up each warp's norms
    LOAD_STEPS = 9  # loading a value and rounding it to half precision
    LOADS_A_WAIT = 32
    PRODUCT_STEPS = 6  # for each column of a tile
    ROUND_STEPS = 300  # taking one round of candidates from a tile
    LEAST_ROUNDS, ENTRANTS = 0.5, 2 / 1.5  # rounds of any tile; more for each neighbour, over the tiles' root
    COLUMNS_A_WAIT = 8  # in settling


class _Pairs:
    RESIDENT_THREADS = 512
    MASKS_A_WARP = 64
    PRODUCTS_A_CYCLE = 14  # cells of the table that a multiprocessor multiplies by a warp's masks
    READ_CYCLES = 0.3  # for each cell of the table
    COLUMN_CYCLES = 15  # the product's sum over the columns runs in order
    LAUNCH_CYCLES = 15_000  # of the second launch
    BLOCK_STEPS, BLOCK_WAITS = 1500, 20
    REFERENCE_STEPS, COLUMN_STEPS, COLUMNS_A_WAIT = 70, 8, 32


_LEAST_SAVED_SHARE = 0.1  # of the direct path's time; a smaller one is within the forecasts' error
_SAMPLED_COLUMNS, _SAMPLED_ROWS, _SAMPLED_QUERIES = 256, 1024, 32
_SPARE_CANDIDATES = 7  # about how many more than k a screen lists
_SCREEN_ERROR = 2**-9  # of a squared distance, as a share of its length times the query's


class Shape(NamedTuple):
    """All that a plan depends on."""

    jobs: int  # of all swarms
    particles: int
    queries: int
    references: int
    columns: int
    size: int  # of a typical mask
    k: int
    multiprocessors: int
    shared_bytes: int
    longest_launch: float = np.inf  # cycles

    @property
    def scorings(self) -> int:
        return self.jobs * self.particles


@dataclass(frozen=True)
class LaunchPlan:
    path: str
    defines: dict[str, int]
    run_length: int  # queries of a block
    threads: int
    shared_bytes: int
    cycles: float  # a rough forecast for the whole batch
    heap_keys: int = 0  # of a block


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _even_runs(queries: int, longest: int, multiple: int) -> int:
    """The run length that covers `queries` in as few runs as `longest` does, with the least padding."""
    return ceil_div(queries, ceil_div(queries, longest) * multiple) * multiple


def _forecast(
    shape: Shape, run_length: int, threads: int, resident: int, steps: float, waits: float
) -> float:
    """Cycles, if each warp issues `steps` instructions and a block waits `waits` times for memory."""
    blocks = ceil_div(shape.scorings * ceil_div(shape.queries, run_length), shape.multiprocessors)
    issuing = blocks * threads / _ISSUING_THREADS * steps
    waiting = max(1, blocks / resident) * (_STEP_CYCLES * steps + _WAIT_CYCLES * waits)
    return (issuing**2 + waiting**2) ** 0.5


def _overrun(shape: Shape, plan: LaunchPlan) -> float:
    """By how many cycles even the shortest launch, a block on each multiprocessor, would be too long."""
    rounds = ceil_div(shape.scorings * ceil_div(shape.queries, plan.run_length), shape.multiprocessors)
    return max(0, plan.cycles / rounds - shape.longest_launch)


def _quickest(shape: Shape, plans: Iterable[LaunchPlan]) -> LaunchPlan:
    fitting = (plan for plan in plans if plan.shared_bytes + STATIC_SHARED_BYTES <= shape.shared_bytes)
    return min(fitting, key=lambda plan: (_overrun(shape, plan), plan.cycles))


def _resident_blocks(shape: Shape, threads: int, shared_bytes: int, most_threads: int) -> int:
    """How many blocks share a multiprocessor."""
    return max(1, min(most_threads // threads, shape.shared_bytes // (shared_bytes + STATIC_SHARED_BYTES)))


def direct_plan(
    shape: Shape, own_queries: int, own_references: int, threads: int, longest_run: int
) -> LaunchPlan:
    run_length = _even_runs(shape.queries, longest_run, own_queries)
    slices = min(threads // (run_length // own_queries), ceil_div(shape.references, own_references))
    tile_references = slices * own_references
    tiles = ceil_div(shape.references, tile_references)
    in_registers = shape.k <= MOST_IN_REGISTERS

    # A short last run has more slices, so there must be room for a column of the widest tile.
    least = max(
        threads * (own_queries + own_references) + 8, 2 * threads * own_queries * shape.k * in_registers
    )
    width = run_length + tile_references + 6
    room = shape.shared_bytes // _Direct.IDLE_BYTES_A_FLOAT
    if shape.scorings * ceil_div(shape.queries, run_length) > 2 * shape.multiprocessors:
        room = min(threads * _Direct.BUSY_FLOATS_A_THREAD, _Direct.BUSY_MOST_FLOATS)
    floats = max(least, min(width * (shape.size + shape.size // 2 + 4), room))  # masks may exceed the typical
    stages = ceil_div(shape.size, floats // width)

    pairs = own_queries * own_references
    copies = (tile_references + run_length * (stages > 1)) / threads  # by a thread, for each column
    loading = _Direct.LOAD_STEPS[0] * own_references + _Direct.LOAD_STEPS[1] * own_queries
    per_column = max(2 * pairs + _Direct.COLUMN_STEPS, loading) + _Direct.COPY_STEPS * copies
    entrants = min(tiles * own_references, _Direct.ENTRANTS * shape.k * tiles**0.5 + own_references)
    insertions = own_queries * entrants + slices * (
        0.5 if in_registers else shape.k
    )  # slices merge at the end
    steps = tiles * (shape.size * per_column + 2 * pairs + _Direct.STAGE_STEPS * stages) + _Direct.BLOCK_STEPS
    steps += insertions * (
        _Direct.INSERT_STEPS + _Direct.INSERT_LEVEL_STEPS * min(shape.k, _Direct.MOST_LEVELS)
    )
    waits = tiles * (stages + shape.size * copies / _Direct.COPIES_A_WAIT) + _Direct.BLOCK_WAITS
    resident = _resident_blocks(shape, threads, 4 * floats, _Direct.RESIDENT_THREADS)
    return LaunchPlan(
        "direct",
        {"K": shape.k * in_registers, "OWN_QUERIES": own_queries, "OWN_REFERENCES": own_references},
        run_length,
        threads,
        4 * floats,
        _forecast(shape, run_length, threads, resident, steps, waits),
        0 if in_registers else shape.k * threads * own_queries,
    )


@lru_cache(maxsize=256)
def plan_direct(shape: Shape) -> LaunchPlan:
    plans = (
        direct_plan(shape, own_queries, own_references, threads, own_queries * threads >> halvings)
        for own_queries, own_references in ((2, 16), (1, 4))
        for threads in (64, 128, 256)
        for halvings in range(7)
    )
    return _quickest(shape, plans)


def _settling_bytes(shape: Shape, threads: int) -> int:
    """Shared memory for `settle`: its lists and queue, or the direct path's heaps."""
    return threads * max(10 * (shape.k + 8), 16 * shape.k, 128)


def screen_plan(shape: Shape, threads: int, resident: int) -> LaunchPlan:
    """`resident` blocks are to share a multiprocessor."""
    least = _settling_bytes(shape, threads)
    room = shape.shared_bytes // resident - STATIC_SHARED_BYTES - 16 * threads
    rows = threads + _Screen.TILE  # in shared memory, two bytes a column; products take 16 columns at a time
    depth = max(16, min(room // (2 * rows), 2 * shape.size + 31) // 16 * 16)
    stages = ceil_div(shape.size + int(1.5 * shape.size**0.5), depth)  # masks may exceed the typical
    tiles = ceil_div(shape.references, _Screen.TILE)
    loads = shape.size * (_Screen.TILE / threads + (stages > 1))
    rounds = _Screen.LEAST_ROUNDS + _Screen.ENTRANTS * shape.k / tiles**0.5
    per_tile = _Screen.LOAD_STEPS * loads + _Screen.PRODUCT_STEPS * shape.size + _Screen.ROUND_STEPS * rounds
    steps = tiles * (per_tile + _Screen.TILE_STEPS + _Screen.WARP_STEPS * threads / 32) + _Screen.BLOCK_STEPS
    waits = tiles * (loads / _Screen.LOADS_A_WAIT + stages)
    waits += shape.size / _Screen.COLUMNS_A_WAIT + _Screen.BLOCK_WAITS
    shared = max(least, 16 * threads + 2 * depth * rows)
    # Small masks leave room for more blocks than were planned.
    resident = _resident_blocks(shape, threads, shared, _Screen.RESIDENT_THREADS)
    return LaunchPlan(
        "screen",
        {"K": shape.k},
        threads,
        threads,
        shared,
        _forecast(shape, threads, threads, resident, steps, waits),
    )


@lru_cache(maxsize=256)
def plan_screen(shape: Shape) -> LaunchPlan:
    plans = (
        screen_plan(shape, threads, resident)
        for threads in {_even_runs(shape.queries, longest, 32) for longest in (32, 64, 96, 128, 192, 256)}
        for resident in range(1, _Screen.RESIDENT_THREADS // threads + 1)
    )
    return _quickest(shape, plans)


def padded_pairs(queries: int, references: int) -> int:
    return ceil_div(queries * references, 32) * 32


def pair_table_bytes(shape: Shape) -> int:
    """Of the table and one call's scores."""
    pairs = shape.jobs * padded_pairs(shape.queries, shape.references)
    return pairs * (256 * ceil_div(shape.columns, 128) + 8 + 4 * shape.particles)


def plan_pairs(shape: Shape) -> LaunchPlan:
    threads = _even_runs(shape.queries, 128, 32)
    cells = shape.jobs * shape.queries * shape.references * shape.columns
    per_cell = ceil_div(shape.particles, _Pairs.MASKS_A_WARP) / _Pairs.PRODUCTS_A_CYCLE + _Pairs.READ_CYCLES
    cycles = cells * per_cell / shape.multiprocessors + _Pairs.COLUMN_CYCLES * shape.columns
    steps = _Pairs.REFERENCE_STEPS * shape.references + _Pairs.COLUMN_STEPS * shape.size + _Pairs.BLOCK_STEPS
    waits, resident = (
        shape.size / _Pairs.COLUMNS_A_WAIT + _Pairs.BLOCK_WAITS,
        _Pairs.RESIDENT_THREADS // threads,
    )
    cycles += _Pairs.LAUNCH_CYCLES + _forecast(shape, threads, threads, resident, steps, waits)
    return LaunchPlan("pairs", {"K": shape.k}, threads, threads, _settling_bytes(shape, threads), cycles)


class Planner:
    """Chooses a model's plans. `path` forces one path wherever it can run."""

    def __init__(self, values: Any, free_bytes: int, path: str | None, read: Any = np.asarray) -> None:
        """`read` brings a part of `values` to the host."""
        if path is not None and path not in PATHS:
            raise ValueError(f"unknown k-NN path {path!r}: choose from {', '.join(PATHS)}")
        self.path, self.table_bytes = path, min(MOST_TABLE_BYTES, free_bytes // 8)
        n_columns, n_rows = values.shape
        columns = np.random.default_rng(0).choice(n_columns, min(n_columns, _SAMPLED_COLUMNS), replace=False)
        self._sample = read(values[:, :: ceil_div(n_rows, _SAMPLED_ROWS)][columns])
        self._plans: dict[Shape, LaunchPlan] = {}

    def __call__(self, shape: Shape) -> LaunchPlan:
        if shape not in self._plans:
            self._plans[shape] = self._choose(shape)
        return self._plans[shape]

    def _choose(self, shape: Shape) -> LaunchPlan:
        direct = plan_direct(shape)
        if self.path == "direct" or shape.k > MOST_IN_REGISTERS:
            return direct
        screens, pairs = [plan_screen(shape)], plan_pairs(shape)
        # The table's product is one launch, which cannot be cut.
        if pair_table_bytes(shape) <= self.table_bytes and pairs.cycles <= shape.longest_launch:
            screens.append(pairs)
        if self.path:
            return next((plan for plan in screens if plan.path == self.path), direct)
        best = min(screens, key=lambda plan: plan.cycles)
        saving = 1 - (best.cycles + LEAST_SAVING) / direct.cycles
        if saving <= _LEAST_SAVED_SHARE or _overrun(shape, best) > _overrun(shape, direct):
            return direct
        # A query with many near ties costs the screen's work and then the direct path's.
        return best if saving > 2 * self._tied_share(shape) else direct

    def _tied_share(self, shape: Shape) -> float:
        """The share of sampled queries with more references near the k-th distance than a screen can list."""
        rows = self._sample[: shape.size, : shape.references + 1].astype(np.float64)
        norms = np.square(rows).sum(0)
        queries, query_norms = rows[:, :_SAMPLED_QUERIES], norms[:_SAMPLED_QUERIES]
        distances = np.sort(np.abs(query_norms[:, None] + norms - 2 * queries.T @ rows))
        sampled = (len(norms) - 1) / shape.references
        ranks = np.ceil(shape.k * sampled) + np.array([0, max(2, _SPARE_CANDIDATES * sampled)])
        kth, last = distances.take(ranks.astype(int), axis=1, mode="clip").T
        return float(np.mean(last - kth <= _SCREEN_ERROR * np.sqrt((kth + 1e-9) * (query_norms + 1e-9))))
