"""k-NN on the CPU for large masks over sparse columns, with the very answers of the dense kernels.

A column in which two rows both hold its background value adds exactly 0 to their distance, so only the
stored cells matter. Dot products in float64 find the few references that can be nearest, and only those are
measured as the distance is defined: a float32 sum of fused multiply-adds over the columns in rising order.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int32

from swarmfs.kernels.balancing import Balancing, in_full
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.intrinsics import as_float, as_integer, choose, pointer, pointers
from swarmfs.kernels.jit import helper, kernel
from swarmfs.kernels.jobs import Jobs
from swarmfs.kernels.knn.tiles import add_square
from swarmfs.kernels.knn.vectors import FAR
from swarmfs.kernels.knn.votes import Voters, neighbour, vote

_SLAB = 512  # queries in one item of work
_WORTH_LISTING = 4  # listing a product's reference costs about as much as reading this many references
_NO_COLUMN = 2**31
_UNDERFLOW = 1e-37  # float32 cannot be trusted to tell smaller distances apart
# The nearest are kept as distance bits << 32 | place, so that a tie goes to the earlier.
_NOBODY = FAR << 32


class Cells(NamedTuple):
    """The stored cells of a compressed sparse matrix: arrays in Python, and pointers in the kernel."""

    starts: Any  # int64
    places: Any  # int32, rising within a row or column
    values: Any  # float32

    @classmethod
    def of(cls, matrix: Any) -> "Cells":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)


class Rows(NamedTuple):
    """A job's queries or references, in the columns of one mask."""

    cells: Cells
    norms: Any  # float64: each row's squared distance from the background
    ids: Any

    @classmethod
    def of(cls, matrix: Any, background: np.ndarray, ids: np.ndarray) -> "Rows":
        owners = np.arange(len(ids)).repeat(np.diff(matrix.indptr))
        squares = (matrix.data - background[matrix.indices].astype(np.float64)) ** 2
        return cls(Cells.of(matrix), np.bincount(owners, squares, len(ids)).astype(np.float64), ids)


@helper
def _distance(queries: Any, q: int, references: Any, r: int, background: Any) -> Any:
    i, j, total = queries.starts[q], references.starts[r], float32(0)
    while i < queries.starts[q + 1] or j < references.starts[r + 1]:
        left = queries.places[i] if i < queries.starts[q + 1] else _NO_COLUMN
        right = references.places[j] if j < references.starts[r + 1] else _NO_COLUMN
        column = choose(left < right, left, right)
        first = queries.values[i] if left == column else background[column]
        second = references.values[j] if right == column else background[column]
        total = add_square(first - second, total)
        i, j = i + (left == column), j + (right == column)
    return total


@helper
def _add_dots(dots: Any, queries: Any, q: int, by_column: Any, background: Any) -> int:
    """Add the query's dot product with each reference. Returns how many pairs of cells that took."""
    n_products = 0
    for i in range(queries.starts[q], queries.starts[q + 1]):
        column = queries.places[i]
        zero, first, end = float64(background[column]), by_column.starts[column], by_column.starts[column + 1]
        gap, n_products = queries.values[i] - zero, n_products + end - first
        for j in range(first, end):
            dots[by_column.places[j]] += gap * (by_column.values[j] - zero)
    return n_products


@helper
def _list_sharers(listed: Any, listed_for: Any, queries: Any, q: int, by_column: Any, norms: Any) -> int:
    """List the references that store a cell in one of the query's columns, and return their count."""
    n_listed = 0
    for i in range(queries.starts[q], queries.starts[q + 1]):
        for j in range(by_column.starts[queries.places[i]], by_column.starts[queries.places[i] + 1]):
            r = listed[n_listed] = by_column.places[j]
            if norms[r] > 0:
                n_listed, listed_for[r] = n_listed + (listed_for[r] != q), q
    return n_listed


@helper
def _keep(least: Any, k: int, distance: float, place: int) -> bool:
    """Insert a reference into the rising list of the k nearest. Returns whether it is near enough."""
    at, key = k - 1, as_integer(distance) << 32 | place
    if key >= least[at]:
        return False
    while at and least[at - 1] > key:
        least[at], at = least[at - 1], at - 1
    least[at] = key
    return True


class Scratch(NamedTuple):
    """One thread's memory. All but `least` have a place for each reference."""

    dots: Any  # float64: all 0 between queries
    estimates: Any  # float64
    listed: Any  # int64
    listed_for: Any  # int64: the last query that listed each reference
    least: Any  # int64 [k]

    @classmethod
    def allocate(cls, n_references: int, k: int) -> "Scratch":
        listed, listed_for = np.full((2, n_references + 1), -1, np.int64)
        return cls(np.zeros(n_references), np.empty(n_references), listed, listed_for, np.empty(k, np.int64))


