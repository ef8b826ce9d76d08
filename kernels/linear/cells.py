"""Products with the stored cells of a sparse subset. The columns are centred only in the arithmetic."""

from typing import Any, NamedTuple

from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import TINY, add_scaled, dot, fill, scale
from swarmfs.kernels.linear.products import LEAST_PENALTY, target
from swarmfs.kernels.linear.quads import fma, larger
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import Fit, Work


class Cells(NamedTuple):
    """A CSR matrix of the table's rows and the subset's columns. It is the `table` of a sparse fit."""

    starts: Any  # int64 [rows + 1]
    columns: Any  # uint32
    values: Any  # float64
    squares: Any  # of the values


class Totals(NamedTuple):
    """Over the references."""

    weight: float
    column_squares: float  # centred, like the next
    target_squares: float
    least: float  # the least penalty that is safe


@routine
def sum_rows(fit: Fit, first: Any, n: Any, factors: Any, intercept: Any, out: Any) -> None:
    """out[row] = intercept + the row's cells times their columns' factors, for n rows from `first`."""
    cells = fit.table
    for r in range(n):
        row, total = fit.rows[first + r], intercept
        for i in range(cells.starts[row], cells.starts[row + 1]):
            total = fma(cells.values[i], factors[cells.columns[i]], total)
        out[r] = total


@routine
def sum_columns(fit: Fit, values: Any, factors: Any, out: Any) -> None:
    """out[column] = the references' values times their rows' factors. A column of ones follows the others."""
    cells, total = fit.table, 0.0
    fill(out, fit.size, 0.0)
    for r in range(fit.n_references):
        row, factor = fit.rows[r], factors[r]
        total += factor
        for i in range(cells.starts[row], cells.starts[row + 1]):
            out[cells.columns[i]] = fma(values[i], factor, out[cells.columns[i]])
    out[fit.size] = total


@routine
def find_moments(fit: Fit, weights: Any, means: Any, squares: Any) -> float:
    """Each column's mean and centred sum of squares. Returns the total weight."""
    sum_columns(fit, fit.table.values, weights, means)
    sum_columns(fit, fit.table.squares, weights, squares)
    total = larger(means[fit.size], TINY)
    scale(means, fit.size, 1.0 / total)
    for k in range(fit.size):
        squares[k] = larger(squares[k] - means[k] * total * means[k], 0.0)
    return total


@helper
def find_covariances(fit: Fit, work: Work, factors: Any, out: Any) -> Any:
    """`sum_columns` of the centred columns. Returns the sum of the factors."""
    sum_columns(fit, fit.table.values, factors, out)
    total = out[fit.size]
    add_scaled(out, work.means, fit.size, -total)
    return total


@routine
def covary_with_target(fit: Fit, work: Work, output: Any, out: Any) -> None:
    for r in range(fit.n_references):
        work.chunk[r] = (target(fit, r, output) - work.means[fit.size + output]) * fit.weights[r]
    find_covariances(fit, work, work.chunk, out)


@routine
def find_totals(fit: Fit, work: Work) -> Totals:
    """Sets the means too."""
    size, n, squares = fit.size, fit.n_references, work.vectors
    weight = find_moments(fit, fit.weights, work.means, squares)
    column_squares = target_squares = largest = 0.0
    for k in range(size):
        column_squares += squares[k]
        largest = larger(fma(work.means[k] * weight, work.means[k], squares[k]), largest)
    for output in range(fit.n_outputs):
        for r in range(n):
            work.chunk[r] = target(fit, r, output)
        work.means[size + output] = mean = dot(work.chunk, fit.weights, n) / weight
        for r in range(n):
            work.chunk[r] = (work.chunk[r] - mean) * fit.roots[r]
        target_squares += dot(work.chunk, work.chunk, n)
    return Totals(weight, column_squares, larger(target_squares, TINY), larger(largest * LEAST_PENALTY, TINY))
