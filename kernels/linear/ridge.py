"""Ridge regression, its automatic penalty, and its exact leave-out predictions. ridge.cuh is the twin."""

import math
from typing import Any

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import (
    TINY,
    add_scaled,
    combine,
    combine_four,
    copy,
    dot,
    eliminate,
    factor,
    fill,
    log,
    mirror,
    padded,
    substitute_back,
)
from swarmfs.kernels.linear.products import read_columns, target
from swarmfs.kernels.linear.quads import fma, larger, load, quad, store
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import CHUNK, N_PENALTIES, Fit, Work

_LEAST_SLACK = 1e-14  # of 1 - leverage, which is 0 for a row that nothing else says anything about
# Added to the deviance at each step down the penalties, which settles a flat likelihood. Of 0, 0.5, 1 and 2,
# this gave the best held-out scores on 18 public tables of classes and values.
_PULL = 0.5
FIRST_PENALTY, PENALTY_STEP = 10.0, 1 / 3  # the candidates fall by thirds from ten times the matrix's trace
LEAST_LEFT = 1e-15  # of the targets' sum of squares; less is lost in rounding


@helper
def set_intercepts(fit: Fit, work: Work) -> None:
    for output in range(fit.n_outputs):
        own = at(work.coefficients, output * fit.stride)
        own[fit.size] = work.means[fit.size + output] - dot(own, work.means, fit.size)


@routine
def solve_ridge(fit: Fit, work: Work, matrix: Any, penalty: Any) -> None:
    """From the centred `matrix`, which is used up."""
    size, stride = fit.size, fit.stride
    factor(matrix, size, size + fit.n_outputs, stride, penalty, work.steps, work.inverses)
    for output in range(fit.n_outputs):
        own = at(work.coefficients, output * stride)
        for i in range(size):
            own[i] = -work.steps[i * stride + size + output]
        substitute_back(own, work.steps, size, stride)
    set_intercepts(fit, work)


@helper
def target_squares(fit: Fit, work: Work) -> Any:
    total = 0.0
    for i in range(fit.size, fit.size + fit.n_outputs):
        total += work.matrix[i * fit.stride + i]
    return larger(total, TINY)


@routine
def _tridiagonalise(fit: Fit, work: Work) -> None:
    """Householder reflections of the centred matrix, into `spare`. The targets' columns turn with it."""
    size, stride, matrix, width = fit.size, fit.stride, work.spare, fit.size + fit.n_outputs
    normal, change = work.vectors, at(work.vectors, stride)
    copy(matrix, work.matrix, padded(size) * stride)
    mirror(matrix, size, stride)
    fill(normal, width, 0.0)
    for k in range(1, size - 1):
        row, start = at(matrix, (k - 1) * stride), k & -4
        squares = dot(at(row, k), at(row, k), size - k)
        if squares < TINY:
            continue
        length = math.sqrt(squares) if row[k] > 0 else -math.sqrt(squares)
        for i in range(start, size):
            normal[i] = row[i] if i >= k else 0.0
        normal[k] += length
        row[k] = -length
        weight = 1.0 / (length * normal[k])
        fill(at(change, start), width - start, 0.0)
        combine(
            at(change, start), width - start, at(normal, k), at(matrix, k * stride + start), stride, size - k
        )
        overlap = -0.5 * weight * dot(at(change, k), at(normal, k), size - k)
        for j in range(start, width, 4):
            store(change, j, fma(overlap, load(normal, j), load(change, j)) * -weight)
        for i in range(start, k):
            change[i] = 0.0
        for i in range(start, size, 4):  # adds normal × change, then change × normal
            rows = at(matrix, i * stride + start)
            combine_four(rows, stride, width - start, at(normal, i), stride, at(change, start), -stride, 2)


@helper
def likeliest(fit: Fit, left: Any, logs: Any) -> Any:
    """Of the candidates, given the sum of squares that each leaves, and its log determinant."""
    best, lowest = 0, math.inf
    for g in range(N_PENALTIES):
        deviance = fma(fit.n_weighted - 1, log(left[g]), logs[g]) + _PULL * g
        if deviance < lowest:
            best, lowest = g, deviance
    return best


@routine
def choose_penalty(fit: Fit, work: Work, least: Any) -> tuple[float, float]:
    """The penalty with the highest marginal likelihood, and the penalised sum of squares that it leaves.

    In tridiagonal form each candidate costs one pass.
    """
    _tridiagonalise(fit, work)
    size, stride, matrix = fit.size, fit.stride, work.spare
    penalties, inverses, left = work.grid, at(work.grid, N_PENALTIES), at(work.grid, 2 * N_PENALTIES)
    ratios, sides, logs = at(work.grid, 3 * N_PENALTIES), at(work.grid, 4 * N_PENALTIES), work.chunk
    squares, penalty = target_squares(fit, work), 0.0
    for i in range(size):
        penalty += work.matrix[i * stride + i]
    penalty *= FIRST_PENALTY
    for g in range(N_PENALTIES):
        penalties[g], inverses[g], left[g], ratios[g], logs[g] = (
            larger(penalty, least),
            0.0,
            squares,
            1.0,
            0.0,
        )
        penalty *= PENALTY_STEP
    fill(sides, fit.n_outputs * N_PENALTIES, 0.0)
    for i in range(size):
        row, link = at(matrix, i * stride), matrix[(i - 1) * stride + i] if i else 0.0
        for g in range(0, N_PENALTIES, 4):
            tried, step = load(penalties, g), load(inverses, g) * -link
            inverse = 1.0 / larger(fma(step, link, tried + row[i]), tried)
            store(inverses, g, inverse)
            store(ratios, g, load(ratios, g) * (tried * inverse))
            for output in range(fit.n_outputs):
                side = fma(step, load(sides, output * N_PENALTIES + g), row[size + output])
                store(sides, output * N_PENALTIES + g, side)
                store(left, g, load(left, g) - side * inverse * side)
        if i % 24 == 23 or i == size - 1:  # before the product can underflow
            for g in range(N_PENALTIES):
                logs[g], ratios[g] = logs[g] - log(ratios[g]), 1.0
    for g in range(0, N_PENALTIES, 4):
        store(left, g, larger(load(left, g), squares * LEAST_LEFT))
    best = likeliest(fit, left, logs)
    return penalties[best], left[best]


