"""Ridge's automatic penalty from a sparse subset's stored cells, by the Lanczos method.

The likelihood of a penalty has two terms. The first is the sum of squares that ridge leaves, and one run of
the method gives it for all penalties. The second is a log determinant, whose slope against the log penalty is
the fit's degrees of freedom. Those are estimated, as the sum of squares that ridge explains in random signs.
"""

import math
from typing import Any

from swarmfs.kernels.counter import below, subkey
from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import TINY, fill, log, padded, scale
from swarmfs.kernels.linear.cells import Totals, covary_with_target, find_covariances
from swarmfs.kernels.linear.descent import MOST_STEPS
from swarmfs.kernels.linear.quads import fma, larger, load, quad, root, store
from swarmfs.kernels.linear.ridge import FIRST_PENALTY, LEAST_LEFT, PENALTY_STEP, likeliest
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import N_PENALTIES, Fit, Work

# The target is one random draw itself, so this many probes add about a tenth to the variance of the choice.
LEAST_PROBES = 10
_N_POINTS = 2 * N_PENALTIES - 1  # the candidates, and the points between them that Simpson's rule needs
_SETTLED = 0.01  # a candidate is settled when a step changes its deviance by less
# A signal in the difference of two similar columns shows only after the larger directions have been fitted.
_LEAST_TARGET_STEPS = 64


def lanczos_cells(size: int, n_outputs: int) -> int:
    return (n_outputs + LEAST_PROBES + 3) * _run_cells(size)


def _run_cells(size: Any) -> Any:
    """A run has a norm, two vectors and, for each point, the three numbers of its elimination."""
    return 1 + 2 * size + 3 * _N_POINTS


_cells_of_a_run = helper(_run_cells)


@routine
def _take_step(fit: Fit, work: Work, runs: Any, penalties: Any) -> None:
    """One step of four runs, which have a lane each. A run's first vector is its norm times a unit vector."""
    cells, end, zero = fit.table, 4 * fit.size, quad(0.0, 0.0, 0.0, 0.0)
    latest, earlier, points = at(runs, 4), at(runs, 4 + end), at(runs, 4 + 2 * end)
    norm = load(runs, 0)
    share, mean = 1.0 / (norm + TINY), zero
    for k in range(0, end, 4):  # the unit vector becomes the earlier one, and the next is built in its place
        unit = load(latest, k) * share
        store(latest, k, zero - load(earlier, k) * norm)
        store(earlier, k, unit)
        mean = fma(unit, work.means[k >> 2], mean)
    for r in range(fit.n_references):
        row, total = fit.rows[r], zero - mean
        for i in range(cells.starts[row], cells.starts[row + 1]):
            total = fma(cells.values[i], load(earlier, 4 * cells.columns[i]), total)
        total = total * fit.weights[r]
        for i in range(cells.starts[row], cells.starts[row + 1]):
            place = 4 * cells.columns[i]
            store(latest, place, fma(cells.values[i], total, load(latest, place)))
    diagonal = squares = zero
    for k in range(0, end, 4):
        diagonal = fma(load(latest, k), load(earlier, k), diagonal)
    for k in range(0, end, 4):
        rest = load(latest, k) - diagonal * load(earlier, k)
        store(latest, k, rest)
        squares = fma(rest, rest, squares)
    store(runs, 0, root(squares))
    for p in range(_N_POINTS):  # one more row of the tridiagonal matrix's elimination
        own, tried = at(points, 12 * p), penalties[p]
        inverse = 1.0 / larger(diagonal + tried - load(own, 4), tried)
        gained = load(own, 8) * inverse
        store(own, 0, load(own, 0) + gained)  # the sum of squares that is explained
        store(own, 4, squares * inverse)  # what the next pivot loses
        store(own, 8, gained * squares * inverse)  # the square of the next right-hand side


@helper
def _start_run(fit: Fit, work: Work, weight: Any, number: Any, run: Any) -> None:
    """From the columns' covariances with a target or, past the targets, with random signs."""
    size, start, squares = fit.size, work.vectors, 0.0
    if number < fit.n_outputs:
        covary_with_target(fit, work, number, start)
    else:
        for r in range(fit.n_references):
            work.chunk[r] = fit.roots[r] if below(subkey(subkey(0, number), r), 2) else -fit.roots[r]
        total = find_covariances(fit, work, work.chunk, start)
        # Centred signs are scaled to the sum of squares that is expected, so a full fit's count is exact.
        centred = larger(fit.n_weighted - total * total / weight, 1.0)
        scale(start, size, math.sqrt(max(fit.n_weighted - 1, 0) / centred))
    for k in range(size):
        run[4 + 4 * k] = start[k]
        squares = fma(start[k], start[k], squares)
    run[0] = math.sqrt(squares)
    for p in range(_N_POINTS):
        run[4 + 8 * size + 12 * p + 8] = squares


@routine
def estimate_penalty(fit: Fit, work: Work, totals: Totals) -> tuple[float, float]:
    """As `choose_penalty`. It ends when the likeliest candidate and the next smaller one have settled."""
    n_runs, length = padded(fit.n_outputs + LEAST_PROBES), _cells_of_a_run(fit.size)
    penalties, freedoms, left = work.grid, at(work.grid, _N_POINTS), at(work.grid, 2 * _N_POINTS)
    logs, changes = at(left, N_PENALTIES), at(left, 2 * N_PENALTIES)
    fill(work.grid, 7 * N_PENALTIES, 0.0)
    fill(work.extra, n_runs * length, 0.0)
    for number in range(n_runs):
        _start_run(fit, work, totals.weight, number, at(work.extra, (number & -4) * length + (number & 3)))
    penalty, best = FIRST_PENALTY * totals.column_squares, 0
    for p in range(_N_POINTS):
        penalties[p], penalty = larger(penalty, totals.least), penalty * math.sqrt(PENALTY_STEP)
    is_settled = False
    for step in range(MOST_STEPS):
        for number in range(0, fit.n_outputs if is_settled else n_runs, 4):
            _take_step(fit, work, at(work.extra, number * length), penalties)
        for p in range(_N_POINTS):
            squares, freedom, g = totals.target_squares, 0.0, p >> 1
            for number in range(n_runs):
                explained = work.extra[(number & -4) * length + (number & 3) + 4 + 8 * fit.size + 12 * p]
                if number < fit.n_outputs:
                    squares -= explained
                else:
                    freedom += explained / (n_runs - fit.n_outputs)
            if not p & 1:
                squares = larger(squares, totals.target_squares * LEAST_LEFT)
                changes[g] = fit.n_weighted * abs(left[g] / squares - 1.0) + freedom - freedoms[p]
                left[g] = squares
                if g:
                    usual = (freedoms[p - 2] + 4.0 * freedoms[p - 1] + freedom) / 6.0
                    logs[g] = logs[g - 1] + usual * log(penalties[p - 2] / penalties[p])
            freedoms[p] = freedom
        last_best, best = best, likeliest(fit, left, logs)
        is_settled = best == last_best and not changes[min(best + 1, N_PENALTIES - 1)] > _SETTLED
        if is_settled and step >= _LEAST_TARGET_STEPS:
            break
    return penalties[2 * best], left[best]
