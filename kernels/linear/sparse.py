"""Fitting a large subset of a sparse table from its stored cells, on the host whatever the device."""

from functools import cache
from typing import Any

import numpy as np

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.intrinsics import pointer, pointers
from swarmfs.kernels.jit import kernel
from swarmfs.kernels.linear.algebra import padded
from swarmfs.kernels.linear.answers import (
    errors_from_rows,
    indicator_probabilities,
    logistic_probabilities,
    multinomial_probabilities,
    write_answers,
)
from swarmfs.kernels.linear.cells import Cells, find_totals, sum_rows
from swarmfs.kernels.linear.logistic import penalty_from_ridge
from swarmfs.kernels.linear.plan import AUTO, Answer, LinearSettings, Method, Plan
from swarmfs.kernels.linear.pls import most_components
from swarmfs.kernels.linear.quads import larger
from swarmfs.kernels.linear.sparse_penalty import LEAST_PROBES, estimate_penalty, lanczos_cells
from swarmfs.kernels.linear.sparse_solvers import (
    fit_sparse_logistic,
    fit_sparse_multinomial,
    fit_sparse_pls,
    fit_sparse_ridge,
)
from swarmfs.kernels.linear.workspace import (
    N_PENALTIES,
    Fit,
    Work,
    buffers,
    component_cells,
    matrix_stride,
    row_cells,
    starts_of,
)
from swarmfs.kernels.memory import aligned, require_host_bytes

# A solver's passes over one stored cell take about as long as this many multiply-adds of a dense fit.
_PRODUCTS_A_CELL, _PRODUCT_NS = 4096, 0.03


def _sparse_work(settings: LinearSettings, n_rows: Any, size: Any, n_cells: Any, n_outputs: int) -> Any:
    """In multiply-adds. Logistic regression's outputs are not counted: they multiply a dense fit's too."""
    n_vectors = 1.0 if settings.method == Method.LOGISTIC else n_outputs
    if settings.setting == AUTO:
        n_vectors += (n_outputs + LEAST_PROBES) / 4
    return float(_PRODUCTS_A_CELL * n_vectors) * (n_cells + n_rows + size)


def sparse_ns(*subset: Any) -> float:
    return _PRODUCT_NS * _sparse_work(*subset)


def prefers_cells(settings: LinearSettings, n_rows: Any, size: Any, n_cells: Any, n_outputs: int) -> Any:
    """Whether a subset is fitted from its stored cells. A change here changes the last digits of scores."""
    dense_work = np.minimum(n_rows, size).astype(np.float64) * n_rows * size
    return dense_work > _sparse_work(settings, n_rows, size, n_cells, n_outputs)


@cache
def _fit_cells(method: int, is_multinomial: bool) -> Any:
    is_ridge, is_logistic, is_pls = (int(method == known) for known in Method)

    def fit_cells(
        scratch: Any, starts: Any, cells: Cells, size: int, stride: int, plan: Plan, job: int, n_outputs: int,
        hinge: bool, answer: int, numbers: Any, classes: Any,
    ) -> float:  # fmt: skip
        """Returns the penalty or the count of components."""
        work, n_references = buffers(pointer(scratch), pointer(starts)), plan.n_references[job]
        fit = Fit(
            pointers(cells), 0, pointer(plan.rows[job]), pointer(plan.targets[job]),
            pointer(plan.weights[job]), pointer(plan.roots[job]), n_references, plan.n_queries[job],
            plan.n_weighted[job], n_references, size, n_outputs, stride, 0,
        )  # fmt: skip
        totals, setting = find_totals(fit, work), plan.settings[job]
        penalty, left, explained = setting, -np.inf, 0.0
        if setting < 0:
            penalty, left = estimate_penalty(fit, work, totals)
            if is_logistic:
                penalty = penalty_from_ridge(fit, totals.weight, penalty, left)
        chosen = larger(penalty, totals.least)
        if is_ridge:
            fit_sparse_ridge(fit, work, totals, chosen)
        if is_multinomial:
            fit_sparse_multinomial(fit, work, totals, chosen)
        elif is_logistic:
            fit_sparse_logistic(fit, work, totals, chosen)
        if is_pls:
            chosen, explained = fit_sparse_pls(fit, work, totals, most_components(fit, setting), left)
        for output in range(n_outputs):
            own, line = (
                at(work.coefficients, output * stride),
                at(work.outputs, output * padded(fit.n_queries)),
            )
            sum_rows(fit, n_references, fit.n_queries, own, own[size], line)
        if answer == Answer.ERRORS:
            numbers[0] = errors_from_rows(fit, work, hinge)
        else:
            if is_multinomial:
                multinomial_probabilities(fit, work)
            elif is_logistic:
                logistic_probabilities(fit, work)
            elif answer != Answer.VALUES:
                indicator_probabilities(fit, work)
            shift, shares = plan.shifts[job], pointer(plan.shares[job])
            write_answers(
                fit, work, shift, shares, answer, explained, is_logistic, pointer(numbers), pointer(classes)
            )
        return chosen

    return kernel(fit_cells)