@routine
def predict(fit: Fit, work: Work, first: Any, n: Any, out: Any, stride: Any) -> None:
    """out[output, row] for n rows from `first`, which are left in the chunk if n is at most CHUNK."""
    for start in range(0, n, CHUNK):
        count = min(CHUNK, n - start)
        read_columns(fit, work, first + start, count, work.chunk, CHUNK)
        for output in range(fit.n_outputs):
            own, line = at(work.coefficients, output * fit.stride), at(out, output * stride + start)
            fill(line, count, own[fit.size])
            combine(line, count, own, work.chunk, CHUNK, fit.size)


@routine
def _whiten(fit: Fit, work: Work, n: Any) -> None:
    """Centre the chunk's rows and apply the inverse of L. A row's leverage is then a weighted square."""
    for k in range(fit.size):
        line, mean = at(work.chunk, k * CHUNK), work.means[k]
        for r in range(0, n, 4):
            store(line, r, load(line, r) - mean)
    eliminate(work.chunk, n, CHUNK, work.steps, fit.size, fit.stride)


@routine
def predict_without_own_row(fit: Fit, work: Work, total: Any) -> None:
    """Leave-one-out: a row's residual grows by 1 / (1 - leverage)."""
    stride = padded(fit.n_queries)
    slacks = at(work.outputs, fit.n_outputs * stride)
    for start in range(0, fit.n_queries, CHUNK):
        n = min(CHUNK, fit.n_queries - start)
        predict(fit, work, start, n, at(work.outputs, start), stride)
        _whiten(fit, work, n)
        fill(at(slacks, start), n, 1.0 / total)
        for k in range(fit.size):
            line, inverse = at(work.chunk, k * CHUNK), work.inverses[k]
            for r in range(0, n, 4):
                lanes = load(line, r)
                store(slacks, start + r, fma(lanes * inverse, lanes, load(slacks, start + r)))
    for r in range(0, fit.n_queries, 4):
        slack = larger(1.0 - load(fit.weights, r) * load(slacks, r), _LEAST_SLACK)
        for output in range(fit.n_outputs):
            known = quad(
                target(fit, r, output), target(fit, r + 1, output),
                target(fit, r + 2, output), target(fit, r + 3, output),
            )  # fmt: skip
            place = output * stride + r
            store(work.outputs, place, known - (known - load(work.outputs, place)) / slack)


@routine
def predict_without_group(fit: Fit, work: Work, total: Any, groups: Any) -> None:
    """Leave-one-group-out: take the group's rows out of the fit one at a time, by Sherman and Morrison.

    Rows are in the coordinates where the penalised cross products, with the intercept, are the identity.
    """
    size, stride, n_rows = fit.size, fit.stride, fit.n_references + fit.n_queries
    fitted, row_stride, query_stride = work.extra, padded(n_rows), padded(fit.n_queries)
    rows = at(fitted, fit.n_outputs * row_stride)
    removed, changes = at(rows, n_rows * stride), work.vectors
    for start in range(0, n_rows, CHUNK):
        n = min(CHUNK, n_rows - start)
        predict(fit, work, start, n, at(fitted, start), row_stride)
        _whiten(fit, work, n)
        for k in range(size + 1):
            root = math.sqrt(work.inverses[k] if k < size else 1.0 / total)
            for r in range(n):
                rows[(start + r) * stride + k] = work.chunk[k * CHUNK + r] * root if k < size else root
    for i in range(fit.n_queries):
        query, first, end = groups[3 * i], groups[3 * i + 1], groups[3 * i + 2]
        if i == 0 or first != groups[3 * i - 2] or end != groups[3 * i - 1]:
            fill(changes, fit.n_outputs * stride, 0.0)
            gains = at(removed, (end - first) * stride)
            for r in range(first, end):
                row, own = at(rows, r * stride), at(removed, (r - first) * stride)
                copy(own, row, size + 1)
                for j in range(r - first):
                    earlier = at(removed, j * stride)
                    add_scaled(own, earlier, size + 1, gains[j] * dot(earlier, row, size + 1))
                gain = fit.weights[r] / larger(1.0 - fit.weights[r] * dot(own, row, size + 1), _LEAST_SLACK)
                gains[r - first] = gain
                for output in range(fit.n_outputs):
                    change = at(changes, output * stride)
                    miss = (
                        fitted[output * row_stride + r] + dot(change, row, size + 1) - target(fit, r, output)
                    )
                    add_scaled(change, own, size + 1, gain * miss)
        r = fit.n_references + query
        for output in range(fit.n_outputs):
            moved = dot(at(changes, output * stride), at(rows, r * stride), size + 1)
            work.outputs[output * query_stride + query] = fitted[output * row_stride + r] + moved