@kernel
def _predict(
    start: int, stop: int, asked: Any, known: Any, known_by_column: Any, by_norm: Any, references: Any,
    backgrounds: Any, rounding: float, k: int, voting: Any, scratch: Any,
) -> None:  # fmt: skip
    """`by_norm` has the references' places in order of their norms, and of equals the earlier first."""
    n_references, ballot, background = len(references), pointers(voting), pointer(backgrounds)
    queries, by_row, by_column = pointers(asked.cells), pointers(known.cells), pointers(known_by_column)
    norms, ids, n_blank, largest = pointer(known.norms), pointer(known.ids), 0, 0.0
    dots, estimates, listed, listed_for, least = pointers(scratch)
    for r in range(n_references):
        n_blank, largest = n_blank + (norms[r] == 0), max(largest, norms[r])
    for q in range(start * _SLAB, min(stop * _SLAB, len(asked.ids))):
        own, own_id, n_listed = asked.norms[q], asked.ids[q], n_references
        slack = 1e-8 * rounding * (own + largest) + _UNDERFLOW
        reads_all = _add_dots(dots, queries, q, by_column, background) > n_references // _WORTH_LISTING
        if not reads_all:
            n_listed = _list_sharers(listed, listed_for, queries, q, by_column, norms)
            # The others are as far away as their norms say, so only the first few can be nearest.
            at, n_others, reach = 0, 0, np.inf
            while at < n_references and own + norms[by_norm[at]] <= reach:
                r, at = by_norm[at], at + 1
                if listed_for[r] != q and ids[r] != own_id:
                    listed[n_listed], n_listed, n_others = r, n_listed + 1, n_others + 1
                    if n_others == k:
                        at, reach = max(at, n_blank), (own + norms[r]) * (1 + rounding) + slack

        for i in range(k):
            least[i] = _NOBODY
        reach, n_candidates = np.inf, 0
        for i in range(n_listed):
            r = i if reads_all else listed[i]
            estimate, dots[r] = own + norms[r] - 2 * dots[r], 0.0
            if estimate <= reach and ids[r] != own_id:
                listed[n_candidates], estimates[n_candidates], n_candidates = r, estimate, n_candidates + 1
                if _keep(least, k, float32(abs(estimate)), r):
                    reach = as_float(least[k - 1] >> 32) * (1 + rounding) + slack
        n_within = 0
        for c in range(n_candidates):
            listed[n_within] = listed[c]
            n_within += estimates[c] <= reach
        if n_within > k or ballot.by_distance:  # else no rival is close enough to change the vote
            for i in range(k):
                least[i] = _NOBODY
            n_blank_seen = 0
            for c in range(n_within):
                n_blank_seen += norms[listed[c]] == 0
                if norms[listed[c]] == 0 and n_blank_seen > k:  # blank rows tie, and the first k win
                    continue
                _keep(least, k, _distance(queries, q, by_row, listed[c], background), listed[c])
        for i in range(k):
            least[i] = neighbour(choose(least[i] < _NOBODY, int32(least[i]), -1), least[i] >> 32)
        vote(ballot, q, least, k, pointer(references), False)


@dataclass
class SparseKnn:
    """`values` is float32 CSR [columns, rows]. A cell that is not stored holds its column's background."""

    device: Cpu
    values: Any
    voters: Voters
    balancing: Balancing | None = None

    def predict(
        self, jobs: Jobs, s: int, j: int, mask: np.ndarray, background: np.ndarray, probabilities: bool
    ) -> np.ndarray:
        """Job [s, j] under one bool `mask`: classes, values or probabilities, for its queries alone."""
        asked, known = slice(jobs.n_queries[s, j]), slice(jobs.n_references[s, j])
        references, reference_ids = jobs.references[s, j, known], jobs.reference_ids[s, j, known]
        if self.voters.weights is not None:  # a row of weight 0 must not take a neighbour's place
            counts = self.voters.weights[references] > 0
            references, reference_ids = references[counts], reference_ids[counts]
        columns = np.flatnonzero(mask)
        table, background = self.values[columns].T.tocsr(), background[columns]
        query_cells, reference_cells = table[jobs.queries[s, j, asked]], table[references]
        # Each term of a float32 sum may be off by 2**-24, for the candidate and for its rival.
        rounding = (2 * int(np.diff(table.indptr).max()) + 4) * 2.0**-22
        queries = Rows.of(query_cells, background, jobs.query_ids[s, j, asked])
        others = Rows.of(reference_cells, background, reference_ids)
        by_column, by_norm = Cells.of(reference_cells.tocsc()), np.argsort(others.norms, kind="stable")
        answers = self.voters.blank_answers(queries.ids.shape, probabilities or self.balancing is not None)

        def search(start: int, stop: int) -> None:
            _predict(
                start, stop, queries, others, by_column, by_norm, references, background, rounding,
                self.voters.k, self.voters.ballot(answers), Scratch.allocate(len(references), self.voters.k),
            )  # fmt: skip

        self.device.run(search, -(-len(answers) // _SLAB), 2.0 * _SLAB * len(references))
        if self.balancing is None:
            return answers
        factors = self.balancing.factors(jobs, s, j)
        factors = factors._replace(spans=factors.spans[asked])
        return self.balancing.apply(self.device, answers, in_full(factors), probabilities)
