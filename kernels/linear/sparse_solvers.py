"""Ridge, logistic regression and PLS from a sparse subset's stored cells. No square matrix is made."""

from typing import Any

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import TINY, copy, dot, fill
from swarmfs.kernels.linear.cells import Totals, covary_with_target, find_moments, sum_columns, sum_rows
from swarmfs.kernels.linear.descent import MOST_STEPS, Loss, Rows, descent, start_rows
from swarmfs.kernels.linear.logistic import BINARY_LOSS, start_at_shares
from swarmfs.kernels.linear.multinomial import MULTINOMIAL_LOSS, balance_classes
from swarmfs.kernels.linear.pls import component_finder
from swarmfs.kernels.linear.products import target
from swarmfs.kernels.linear.quads import fma, larger, load, store
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import Fit, Work

# Stricter than with a whole Hessian, because its diagonal understates how far the margins have left to move.
# Ridge's are the predictions themselves, whereas a probability moves by a small part of its log odds.
_TOLERANCE, _RIDGE_TOLERANCE = 1e-9, 1e-12
_PATIENCE = 16  # a new diagonal is cheap, but the descent loses its earlier directions


@routine
def _try_squares(fit: Fit, rows: Rows, length: Any) -> float:
    """For ridge, the margins are the predictions less the targets."""
    slope = 0.0
    for line in range(0, fit.n_outputs * rows.stride, rows.stride):
        for r in range(0, fit.n_references, 4):
            miss = fma(length, load(rows.moves, line + r), load(rows.margins, line + r))
            store(rows.residuals, line + r, miss * load(fit.weights, r))
        slope += dot(at(rows.residuals, line), at(rows.moves, line), fit.n_references)
    return slope


@routine
def _curvature_of_squares(fit: Fit, rows: Rows) -> float:
    total = 0.0
    for line in range(0, fit.n_outputs * rows.stride, rows.stride):
        for r in range(0, fit.n_references, 4):
            store(rows.spare, r, load(rows.moves, line + r) * load(fit.weights, r))
        total += dot(rows.spare, at(rows.moves, line), fit.n_references)
    return total


@helper
def _find_gradient(fit: Fit, rows: Rows, design: Any, out: Any) -> None:
    for c in range(fit.n_outputs):
        sum_columns(fit, fit.table.values, at(rows.residuals, c * rows.stride), at(out, c * fit.stride))


@helper
def _find_moves(fit: Fit, rows: Rows, design: Any, direction: Any) -> None:
    for c in range(fit.n_outputs):
        own = at(direction, c * fit.stride)
        sum_rows(fit, 0, fit.n_references, own, own[fit.size], at(rows.moves, c * rows.stride))


@routine
def _renew(fit: Fit, work: Work, rows: Rows, design: Any, penalty: Any, gradient: Any) -> Any:
    """Each class's preconditioner is its Hessian's diagonal, with the intercept taken out by centring."""
    for c in range(fit.n_outputs):
        for r in range(0, fit.n_references, 4):
            residual = load(rows.residuals, c * rows.stride + r)
            miss = larger(residual, 0.0 - residual)  # the weight times either p or 1 - p
            store(rows.spare, r, miss * larger(1.0 - miss / (load(fit.weights, r) + TINY), 0.0))
        means, inverses = at(work.steps, c * fit.stride), at(work.inverses, c * fit.stride)
        total = find_moments(fit, rows.spare, means, inverses)
        for k in range(0, fit.size, 4):
            store(inverses, k, 1.0 / (load(inverses, k) + penalty))
        inverses[fit.size] = 1.0 / total
    return design


@helper
def _precondition(fit: Fit, work: Work, design: Any, gradient: Any, out: Any) -> None:
    size = fit.size
    for line in range(0, fit.n_outputs * fit.stride, fit.stride):
        means, of_intercept = at(work.steps, line), gradient[line + size]
        for k in range(line, line + size, 4):
            store(out, k, fma(-of_intercept, load(work.steps, k), load(gradient, k)) * load(work.inverses, k))
        out[line + size] = of_intercept * work.inverses[line + size] - dot(at(out, line), means, size)


@helper
def _precondition_classes(fit: Fit, work: Work, design: Any, gradient: Any, out: Any) -> None:
    _precondition(fit, work, design, gradient, out)
    balance_classes(fit, out)


@helper
def _keep(fit: Fit, work: Work, rows: Rows, design: Any, penalty: Any, gradient: Any) -> Any:
    return design


_descend_squares = descent(
    Loss(_try_squares, _curvature_of_squares), _find_gradient, _keep, _precondition, _find_moves,
    tolerance=_RIDGE_TOLERANCE, waits_longer=True,
)  # fmt: skip


@routine
def fit_sparse_ridge(fit: Fit, work: Work, totals: Totals, penalty: Any) -> None:
    """The columns are preconditioned alike, which keeps the coefficients in the span of the rows."""
    size = fit.size
    fill(work.coefficients, fit.n_outputs * fit.stride, 0.0)
    for output in range(fit.n_outputs):
        line = output * fit.stride
        copy(at(work.steps, line), work.means, size)
        fill(at(work.inverses, line), size, 1.0 / (totals.column_squares / size + penalty))
        work.inverses[line + size], work.coefficients[line + size] = (
            1.0 / totals.weight,
            work.means[size + output],
        )
    rows = start_rows(fit, work)
    for output in range(fit.n_outputs):
        for r in range(fit.n_references):
            rows.margins[output * rows.stride + r] -= target(fit, r, output)
    fill(rows.variances, fit.n_references, totals.target_squares / totals.weight)  # the tolerance's unit
    _try_squares(fit, rows, 0.0)
    _descend_squares(fit, work, rows, 0.0, penalty, 0.0, 1.0, MOST_STEPS)


def _logistic_fitter(loss: Loss, precondition: Any) -> Any:
    descend = descent(
        loss, _find_gradient, _renew, precondition, _find_moves, tolerance=_TOLERANCE, waits_longer=True
    )
    try_step = loss.try_step

    def fit_sparse_logistic(fit: Fit, work: Work, totals: Totals, penalty: Any) -> None:
        rows = start_at_shares(fit, work)
        try_step(fit, rows, 0.0)
        _renew(fit, work, rows, 0.0, penalty, work.vectors)
        descend(fit, work, rows, 0.0, penalty, totals.weight, 1.0, _PATIENCE)

    return routine(fit_sparse_logistic)


fit_sparse_logistic = _logistic_fitter(BINARY_LOSS, _precondition)
fit_sparse_multinomial = _logistic_fitter(MULTINOMIAL_LOSS, _precondition_classes)


@helper
def _multiply(fit: Fit, work: Work, vector: Any, out: Any) -> None:
    """By the centred cross products. The scores sum to 0, so the second product needs no centring."""
    n, scores = fit.n_references, work.chunk
    sum_rows(fit, 0, n, vector, -dot(vector, work.means, fit.size), scores)
    for r in range(0, n, 4):
        store(scores, r, load(scores, r) * load(fit.weights, r))
    sum_columns(fit, fit.table.values, scores, out)


_find_components = component_finder(_multiply)


@routine
def fit_sparse_pls(fit: Fit, work: Work, totals: Totals, most: Any, enough: Any) -> tuple[float, float]:
    for output in range(fit.n_outputs):
        covary_with_target(fit, work, output, at(work.vectors, output * fit.stride))
    return _find_components(fit, work, totals.least, totals.target_squares, most, enough)
