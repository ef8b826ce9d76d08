"""Whole-swarm k-NN on the CPU: which search a mask gets, and how the work is shared among threads."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.jobs import ClassFactors, Jobs
from swarmfs.kernels.knn.panel import POOL_FLOATS, plan_workspace
from swarmfs.kernels.knn.screen import MOST_COLUMNS, Screen
from swarmfs.kernels.knn.search import Work, search_kernel
from swarmfs.kernels.knn.tree import Tree, tree_ns
from swarmfs.kernels.knn.vectors import CAN_SCREEN, LANES
from swarmfs.kernels.knn.votes import Voters
from swarmfs.kernels.memory import require_host_bytes

_NEGLIGIBLE_BYTES = 1 << 24
_SMALL_PANEL_BYTES = 1 << 18  # up to this, room for every column is cheaper than finding the largest mask
_SHORTEST_SLAB = 16 * LANES  # each slab packs the references again
_WORTH_SHARING_NS = 1e6
_WORTH_COMPILING_NS = 5e5  # of a mask by brute force; the tree and the screen each take seconds to compile
# From timings: the screen saves a fifth from so many columns on, with up to so many neighbours. It needs
# enough references for each column, or settling near ties, a whole tile each, costs more than it saved.
_SCREEN_COLUMNS, _SCREEN_NEIGHBOURS, _SCREEN_REFERENCES_A_COLUMN = 64, 10, LANES // 2
_WORTH_REORDERING_NS = 3e5  # of a call; finding the order takes about a fifth of this
_TIE_COLUMNS = 2  # out of their order, rows cost as much as this many more columns in settling ties
_GATHER_NS = 0.6  # for each value
# Fitted to timings from 200 to 20,000 rows: a pair of rows costs as much as measuring its columns and this
# many more, and a core measures this many columns of pairs in a nanosecond.
_SELECTION_COLUMNS, _COLUMNS_PER_NS = 12, 4.5 * LANES


@dataclass(frozen=True)
class CpuKnn:
    """A `LoadedModel`. `path` forces "tiles", "tree" or "screen". All give the same answers."""

    device: Cpu
    values: np.ndarray  # float32 [columns, rows]
    voters: Voters
    path: str | None = None
    screened: np.ndarray = field(default_factory=lambda: np.zeros(2, np.int64))  # `Screen.outcomes`

    def bind(self, jobs: Jobs) -> "_BoundKnn":
        return _BoundKnn(self, self.voters.eligible(jobs))


class _BoundKnn:
    def __init__(self, model: CpuKnn, jobs: Jobs) -> None:
        self.model, self.jobs = model, jobs
        symmetric = jobs.are_symmetric()
        self.all_symmetric = bool(symmetric.all())
        (_, n_jobs, n_queries), n_references = jobs.queries.shape, jobs.references.shape[2]
        self.work = Work(
            jobs.queries, jobs.query_ids, jobs.n_queries, jobs.references, jobs.reference_ids,
            jobs.n_references, symmetric.view(np.uint8), n_jobs, n_queries, n_references, slab=n_queries,
            by_id=False, places=jobs.queries.ravel(),
        )  # fmt: skip
        pairs = (jobs.n_queries + LANES / 2) * (jobs.n_references + LANES / 2)
        self.pairs = float(np.where(symmetric, pairs / 2, pairs).mean())
        # Up to this many columns, a tree is quicker than measuring every pair.
        self.tree_size = len(model.values) if model.path == "tree" else 0
        if not model.path and self._brute_force_ns(1) > _WORTH_COMPILING_NS:
            while self._tree_ns(self.tree_size + 1) < self._brute_force_ns(self.tree_size + 1):
                self.tree_size += 1

    def _brute_force_ns(self, size: float) -> float:
        return self.pairs * (size + _SELECTION_COLUMNS) / _COLUMNS_PER_NS

    def _tree_ns(self, size: float) -> float:
        return tree_ns(self.work.most_queries, self.work.most_references, size)

    def _mask_ns(self, size: float) -> float:
        return self._tree_ns(size) if size <= self.tree_size else self._brute_force_ns(size)

    @cached_property
    def _by_id(self) -> tuple[float, Work]:
        """With the rows in order of id: about what share of the tiles lie within a fold, and the work."""
        jobs = self.jobs
        live = np.arange(jobs.queries.shape[2]) < jobs.n_queries[..., None]
        order = np.lexsort((jobs.query_ids, ~live))
        rows, ids = (
            np.take_along_axis(array, order, axis=2).copy() for array in (jobs.queries, jobs.query_ids)
        )
        counts = np.unique(ids[0, 0, live[0, 0]], return_counts=True)[1]
        skipped = float((np.maximum(counts - LANES / 2, 0) ** 2).sum() / max(counts.sum(), 1) ** 2)
        # The last block of the last job is read whole.
        places = np.append(order, np.zeros(LANES, int)).astype(np.int32)
        return skipped, self.work._replace(queries=rows, query_ids=ids, by_id=True, places=places)

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        return 8 * max(self.model.voters.n_classes * probabilities, 1) * self.jobs.queries[0].size

    def __call__(self, bits: np.ndarray, typical_size: float, probabilities: bool = False) -> np.ndarray:
        return self._answer(bits, typical_size, probabilities, None)

    def decide(self, bits: np.ndarray, typical_size: float, factors: ClassFactors) -> np.ndarray:
        return self._answer(bits, typical_size, False, factors)

    def _answer(
        self, bits: np.ndarray, typical_size: float, probabilities: bool, factors: ClassFactors | None
    ) -> np.ndarray:
        model, bits, tree_size = self.model, np.ascontiguousarray(bits), 0
        answers = model.voters.blank_answers((*bits.shape[:2], *self.jobs.queries.shape[1:]), probabilities)
        if not answers.size:
            return answers
        if self.tree_size:  # costs then differ too widely for the typical size to be a guide
            sizes = _sizes(bits)
            typical_size, tree_size = (
                int(sizes.max()),
                int(sizes.max(where=sizes <= self.tree_size, initial=0)),
            )
        n_units, unit_ns = bits.shape[1] * self.jobs.seeds.size, self._mask_ns(typical_size)
        work = self._cut_into_slabs(n_units, typical_size)
        n_slabs = -(-work.most_queries // work.slab)

        n_columns, k, query_rows = len(model.values), model.voters.k, _padded(work.slab)
        mirrored = n_slabs == 1 and self.all_symmetric
        rows = query_rows + (0 if mirrored else _padded(max(work.most_references, 1)))
        size = n_columns if 4 * rows * n_columns < _SMALL_PANEL_BYTES else int(_sizes(bits).max())
        if mirrored and n_units * unit_ns > _WORTH_REORDERING_NS:
            work = self._in_order_of_id(typical_size, bits.shape[1]) or work
        ends = plan_workspace(n_columns, size, rows, query_rows, k)

        def search(start: int, stop: int, halt: np.ndarray) -> None:
            tree, ballot = (
                Tree.allocate(tree_size, rows) if tree_size else None,
                model.voters.ballot(answers, factors),
            )
            memory, screen = np.empty(ends[-1], np.int32), None
            if fewest := self._fewest_columns_to_screen(typical_size, size):
                screen = Screen.allocate(fewest, size, rows, query_rows, k, model.screened)
            search_kernel(k)(start, stop, halt, bits, model.values, work, memory, ends, ballot, tree, screen)

        self._within_memory(4 * rows * size, size).run_haltable(search, n_units * n_slabs, unit_ns / n_slabs)
        return answers

    def _fewest_columns_to_screen(self, typical_size: float, largest_size: int) -> int | None:
        """None if the screen is not to be used. On discrete columns it fails, and is then given up."""
        voters, (failed, settled) = self.model.voters, self.model.screened.tolist()
        if not CAN_SCREEN or largest_size > MOST_COLUMNS:
            return None
        if self.model.path:
            return 1 if self.model.path == "screen" else None
        suits = _SCREEN_COLUMNS <= typical_size <= self.work.most_references / _SCREEN_REFERENCES_A_COLUMN
        pays = self._brute_force_ns(typical_size) > _WORTH_COMPILING_NS and failed <= settled
        return _SCREEN_COLUMNS if suits and pays and voters.k <= _SCREEN_NEIGHBOURS else None

    def _in_order_of_id(self, size: float, n_particles: int) -> Work | None:
        """The work with its rows in that order, if the tiles that this skips pay for gathering the rows."""
        (skipped, work), n_columns, n_rows = self._by_id, len(self.model.values), self.work.most_queries
        saved_ns = self._brute_force_ns(size) * skipped - self.pairs * _TIE_COLUMNS / _COLUMNS_PER_NS
        gathered = size
        if n_columns * n_rows < POOL_FLOATS:  # a thread then gathers each column only once
            gathered = min(size, n_columns * self.model.device.threads / n_particles)
        return work if saved_ns > gathered * n_rows * _GATHER_NS else None

    def _cut_into_slabs(self, n_units: int, size: float) -> Work:
        """A job's queries are shared out if whole jobs would leave threads idle."""
        n_slabs, n_queries = self.model.device.threads // n_units, self.work.most_queries
        # In slabs, the brute force measures each pair of a symmetric job twice.
        slowdown = 2 if self.all_symmetric and size > self.tree_size else 1
        if n_slabs <= slowdown or self._mask_ns(size) <= _WORTH_SHARING_NS:
            return self.work
        return self.work._replace(slab=max(-(-n_queries // n_slabs), min(n_queries, _SHORTEST_SLAB)))

    def _within_memory(self, panel_bytes: int, size: int) -> Cpu:
        """Each thread copies the columns of its mask, so a large table may leave room for fewer threads."""
        device = self.model.device
        if panel_bytes < _NEGLIGIBLE_BYTES:
            return device
        require_host_bytes(panel_bytes, f"Scoring a subset of {size:,} columns")
        return Cpu(max(1, min(device.threads, device.free_bytes() // (2 * panel_bytes))))


def _sizes(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(axis=-1)


def _padded(n_rows: int) -> int:
    return -(-n_rows // LANES) * LANES
