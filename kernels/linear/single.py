"""One model's coefficients, from the same numba kernels that score the masks."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.jobs import Job, Jobs
from swarmfs.kernels.linear.cpu import CpuFitter
from swarmfs.kernels.linear.model import shape_of
from swarmfs.kernels.linear.plan import Answer, LinearSettings, Method, Plan, count_outputs, make_plan
from swarmfs.kernels.linear.sparse import SparseFitter
from swarmfs.kernels.linear.workspace import Work, matrix_stride
from swarmfs.kernels.packing import pack


class Solution(NamedTuple):
    coefficients: np.ndarray  # [outputs, columns]; values and two classes have one output
    intercepts: np.ndarray
    settings: LinearSettings  # with what was automatic filled in


def fit_single(
    values: np.ndarray,
    targets: np.ndarray,
    n_classes: int,
    settings: LinearSettings,
    weights: np.ndarray | None,
) -> Solution:
    """On all of `values`, float32 [columns, rows]."""
    (n_columns, n_rows), values = values.shape, np.ascontiguousarray(values, np.float32)
    plan = _plan_one_fit(targets, n_classes, settings, weights)
    shape, bits = shape_of(plan, n_classes), pack(np.ones((1, n_columns), bool))
    unused = np.zeros((1, 1, 1)), np.zeros((1, 1, 0), np.int32)
    run, starts = CpuFitter(Cpu(), values, settings).prepare(
        bits, plan, shape, np.empty((0, 2, 0, 0)), Answer.VALUES, *unused
    )
    scratch, chosen = run(0, 1)
    work, size = Work(*np.split(scratch, starts[1:])[:-1]), min(n_columns, n_rows)
    stride = matrix_stride(size, shape.n_outputs)
    found = work.coefficients[: shape.n_outputs * stride].reshape(-1, stride)
    coefficients, intercepts = found[:, :size].copy(), found[:, size]
    if n_columns > n_rows:  # back from the compressed columns, by way of a factor for each row
        row_stride = (n_rows + 4) & -4
        factor = work.compressed[: n_rows * row_stride].reshape(n_rows, row_stride)[:, :n_rows]
        by_row = [solve_triangular(factor, own, check_finite=False) for own in coefficients]
        coefficients = np.array([np.einsum("cr,r->c", values, own) for own in by_row])
    return _solution(coefficients, intercepts + plan.shifts[0], chosen, targets, settings)


def fit_single_sparse(
    values: Any, targets: np.ndarray, n_classes: int, settings: LinearSettings, weights: np.ndarray | None
) -> Solution:
    """The same from the stored cells of a sparse matrix."""
    plan = _plan_one_fit(targets, n_classes, settings, weights)
    fitter = SparseFitter(values, plan, settings, count_outputs(n_classes))
    chosen = fitter(0, Answer.VALUES, np.zeros(1))
    found = fitter.coefficients
    return _solution(found[:, :-1].copy(), found[:, -1] + plan.shifts[0], chosen, targets, settings)


def _plan_one_fit(
    targets: np.ndarray, n_classes: int, settings: LinearSettings, weights: np.ndarray | None
) -> Plan:
    jobs = Jobs.stack([[Job(np.zeros(1, np.int32), np.arange(len(targets)))]])
    return make_plan(jobs, targets, n_classes, settings, weights)


def _solution(
    coefficients: np.ndarray,
    intercepts: np.ndarray,
    chosen: float,
    targets: np.ndarray,
    settings: LinearSettings,
) -> Solution:
    if settings.is_multinomial(len(intercepts)):  # only their differences count
        intercepts -= intercepts[np.unique(targets)].mean()
    if settings.method == Method.PLS:
        return Solution(coefficients, intercepts, replace(settings, n_components=max(int(chosen), 1)))
    return Solution(coefficients, intercepts, replace(settings, alpha=chosen, alpha_per_row=False))
