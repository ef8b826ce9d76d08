"""How to launch each CUDA k-NN path on a batch. A plan steers speed and never the answer."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

MOST_IN_REGISTERS = 16  # neighbours; more go in a heap in global memory
HEAP_BYTES = 2**27  # of one call
MOST_BLOCKS = 2**31 - 1


class Shape(NamedTuple):
    """All that a plan depends on."""

    scorings: int  # masks x jobs
    queries: int
    references: int
    size: int  # of a typical mask
    k: int
    multiprocessors: int
    shared_bytes: int


@dataclass(frozen=True)
class Plan:
    kernel: str
    defines: dict[str, int]
    run_length: int  # queries of a block
    threads: int
    shared_bytes: int
    cycles: float  # a rough forecast, good only for comparing plans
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
    issuing = blocks * threads / 128 * steps
    waiting = max(1, blocks / resident) * (2 * steps + 800 * waits)
    return (issuing**2 + waiting**2) ** 0.5


def direct_plan(shape: Shape, own_queries: int, own_references: int, threads: int, longest_run: int) -> Plan:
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
    crowded = shape.scorings * ceil_div(shape.queries, run_length) > 2 * shape.multiprocessors
    room = threads * 64 if crowded else shape.shared_bytes // 10
    floats = max(least, min(width * (shape.size + shape.size // 2 + 4), room, 12_000 if crowded else room))
    stages = ceil_div(shape.size, floats // width)

    pairs = own_queries * own_references
    staged_rows = tile_references + run_length * (stages > 1)
    per_column = max(2 * pairs + 6, 2 * own_references + 4 * own_queries) + 6 * staged_rows / threads
    insertions = own_queries * min(tiles * own_references, 4 * shape.k * tiles**0.5 + own_references)
    steps = tiles * (shape.size * per_column + 2 * pairs + 120 * stages) + 600
    steps += (insertions + slices * (0.5 if in_registers else shape.k)) * (30 + 6 * min(shape.k, 30))
    resident = max(1, min(640 // threads, shape.shared_bytes // (4 * floats + 5000)))
    return Plan(
        "knn_direct",
        {"K": shape.k * in_registers, "OWN_QUERIES": own_queries, "OWN_REFERENCES": own_references},
        run_length,
        threads,
        4 * floats,
        _forecast(shape, run_length, threads, resident, steps, tiles * stages + 4),
        0 if in_registers else shape.k * threads * own_queries,
    )


@lru_cache(maxsize=256)
def plan_direct(shape: Shape) -> Plan:
    plans = (
        direct_plan(shape, own_queries, own_references, threads, own_queries * threads >> halvings)
        for own_queries, own_references in ((2, 16), (1, 4))
        for threads in (64, 128, 256)
        for halvings in range(7)
    )
    return min(
        (plan for plan in plans if plan.shared_bytes < shape.shared_bytes - 8192), key=lambda p: p.cycles
    )
