"""Conjugate gradients with a line search, for a penalised linear model. descent.cuh is the twin.

The loss, the storage of the columns and the preconditioner are given as functions, so that every kernel
compiles only its own.
"""

import math
from typing import Any, NamedTuple

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import TINY, add_scaled, dot, fill, padded
from swarmfs.kernels.linear.quads import fma, larger, load, store
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import Fit, Work

MOST_STEPS = 1000
_MOST_TRIALS = 40
_FLAT = 0.1  # a line search ends when this share of the slope is left
_SLOW = 0.05  # a step is slow if it leaves this share of the loss that could be gained


class Rows(NamedTuple):
    """Arrays over the references, [rows] or [outputs, rows]. `row_cells` gives their length in all."""

    stride: int
    variances: Any  # each row's second derivatives of the loss, summed over the outputs
    spare: Any
    margins: Any
    residuals: Any  # weighted
    moves: Any  # of the margins, along the search direction
    end: Any  # three lines past the moves, since matrix products fill four lines at a time


@helper
def start_rows(fit: Fit, work: Work) -> Rows:
    """For a model that has only its intercepts so far."""
    n, stride, memory = fit.n_references, padded(fit.n_references), work.extra
    block, lines = fit.n_outputs * stride, at(memory, 2 * stride)
    rows = Rows(
        stride, memory, at(memory, stride), lines, at(lines, block),
        at(lines, 2 * block), at(lines, 3 * block + 3 * stride),
    )  # fmt: skip
    fill(rows.moves, block, 0.0)
    for output in range(fit.n_outputs):
        fill(at(rows.margins, output * stride), n, work.coefficients[output * fit.stride + fit.size])
    return rows


@routine
def _inner(fit: Fit, a: Any, b: Any, n: Any) -> float:
    """Of two sets of coefficients, over the first n of each output."""
    total = 0.0
    for output in range(fit.n_outputs):
        total += dot(at(a, output * fit.stride), at(b, output * fit.stride), n)
    return total


class Loss(NamedTuple):
    try_step: Any  # sets the rows' terms for a step of some length, and returns the slope of their loss there
    curvature: Any  # along the search direction, at the step that was last tried


def descent(
    loss: Loss, find_gradient: Any, renew: Any, precondition: Any, find_moves: Any, *, tolerance: float,
    waits_longer: bool,
) -> Any:  # fmt: skip
    """The function that minimises a loss, from rows on which a step of length 0 has been tried.

    `renew` returns the design with a preconditioner made from the rows' terms. That is done after `patience`
    slow steps, and with `waits_longer`, after twice as many each time. The descent ends when the margins
    have a mean square of about `tolerance` left to move.
    """
    try_step, curvature = loss

    @helper
    def search_line(fit: Fit, rows: Rows, fall: Any, pull: Any, stiffness: Any, last_length: Any) -> Any:
        """Newton's method on the slope, in a bracket. The penalty's slope is pull + length * stiffness."""
        short, long, length, slope = 0.0, math.inf, 0.0, -fall
        for trial in range(_MOST_TRIALS):
            guess = length - slope / (curvature(fit, rows) + stiffness + TINY)
            most = 8.0 * (length if trial else last_length)
            length = min(guess, most) if short < guess < long else 0.5 * (short + min(long, most))
            slope = try_step(fit, rows, length) + fma(length, stiffness, pull)
            if abs(slope) <= _FLAT * fall:
                break
            if slope < 0:
                short = length
            else:
                long = length
        return length

    @helper
    def descend(
        fit: Fit, work: Work, rows: Rows, design: Any, penalty: Any, total: Any, length: Any, patience: Any
    ) -> None:
        size, stride, n_all = fit.size, fit.stride, fit.n_outputs * fit.stride
        solved, direction, gradient = work.vectors, at(work.vectors, n_all), at(work.vectors, 2 * n_all)
        fill(work.vectors, 3 * n_all, 0.0)
        last_gain, n_slow = 0.0, 0
        for _ in range(MOST_STEPS):
            find_gradient(fit, rows, design, gradient)
            if n_slow >= patience:
                design = renew(fit, work, rows, design, penalty, gradient)
                length, last_gain, n_slow = 1.0, 0.0, 0
                patience *= 1 + waits_longer
            for line in range(0, n_all, stride):
                of_intercept = gradient[line + size]
                add_scaled(at(gradient, line), at(work.coefficients, line), size, penalty)
                gradient[line + size] = of_intercept
            overlap = _inner(fit, gradient, solved, size + 1)
            precondition(fit, work, design, gradient, solved)
            gain = _inner(fit, gradient, solved, size + 1)
            variance = dot(rows.variances, fit.weights, fit.n_references) + 1e-9 * total
            if not gain * length > tolerance * variance:
                break
            carry = larger((gain - overlap) / last_gain, 0.0) if last_gain > 0 else 0.0  # Polak and Ribière
            fall = gain - carry * _inner(fit, gradient, direction, size + 1)
            if not fall > 0:
                carry, fall = 0.0, gain
            n_slow += gain > _SLOW * last_gain
            last_gain = gain
            for i in range(0, n_all, 4):
                store(direction, i, load(direction, i) * carry - load(solved, i))
            find_moves(fit, rows, design, direction)
            pull = penalty * _inner(fit, work.coefficients, direction, size)
            stiffness = penalty * _inner(fit, direction, direction, size)
            length = search_line(fit, rows, fall, pull, stiffness, length)
            add_scaled(work.coefficients, direction, n_all, length)
            add_scaled(rows.margins, rows.moves, fit.n_outputs * rows.stride, length)

    return descend
