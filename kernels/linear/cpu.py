"""The numba kernel that fits each mask on each of its jobs. fit.cu is the twin."""

from functools import cache
from typing import Any

import numpy as np

from swarmfs.kernels.bits.words import list_bits
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.intrinsics import pointer, pointers
from swarmfs.kernels.jit import kernel
from swarmfs.kernels.linear.algebra import add_scaled, copy, fill, padded
from swarmfs.kernels.linear.answers import (
    errors_from_products,
    errors_from_rows,
    indicator_probabilities,
    logistic_probabilities,
    multinomial_probabilities,
    write_answers,
)
from swarmfs.kernels.linear.compression import RowProducts, compress, forget
from swarmfs.kernels.linear.logistic import fit_logistic, penalty_from_ridge
from swarmfs.kernels.linear.multinomial import fit_multinomial
from swarmfs.kernels.linear.plan import Answer, Exclusion, LinearSettings, Method, Plan
from swarmfs.kernels.linear.pls import fit_pls
from swarmfs.kernels.linear.products import centre, cross_products, look_up
from swarmfs.kernels.linear.quads import larger
from swarmfs.kernels.linear.ridge import (
    choose_penalty,
    predict,
    predict_without_group,
    predict_without_own_row,
    solve_ridge,
)
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import Fit, Shape, Work, buffers, lay_out, stride_in_kernel
from swarmfs.kernels.memory import require_host_bytes


@routine
def _sum_parts(fit: Fit, work: Work, parts: Any, owners: Any, mask: Any, shares: Any) -> None:
    """The references' cross products. `owners` says which mask each shared part was last made for."""
    stride, width, first = fit.stride, fit.size + fit.n_outputs + 1, np.int64(0)
    if parts[1] < 0:
        cross_products(fit, work, first, fit.n_references, fit.roots, work.matrix)
        return
    fill(work.matrix, padded(width) * stride, 0.0)
    while first < fit.n_references:
        end, number = parts[0], parts[1]
        part = at(work.shared, number * stride * stride) if shares else work.spare
        if not shares or owners[number] != mask:
            cross_products(fit, work, first, end, fit.roots, part)
        if shares:
            owners[number] = mask
        add_scaled(work.matrix, part, width * stride, 1.0)
        first, parts = end, at(parts, 2)


@cache
def _fit_masks(has_pls: bool, has_binary: bool, has_multinomial: bool) -> Any:
    """A kernel has PLS, or else ridge and the logistic regression that suits the target, if any does.

    A search then compiles little that it does not use, and the default, which uses both, compiles once.
    """

    def fit_masks(
        start: int, stop: int, scratch: Any, starts: Any, indices: Any, row_products: Any, table: Any,
        bits: Any, plan: Plan, kept: Any, is_logistic: bool, n_outputs: int, hinge: bool, answer: int,
        numbers: Any, classes: Any,
    ) -> float:  # fmt: skip
        """Returns the last fit's penalty or count of components.

        `bits` is [masks, words], swarm by swarm. `kept` is empty, or the cross products of all columns:
        [jobs, references or queries, stride, stride]. The answers go to `numbers` or `classes`, which are
        [masks, jobs of a swarm, answers]. `indices` is four lines of scratch.
        """
        work, known = buffers(pointer(scratch), pointer(starts)), pointers(row_products)
        n_columns, n_each = table.shape[0], numbers.shape[1]
        n_particles = len(bits) * n_each // len(plan.rows)
        listed, owners, kept_stride = pointer(indices[0]), pointer(indices[3]), kept.shape[3]
        columns, kept_rows = pointer(indices[1]), pointer(indices[2])
        chosen = explained = 0.0
        for mask in range(start, stop):
            size = list_bits(bits[mask], indices[0])
            forget(known)
            for i in range(size + n_outputs + 4):  # the targets, the ones and a quad's padding follow
                if i >= size:
                    listed[i] = n_columns + min(i - size, n_outputs)
                columns[i] = listed[i] * table.shape[1] if i < size else 0
                kept_rows[i] = listed[i] * kept_stride
            for j in range(n_each):
                job = mask // n_particles * n_each + j
                n_references, n_queries = plan.n_references[job], plan.n_queries[job]
                if n_queries == 0:
                    continue
                line, exclusion = job * plan.rows.shape[1], plan.exclusion[job]
                first_query = 0 if exclusion == Exclusion.OWN_ROW else n_references
                compressed = size > n_references and answer != Answer.CROSS_PRODUCTS
                own_size = n_references if compressed else size
                fit = Fit(
                    pointer(table), columns, at(pointer(plan.rows), line), at(pointer(plan.targets), line),
                    at(pointer(plan.weights), line), at(pointer(plan.roots), line), n_references, n_queries,
                    plan.n_weighted[job], first_query, own_size, n_outputs,
                    stride_in_kernel(own_size, n_outputs),
                    padded(first_query + n_queries) if compressed else 0,
                )  # fmt: skip
                if compressed:
                    compress(fit, work, known, size)
                own_kept = at(pointer(kept), 2 * job * kept_stride**2)
                kept_queries, n_rows = at(own_kept, kept_stride**2), n_references + n_queries
                looks_up = len(kept) > 0 and not compressed and answer != Answer.CROSS_PRODUCTS
                if looks_up:
                    look_up(fit, own_kept, kept_rows, listed, work.matrix)
                else:
                    parts = at(pointer(plan.parts), job * plan.parts.shape[1] * 2)
                    _sum_parts(fit, work, parts, owners, mask + 1, starts[13] > starts[12] and not compressed)
                if answer == Answer.CROSS_PRODUCTS:
                    copy(own_kept, work.matrix, kept_stride**2)
                    cross_products(fit, work, n_references, n_rows, fit.roots, kept_queries)
                    continue

                (total, least), setting = centre(fit, work), plan.settings[job]
                if has_pls:
                    chosen, explained = fit_pls(fit, work, least, setting)
                else:
                    if setting < 0:
                        setting, left = choose_penalty(fit, work, least)
                        if is_logistic:
                            setting = penalty_from_ridge(fit, total, setting, left)
                    chosen = larger(setting, least)
                    if not is_logistic:
                        solve_ridge(fit, work, work.matrix, chosen)
                    elif has_binary:
                        fit_logistic(fit, work, total, chosen)
                    elif has_multinomial:
                        fit_multinomial(fit, work, total, least, chosen)

                place = mask * n_each + j
                out = at(pointer(numbers), place * numbers.shape[2])
                if answer == Answer.ERRORS and n_queries > size and not (hinge or exclusion or compressed):
                    if looks_up:
                        look_up(fit, kept_queries, kept_rows, listed, work.spare)
                    else:
                        cross_products(fit, work, n_references, n_rows, fit.roots, work.spare)
                    out[0] = errors_from_products(fit, work)
                    continue
                if exclusion == Exclusion.NONE:
                    predict(fit, work, first_query, n_queries, work.outputs, padded(n_queries))
                if not has_pls:
                    if exclusion == Exclusion.OWN_ROW:
                        predict_without_own_row(fit, work, total)
                    elif exclusion == Exclusion.GROUPS:
                        groups = at(pointer(plan.groups), job * plan.groups.shape[1] * 3)
                        predict_without_group(fit, work, total, groups)
                if answer == Answer.ERRORS:
                    out[0] = errors_from_rows(fit, work, hinge)
                    continue
                if not is_logistic:
                    if answer != Answer.VALUES:
                        indicator_probabilities(fit, work)
                elif has_binary:
                    logistic_probabilities(fit, work)
                elif has_multinomial:
                    multinomial_probabilities(fit, work)
                own_classes = at(pointer(classes), place * classes.shape[2])
                shares = at(pointer(plan.shares), job * plan.shares.shape[1])
                write_answers(
                    fit, work, plan.shifts[job], shares, answer, explained, is_logistic, out, own_classes
                )
        return chosen

    return kernel(fit_masks)


