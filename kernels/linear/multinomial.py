"""L2 logistic regression for three or more classes. multinomial.cuh is the twin.

A class's loss curves mostly on the few rows that are near that class, so each class is preconditioned by a
Hessian of its own. It sums those rows, and a multiple of the cross products stands in for all the others.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import (
    TINY,
    add_products,
    add_scaled,
    copy,
    dot,
    exp,
    factor,
    fill,
    multiply_four,
    padded,
    solve,
)
from swarmfs.kernels.linear.descent import Loss, Rows, descent
from swarmfs.kernels.linear.logistic import TOLERANCE, start_at_shares
from swarmfs.kernels.linear.products import read_columns
from swarmfs.kernels.linear.quads import fma, larger, load, quad, store
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import CHUNK, MOST_HESSIAN_CELLS, Fit, Work, stride_in_kernel

_CLASSES_A_ROW = 32  # on average, a row is summed into the Hessians of about this many classes at most


class _Design(NamedTuple):
    """The centred columns and a column of ones, in both layouts, and the factored Hessians."""

    by_column: Any  # [size + 1, rows]
    by_row: Any  # [rows, stride]
    hessians: Any  # [n_hessians, 1 + stride, stride]: the inverses, then the steps
    stride: int
    n_hessians: Any  # class c uses number c % n_hessians
    least: float


@helper
def _of_own_classes(fit: Fit, values: Any, stride: Any, r: Any) -> Any:
    """For each of the four rows from r, the value of its own class."""
    known, own = at(fit.targets, r), at(values, r)
    return quad(
        own[int(known[0]) * stride], own[int(known[1]) * stride + 1], own[int(known[2]) * stride + 2],
        own[int(known[3]) * stride + 3],
    )  # fmt: skip


@routine
def _try_step(fit: Fit, rows: Rows, length: Any) -> float:
    """Odds are taken against each row's own class, which saves a pass for the highest."""
    stride, end = rows.stride, fit.n_outputs * rows.stride
    for r in range(0, fit.n_references, 4):
        own_move = _of_own_classes(fit, rows.moves, stride, r)
        own_margin = fma(length, own_move, _of_own_classes(fit, rows.margins, stride, r))
        total = squares = mean = quad(0.0, 0.0, 0.0, 0.0)
        for place in range(r, end, stride):
            move = load(rows.moves, place)
            odds = exp(fma(length, move, load(rows.margins, place)) - own_margin)
            store(rows.residuals, place, odds)
            total, squares, mean = total + odds, fma(odds, odds, squares), fma(odds, move, mean)
        share = 1.0 / total
        store(rows.spare, r, mean * share - own_move)
        store(rows.variances, r, larger(1.0 - squares * share * share, 0.0))
        weight = load(fit.weights, r) * share
        for place in range(r, end, stride):
            store(rows.residuals, place, load(rows.residuals, place) * weight)
    for r in range(fit.n_references):
        rows.residuals[int(fit.targets[r]) * stride + r] -= fit.weights[r]
    return dot(rows.spare, fit.weights, fit.n_references)


@routine
def _curvature(fit: Fit, rows: Rows) -> float:
    """The variance of each row's moves. For all but its own class, a residual is a weighted probability."""
    for r in range(0, fit.n_references, 4):
        own_move = _of_own_classes(fit, rows.moves, rows.stride, r)
        mean = square = quad(0.0, 0.0, 0.0, 0.0)
        for place in range(r, fit.n_outputs * rows.stride, rows.stride):
            move = load(rows.moves, place) - own_move
            term = load(rows.residuals, place) * move
            mean, square = mean + term, fma(term, move, square)
        share = 1.0 / (load(fit.weights, r) + TINY)
        store(rows.spare, r, larger(square - mean * share * mean, 0.0) * share)
    return dot(rows.spare, fit.weights, fit.n_references)


MULTINOMIAL_LOSS = Loss(_try_step, _curvature)


@routine
def balance_classes(fit: Fit, coefficients: Any) -> None:
    """Take away the mean over the classes, which changes no probability and only adds to the penalty."""
    end = fit.n_outputs * fit.stride
    for i in range(0, fit.size + 1, 4):
        total = quad(0.0, 0.0, 0.0, 0.0)
        for place in range(i, end, fit.stride):
            total = total + load(coefficients, place)
        for place in range(i, end, fit.stride):
            store(coefficients, place, fma(total, -1.0 / fit.n_outputs, load(coefficients, place)))


@helper
def _find_gradient(fit: Fit, rows: Rows, design: _Design, out: Any) -> None:
    fill(out, padded(fit.n_outputs) * fit.stride, 0.0)
    for r in range(0, fit.n_references, CHUNK):
        block, depth = at(design.by_row, r * design.stride), min(CHUNK, fit.n_references - r)
        for c in range(0, fit.n_outputs, 4):
            lines, residuals = at(out, c * fit.stride), at(rows.residuals, c * rows.stride + r)
            multiply_four(
                lines, fit.stride, fit.size + 1, residuals, rows.stride, block, design.stride, depth
            )