class SparseFitter:
    """Fits one subset on any of a plan's jobs, none of which may leave rows out by their ids."""

    def __init__(self, subset: Any, plan: Plan, settings: LinearSettings, n_outputs: int) -> None:
        """`subset` is a sparse matrix [columns, rows]."""
        by_row, self.size = subset.T.tocsr(), subset.shape[0]
        values = by_row.data.astype(np.float64)
        self.cells = Cells(
            by_row.indptr.astype(np.int64), by_row.indices.astype(np.uint32), values, values**2
        )
        self.plan, self.settings, self.n_outputs = plan, settings, n_outputs
        self.stride = stride = matrix_stride(self.size, n_outputs)
        n_rows, is_automatic = int(plan.n_references.max()), settings.setting == AUTO
        extra = row_cells(n_rows, n_outputs)
        if settings.method == Method.PLS:
            extra = component_cells(settings.setting, stride, n_rows)
        lengths = Work(
            matrix=0,
            steps=n_outputs * stride,  # the means and the inverses of each output's preconditioner
            inverses=n_outputs * stride,
            means=stride,
            coefficients=n_outputs * stride,
            vectors=3 * n_outputs * stride,
            spare=0,
            grid=7 * N_PENALTIES,
            chunk=n_rows + 4,
            outputs=(n_outputs + 1) * (int(plan.n_queries.max()) + 4),
            compressed=0,
            extra=max(extra, lanczos_cells(self.size, n_outputs) * is_automatic),
            shared=0,
        )
        self.starts = starts_of(lengths)
        require_host_bytes(8 * int(self.starts[-1]), f"Fitting {self.size:,} columns on {n_rows:,} rows")
        self.scratch = aligned(self.starts[-1], np.float64)
        self.scratch[:] = 0
        self._kernel = _fit_cells(int(settings.method), settings.is_multinomial(n_outputs))

    def __call__(self, job: int, answer: Answer, out: np.ndarray) -> float:
        """Writes the answers to the flat array `out`, and returns the penalty or the count of components."""
        numbers, classes = (np.zeros(0), out) if answer == Answer.CLASSES else (out, np.zeros(0, np.int32))
        return self._kernel(
            self.scratch, self.starts, self.cells, self.size, self.stride, self.plan, job, self.n_outputs,
            self.settings.hinge, int(answer), numbers, classes,
        )  # fmt: skip

    @property
    def coefficients(self) -> np.ndarray:
        """Of the last fit, [outputs, columns and then the intercept]."""
        lines = Work(*np.split(self.scratch, self.starts[1:])[:-1]).coefficients
        return lines[: self.n_outputs * self.stride].reshape(self.n_outputs, -1)[:, : self.size + 1]