class CpuFitter:
    def __init__(self, device: Cpu, table: np.ndarray, settings: LinearSettings) -> None:
        self.device, self.table, self.settings = device, table, settings

    def prepare(
        self,
        bits: np.ndarray,
        plan: Plan,
        shape: Shape,
        kept: np.ndarray,
        answer: Answer,
        *outputs: np.ndarray,
    ) -> tuple[Any, np.ndarray]:
        """`run(start, stop)`, which returns its scratch and the kernel's result, and the scratch's layout."""
        settings, size = self.settings, int(np.bitwise_count(bits).sum(axis=1).max())
        fits = answer != Answer.CROSS_PRODUCTS
        starts = lay_out(settings.method, settings.setting, shape, size, fits)
        n_cells, n_indices = int(starts[-1]), max(size + shape.n_outputs + 4, shape.n_parts)
        row_stride = RowProducts.plan_stride(shape, size, outputs[0].shape[1]) if fits else 0
        require_host_bytes(
            8 * (n_cells + row_stride**2) * min(self.device.threads, len(bits)),
            f"Fitting {size:,} columns on {shape.n_references:,} rows",
        )
        is_pls, is_logistic = settings.method == Method.PLS, settings.method == Method.LOGISTIC
        n_classes = 0 if is_pls else plan.shares.shape[1]
        fit_masks = _fit_masks(is_pls, 0 < n_classes <= 2, n_classes > 2)

        idle: list[Any] = []  # fresh memory is slow to touch, so the chunks of a batch pass theirs on

        def run(start: int, stop: int) -> Any:
            try:
                scratch, known = idle.pop()
            except IndexError:
                scratch = np.zeros(n_cells + 8)
                scratch = scratch[-scratch.ctypes.data % 64 // 8 :]
                known = RowProducts.allocate(row_stride, self.table.shape[1])
            result = fit_masks(
                start, stop, scratch, starts, np.zeros((4, n_indices), np.int64), known, self.table, bits,
                plan, kept, is_logistic, shape.n_outputs, settings.hinge, int(answer), *outputs,
            )  # fmt: skip
            idle.append((scratch, known))
            return scratch, result

        return run, starts

    def __call__(self, bits: np.ndarray, typical_size: float, mask_ns: float, *args: Any) -> None:
        self.device.run(self.prepare(bits, *args)[0], len(bits), mask_ns)