@helper
def _find_moves(fit: Fit, rows: Rows, design: _Design, direction: Any) -> None:
    for r in range(0, fit.n_references, CHUNK):
        block, n = at(design.by_column, r), min(CHUNK, fit.n_references - r)
        for c in range(0, fit.n_outputs, 4):
            lines, factors = at(rows.moves, c * rows.stride + r), at(direction, c * fit.stride)
            for line in range(4):
                fill(at(lines, line * rows.stride), n, 0.0)
            multiply_four(lines, rows.stride, n, factors, fit.stride, block, rows.stride, fit.size + 1)


@routine
def _factor_hessian(fit: Fit, work: Work, design: _Design, number: Any, penalty: Any, variance: Any) -> None:
    """Of the matrix in `spare`, the penalty, and the cross products times `variance`."""
    size, stride, matrix = fit.size, design.stride, work.spare
    for i in range(size):
        add_scaled(at(matrix, i * stride), at(work.matrix, i * fit.stride), size, variance)
        matrix[i * stride + i] += penalty
    inverses = at(design.hessians, number * (1 + stride) * stride)
    factor(matrix, size + 1, size + 1, stride, design.least, at(inverses, stride), inverses)


@helper
def _renew(fit: Fit, work: Work, rows: Rows, design: _Design, penalty: Any, gradient: Any) -> _Design:
    """The rows that are left out keep their total weight and their mean, which the gradient gives."""
    size, stride, n, n_classes = fit.size, design.stride, fit.n_references, fit.n_outputs
    n_hessians = max(min(MOST_HESSIAN_CELLS // ((1 + stride) * stride), n_classes), 1)
    least_miss = dot(rows.variances, fit.weights, n) / (n * _CLASSES_A_ROW) + TINY
    rest = at(gradient, n_classes * fit.stride)
    for number in range(n_hessians):
        # The mean over the classes, raised because probabilities that must keep their sum curve more.
        share = n_classes / ((n_classes - 1) * ((n_classes - 1 - number) // n_hessians + 1))
        fill(work.spare, padded(size + 1) * stride, 0.0)
        fill(rest, size, 0.0)
        rest_weight, depth = least_miss, 0
        for c in range(number, n_classes, n_hessians):
            add_scaled(rest, at(gradient, c * fit.stride), size, 1.0)
            for r in range(n):
                residual = rows.residuals[c * rows.stride + r]
                miss = abs(residual)  # the weight times either p or 1 - p
                if not miss > least_miss:
                    rest_weight += miss
                    continue
                root = math.sqrt(larger(miss * (1.0 - miss / fit.weights[r]), 0.0) * share)
                for k in range(0, size + 1, 4):
                    cells = load(design.by_row, r * stride + k)
                    store(work.chunk, depth * stride + k, cells * root)
                    store(rest, k, fma(-residual, cells, load(rest, k)))
                depth += 1
                if depth == CHUNK:
                    add_products(work.spare, size + 1, size + 1, stride, work.chunk, depth)
                    depth = 0
        rest[size], root = rest_weight, math.sqrt(share / rest_weight)
        for k in range(0, size + 1, 4):
            store(work.chunk, depth * stride + k, load(rest, k) * root)
        add_products(work.spare, size + 1, size + 1, stride, work.chunk, depth + 1)
        _factor_hessian(
            fit, work, design, number, penalty, rest_weight * share / work.means[size + n_classes]
        )
    return _Design(design.by_column, design.by_row, design.hessians, stride, n_hessians, design.least)


@helper
def _precondition(fit: Fit, work: Work, design: _Design, gradient: Any, out: Any) -> None:
    copy(out, gradient, fit.n_outputs * fit.stride)
    for c in range(fit.n_outputs):
        inverses = at(design.hessians, c % design.n_hessians * (1 + design.stride) * design.stride)
        solve(at(out, c * fit.stride), at(inverses, design.stride), inverses, fit.size + 1, design.stride)
    balance_classes(fit, out)


_descend = descent(
    MULTINOMIAL_LOSS, _find_gradient, _renew, _precondition, _find_moves,
    tolerance=TOLERANCE, waits_longer=True,
)  # fmt: skip


@routine
def fit_multinomial(fit: Fit, work: Work, total: Any, least: Any, penalty: Any) -> None:
    """From the centred matrix."""
    size, n, rows = fit.size, fit.n_references, start_at_shares(fit, work)
    stride, by_row = stride_in_kernel(size, 0), at(rows.end, (size + 1) * rows.stride)
    design = _Design(rows.end, by_row, at(by_row, n * stride), stride, np.int64(1), least)
    read_columns(fit, work, 0, n, design.by_column, rows.stride)
    for k in range(size + 1):
        line = at(design.by_column, k * rows.stride)
        for r in range(n):
            by_row[r * stride + k] = line[r] = line[r] - work.means[k] if k < size else 1.0
        work.matrix[k * fit.stride + size] = 0.0  # the centred columns' products with the ones
    _try_step(fit, rows, 0.0)
    variance = rows.variances[0] / (fit.n_outputs - 1)
    fill(work.spare, padded(size + 1) * stride, 0.0)
    work.spare[size * stride + size] = variance * total
    _factor_hessian(fit, work, design, 0, penalty, variance)
    _descend(fit, work, rows, design, penalty, total, 1.0, 2 + size // (16 + fit.n_outputs))
    for c in range(fit.n_outputs):
        own = at(work.coefficients, c * fit.stride)
        own[size] -= dot(own, work.means, size)
