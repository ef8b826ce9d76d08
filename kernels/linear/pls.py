"""Partial least squares from the cross products, by Dayal and MacGregor's method. pls.cuh is the twin."""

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
    fill,
    mirror,
    scale,
)
from swarmfs.kernels.linear.ridge import choose_penalty, set_intercepts, target_squares
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import MOST_AUTO_COMPONENTS, Fit, Work

# As in scikit-learn's power method, so that the components agree with its own.
_MOST_ROUNDS, _TOLERANCE = 500, 1e-6
_NOISE = 16.0  # times the least penalty: a component with less variance is made of rounding errors


@helper
def _leading_direction(fit: Fit, work: Work, covariances: Any, out: Any, previous: Any) -> bool:
    """The unit vector whose scores covary most with the targets. False if no covariance is left."""
    size, stride, squares = fit.size, fit.stride, 0.0
    for output in range(fit.n_outputs):
        copy(out, at(covariances, output * stride), size)
        squares = dot(out, out, size)
        if squares > TINY:
            break
    if not squares > TINY:
        return False
    scale(out, size, 1.0 / math.sqrt(squares))
    for _ in range(_MOST_ROUNDS - 1 if fit.n_outputs > 1 else 0):
        copy(previous, out, size)
        fill(out, size, 0.0)
        for output in range(fit.n_outputs):
            own = at(covariances, output * stride)
            add_scaled(out, own, size, dot(own, previous, size))
        scale(out, size, 1.0 / math.sqrt(dot(out, out, size)))
        if 2.0 - 2.0 * dot(out, previous, size) < _TOLERANCE:
            break
    return True


@helper
def most_components(fit: Fit, setting: Any) -> Any:
    return min(fit.size, fit.n_references, MOST_AUTO_COMPONENTS if setting < 0 else int(setting))


def component_finder(multiply: Any) -> Any:
    """`multiply(fit, work, vector, out)` applies the centred cross products of the columns."""

    def find_components(
        fit: Fit, work: Work, least: Any, all_squares: Any, most: Any, enough: Any
    ) -> tuple[float, float]:
        """Adds components until the residual sum of squares is `enough`. Returns their count, and the R².

        `vectors` must hold each target's covariances with the columns.
        """
        size, stride, n_outputs, squares = fit.size, fit.stride, fit.n_outputs, all_squares
        rotations, loadings = work.extra, at(work.extra, most * stride)  # the loadings are negated
        covariances, overlaps = work.vectors, at(work.vectors, n_outputs * stride)
        fill(work.coefficients, n_outputs * stride, 0.0)
        n_components = 0
        while n_components < most and (n_components == 0 or squares > enough):
            rotation, loading = at(rotations, n_components * stride), at(loadings, n_components * stride)
            if not _leading_direction(fit, work, covariances, rotation, overlaps):
                break
            dots(overlaps, loadings, stride, n_components, rotation, size)
            combine(rotation, size, overlaps, rotations, stride, n_components)
            multiply(fit, work, rotation, loading)
            variance = dot(rotation, loading, size)
            if not variance > _NOISE * least * dot(rotation, rotation, size):
                break
            share = 1.0 / variance
            for output in range(n_outputs):
                own = at(covariances, output * stride)
                covariance = dot(own, rotation, size)
                slope = covariance * share
                squares -= slope * covariance
                add_scaled(own, loading, size, -slope)
                add_scaled(at(work.coefficients, output * stride), rotation, size, slope)
            scale(loading, size, -share)
            n_components += 1
        set_intercepts(fit, work)
        return float(n_components), 1.0 - squares / all_squares

    return routine(find_components)


@helper
def _multiply(fit: Fit, work: Work, vector: Any, out: Any) -> None:
    fill(out, fit.size, 0.0)
    combine(out, fit.size, vector, work.matrix, fit.stride, fit.size)


_find_components = component_finder(_multiply)


@routine
def fit_pls(fit: Fit, work: Work, least: Any, setting: Any) -> tuple[float, float]:
    """From the centred matrix. Returns the count of components, and the R² of the training rows.

    With a negative `setting`, components are added until the residuals are no larger than the noise. The
    estimate of that is ridge's, at its automatic penalty.
    """
    size, stride, squares = fit.size, fit.stride, target_squares(fit, work)
    enough = choose_penalty(fit, work, least)[1] if setting < 0 else -math.inf
    mirror(work.matrix, size, stride)
    for output in range(fit.n_outputs):
        for i in range(size):
            work.vectors[output * stride + i] = work.matrix[i * stride + size + output]
    return _find_components(fit, work, least, squares, most_components(fit, setting), enough)
