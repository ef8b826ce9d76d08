"""L2 logistic regression for two classes, and its start for any number. logistic.cuh is the twin.

The descent is preconditioned by a Hessian. The first is a multiple of the cross products, which are at hand;
a new one is paid for only when progress is slow.
"""

import math
from typing import Any

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import (
    TINY,
    add_scaled,
    combine,
    copy,
    dot,
    dots,
    exp,
    factor,
    fill,
    log,
    solve,
)
from swarmfs.kernels.linear.descent import Loss, Rows, descent, start_rows
from swarmfs.kernels.linear.products import centre, columns_at_once, cross_products, read_columns
from swarmfs.kernels.linear.quads import as_singles, fma, larger, load, store
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import Fit, Work

TOLERANCE = 1e-8


@helper
def penalty_from_ridge(fit: Fit, total: Any, penalty: Any, squares: Any) -> Any:
    """In discriminant analysis the log odds are the indicator's regression over its residual variance."""
    return penalty * (squares / (total * max(fit.n_outputs - 1, 1)))


@helper
def start_at_shares(fit: Fit, work: Work) -> Rows:
    """The model that gives every row the classes' shares as its probabilities."""
    fill(work.coefficients, fit.n_outputs * fit.stride, 0.0)
    for output in range(fit.n_outputs):
        share = work.means[fit.size + output]
        others = log(larger(1.0 - share, TINY)) if fit.n_outputs == 1 else 0.0
        work.coefficients[output * fit.stride + fit.size] = log(larger(share, TINY)) - others
    return start_rows(fit, work)


@routine
def _try_step(fit: Fit, rows: Rows, length: Any) -> float:
    for r in range(0, fit.n_references, 4):
        odds = exp(0.0 - fma(length, load(rows.moves, r), load(rows.margins, r)))
        chance = 1.0 / (1.0 + odds)
        store(rows.residuals, r, (chance - load(fit.targets, r)) * load(fit.weights, r))
        store(rows.variances, r, chance * odds * chance)
    return dot(rows.residuals, rows.moves, fit.n_references)


@helper
def curvature_from_variances(fit: Fit, rows: Rows) -> Any:
    for r in range(0, fit.n_references, 4):
        store(rows.spare, r, load(rows.variances, r) * load(rows.moves, r) * load(fit.weights, r))
    return dot(rows.spare, rows.moves, fit.n_references)


BINARY_LOSS = Loss(_try_step, curvature_from_variances)


@helper
def _keeps_singles(fit: Fit) -> Any:
    """The descent waits on memory, so the table's own columns stay float32. Compressed ones are float64."""
    return fit.compressed_stride == 0


@helper
def _read_design(fit: Fit, work: Work, design: Any, stride: Any) -> None:
    read_columns(fit, work, 0, fit.n_references, design, stride)
    fill(at(design, fit.size * stride), fit.n_references, 1.0)


@helper
def _find_gradient(fit: Fit, rows: Rows, design: Any, out: Any) -> None:
    if _keeps_singles(fit):
        dots(out, as_singles(design), rows.stride, fit.size + 1, rows.residuals, fit.n_references)
    else:
        dots(out, design, rows.stride, fit.size + 1, rows.residuals, fit.n_references)


@helper
def _renew(fit: Fit, work: Work, rows: Rows, design: Any, penalty: Any, gradient: Any) -> Any:
    for r in range(fit.n_references):
        rows.spare[r] = math.sqrt(rows.variances[r] * fit.weights[r])
    cross_products(fit, work, 0, fit.n_references, rows.spare, work.matrix)
    least = centre(fit, work)[1]
    factor(work.matrix, fit.size, fit.size, fit.stride, larger(penalty, least), work.steps, work.inverses)
    return design


@helper
def _precondition(fit: Fit, work: Work, design: Any, gradient: Any, out: Any) -> None:
    """Centring has taken the intercept out of the Hessian."""
    size = fit.size
    copy(out, gradient, size)
    add_scaled(out, work.means, size, -gradient[size])
    solve(out, work.steps, work.inverses, size, fit.stride)
    out[size] = gradient[size] / work.means[size + 1] - dot(out, work.means, size)


@helper
def _find_moves(fit: Fit, rows: Rows, design: Any, direction: Any) -> None:
    size, n = fit.size, fit.n_references
    depth = columns_at_once(size, n)
    fill(rows.moves, n, direction[size])
    for k in range(0, size, depth):
        factors, first, count = at(direction, k), k * rows.stride, min(depth, size - k)
        if _keeps_singles(fit):
            combine(rows.moves, n, factors, at(as_singles(design), first), rows.stride, count)
        else:
            combine(rows.moves, n, factors, at(design, first), rows.stride, count)


_descend = descent(
    BINARY_LOSS, _find_gradient, _renew, _precondition, _find_moves,
    tolerance=TOLERANCE, waits_longer=False,
)  # fmt: skip


@routine
def fit_logistic(fit: Fit, work: Work, total: Any, penalty: Any) -> None:
    """From the centred matrix."""
    size, rows = fit.size, start_at_shares(fit, work)
    design = rows.end  # [size + 1, rows]
    if _keeps_singles(fit):
        _read_design(fit, work, as_singles(design), rows.stride)
    else:
        _read_design(fit, work, design, rows.stride)
    _try_step(fit, rows, 0.0)
    variance = larger(rows.variances[0], TINY)
    factor(work.matrix, size, size, fit.stride, penalty / variance, work.steps, work.inverses)
    _descend(fit, work, rows, design, penalty, total, 1.0 / variance, 2 + size // 16)
