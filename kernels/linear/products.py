"""From a job's rows to the cross products that the models are fitted from. products.cuh is the twin."""

from typing import Any

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import (
    TINY,
    add_products,
    add_scaled,
    combine_four,
    fill,
    gather,
    padded,
    scale,
)
from swarmfs.kernels.linear.quads import larger
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import CHUNK, Fit, Work

# As a share of the largest sum of squares: some ten times the rounding errors of the cross products.
LEAST_PENALTY = 2.0**-43


@helper
def target(fit: Fit, row: Any, output: Any) -> Any:
    """The value, or the indicator of a class. With two classes that is the second."""
    if fit.n_outputs == 1:
        return fit.targets[row]
    return 1.0 if fit.targets[row] == output else 0.0


@helper
def columns_at_once(size: Any, n_rows: Any) -> Any:
    """Long columns come from memory, and the processor reads ahead in only a few at a time."""
    return max(size, 1) if n_rows <= 512 else 4


@routine
def read_columns(fit: Fit, work: Work, first: Any, n: Any, out: Any, stride: Any) -> None:
    """out[column, row], for n rows from `first`."""
    if fit.compressed_stride:
        for k in range(fit.size):
            for r in range(n):
                out[k * stride + r] = work.compressed[k * fit.compressed_stride + first + r]
    else:
        depth = columns_at_once(fit.size, n)
        for k in range(0, fit.size, depth):
            lines, columns, count = at(out, k * stride), at(fit.columns, k), min(depth, fit.size - k)
            for r in range(0, n, 4):
                gather(lines, stride, fit.table, columns, count, at(fit.rows, first), r)


@routine
def cross_products(fit: Fit, work: Work, first: Any, end: Any, roots: Any, out: Any) -> None:
    """Weighted sums over the rows from `first` to `end`, for each pair of columns, targets and 1."""
    size, stride, chunk = fit.size, fit.stride, work.chunk
    width = size + fit.n_outputs + 1
    fill(out, padded(width) * stride, 0.0)
    for start in range(first, end, CHUNK):
        n = min(CHUNK, end - start)
        if fit.compressed_stride:
            for k in range(size):
                for r in range(n):
                    chunk[r * stride + k] = work.compressed[k * fit.compressed_stride + start + r]
        else:
            for k in range(0, size, 4):
                gather(chunk, stride, fit.table, at(fit.rows, start), n, fit.columns, k)
        for r in range(n):
            row, root = at(chunk, r * stride), roots[start + r]
            if root != 1.0:
                scale(row, size, root)
            for output in range(fit.n_outputs):
                row[size + output] = target(fit, start + r, output) * root
            row[width - 1] = root
        # Compressed columns are a triangle: these rows are 0 from column `used` up to the targets.
        used, tail = padded(start + n), size & -4
        if fit.compressed_stride and used < tail:
            add_products(out, used, used, stride, chunk, n)
            for i in range(0, width, 4):
                j = max(i, tail)
                combine_four(
                    at(out, i * stride + j), stride, width - j, at(chunk, i), stride, at(chunk, j), stride, n
                )
        else:
            add_products(out, width, width, stride, chunk, n)


@routine
def look_up(fit: Fit, kept: Any, kept_rows: Any, kept_columns: Any, out: Any) -> None:
    """The same from the kept cross products of all columns."""
    width = fit.size + fit.n_outputs + 1
    for j in range(0, width, 4):
        gather(out, fit.stride, kept, kept_rows, min(j + 4, width), kept_columns, j)


@helper
def least_penalty(matrix: Any, n: Any, stride: Any) -> Any:
    """The least that is safe for an n × n matrix of uncentred products."""
    largest = 0.0
    for i in range(n):
        largest = larger(matrix[i * stride + i], largest)
    return larger(largest * LEAST_PENALTY, TINY)


@routine
def centre(fit: Fit, work: Work) -> tuple[float, float]:
    """Centre the matrix, and set the means. Returns the total weight, and the least penalty that is safe."""
    matrix, stride, ones, sums = work.matrix, fit.stride, fit.size + fit.n_outputs, work.inverses
    total, least = larger(matrix[ones * stride + ones], TINY), least_penalty(matrix, fit.size, stride)
    for i in range(ones):
        sums[i] = matrix[i * stride + ones]
    share, work.means[ones] = 1.0 / total, total
    for i in range(ones):
        mean, start = sums[i] * share, i & -4
        work.means[i] = mean
        add_scaled(at(matrix, i * stride + start), at(sums, start), ones - start, -mean)
    return total, least
