"""Fitting a mask that has more columns than there are rows. products.cuh has the twin of `compress`."""

import math
from typing import Any, NamedTuple

import numpy as np

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import add_products, factor, fill, gather, mirror, padded, scale
from swarmfs.kernels.linear.products import least_penalty
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import CHUNK, Fit, Shape, Work, matrix_stride
from swarmfs.kernels.memory import aligned


class RowProducts(NamedTuple):
    """The inner products of one job's rows, kept for the mask's other jobs, since folds have the same rows.

    They are the same sums in the same order, so no answer depends on keeping them.
    These are one thread's arrays in Python, and pointers to them in the kernel.
    """

    stride: int  # 0 if none are kept
    matrix: Any  # [stride, stride]
    rows: Any  # int64 [stride]: the table's row at each place in the matrix, or -1
    places: Any  # int64 [the table's rows]: the other way round, wherever `rows` agrees
    found: Any  # int64 [2, stride]: the place of each of a job's rows, and that times the stride

    @staticmethod
    def plan_stride(shape: Shape, size: int, n_jobs: int) -> int:
        """Keeping them adds the products among the queries, which pays while those are the fewer."""
        if n_jobs > 1 and shape.n_queries <= shape.fewest_references < size:
            return matrix_stride(min(size, shape.n_references) + shape.n_queries, 0)
        return 0

    @classmethod
    def allocate(cls, stride: int, n_table_rows: int) -> "RowProducts":
        rows, places, found = (np.zeros(n, np.int64) for n in (stride, stride and n_table_rows, 2 * stride))
        return cls(stride, aligned(stride**2, np.float64), rows, places, found)


@helper
def forget(known: RowProducts) -> None:
    for place in range(known.stride):
        known.rows[place] = -1


@routine
def _multiply_rows(fit: Fit, work: Work, size: Any, n: Any, width: Any, out: Any, stride: Any) -> None:
    """Each of the job's first n rows by its first `width` rows, from the diagonal up."""
    fill(out, padded(n) * stride, 0.0)
    for start in range(0, size, CHUNK):
        depth = min(CHUNK, size - start)
        for r in range(0, width, 4):
            gather(work.chunk, stride, fit.table, at(fit.columns, start), depth, fit.rows, r)
        add_products(out, n, width, stride, work.chunk, depth)


@routine
def _find_rows(fit: Fit, known: RowProducts, width: Any) -> bool:
    for r in range(padded(width)):
        row = fit.rows[min(r, width - 1)]
        place = known.places[row]
        if known.rows[place] != row:
            return False
        known.found[r], known.found[known.stride + r] = place, place * known.stride
    return True


@helper
def _look_up_rows(fit: Fit, work: Work, known: RowProducts, size: Any, width: Any) -> None:
    """What `_multiply_rows` would put in the compressed columns."""
    n, stride = fit.n_references, fit.compressed_stride
    while not _find_rows(fit, known, width):
        _multiply_rows(fit, work, size, width, width, known.matrix, known.stride)
        mirror(known.matrix, width, known.stride)
        forget(known)
        for r in range(width):
            known.rows[r], known.places[fit.rows[r]] = fit.rows[r], r
    for i in range(0, n, 4):
        out, lines = at(work.compressed, i * stride), at(known.found, known.stride + i)
        fill(out, 4 * stride, 0.0)
        for j in range(i, width, 4):
            gather(out, stride, known.matrix, lines, 4, known.found, j)


@routine
def compress(fit: Fit, work: Work, known: RowProducts, size: Any) -> None:
    """Replace a mask's `size` columns by as many as there are references, with the same inner products.

    All three models depend on the rows' inner products alone, so the predictions stay the same. The new
    columns are the Cholesky factor of those products.
    """
    n, stride, out = fit.n_references, fit.compressed_stride, work.compressed
    width = fit.first_query + fit.n_queries
    if known.stride:
        _look_up_rows(fit, work, known, size, width)
    else:
        _multiply_rows(fit, work, size, n, width, out, stride)
    factor(out, n, width, stride, least_penalty(out, n, stride), work.steps, work.inverses)
    for i in range(n):
        row, root = at(out, i * stride), math.sqrt(work.inverses[i])
        scale(row, width, root)
        for j in range(i):
            row[j] = 0.0
        row[i] = 1.0 / root
