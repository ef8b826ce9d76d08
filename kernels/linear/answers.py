"""From a fit's outputs to what was asked for. answers.cuh is the twin."""

from typing import Any

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.algebra import combine, copy, dot, exp, fill, mirror, padded
from swarmfs.kernels.linear.plan import Answer, midpoint, soft_clip
from swarmfs.kernels.linear.products import target
from swarmfs.kernels.linear.quads import larger, load, quad, store
from swarmfs.kernels.linear.routine import routine
from swarmfs.kernels.linear.workspace import Fit, Work

_soft_clip, _midpoint = helper(soft_clip), helper(midpoint)


@helper
def _decision_weight(share: Any, explained: Any, is_logistic: Any) -> Any:
    """The class predicted is the one whose probability times this is highest."""
    if share == 0:
        return 0.0
    return 1.0 / (share if is_logistic else _soft_clip(_midpoint(share, explained)))


@routine
def logistic_probabilities(fit: Fit, work: Work) -> None:
    """Replace the outputs by [classes, queries]. So do the next two."""
    for q in range(0, fit.n_queries, 4):
        odds = exp(load(work.outputs, q))
        chance = 1.0 / (1.0 + odds)
        store(work.outputs, q, chance)
        store(work.outputs, padded(fit.n_queries) + q, odds * chance)


@routine
def multinomial_probabilities(fit: Fit, work: Work) -> None:
    stride, outputs = padded(fit.n_queries), work.outputs
    end = fit.n_outputs * stride
    for q in range(0, fit.n_queries, 4):
        highest, total = load(outputs, q), quad(0.0, 0.0, 0.0, 0.0)
        for place in range(q, end, stride):
            highest = larger(load(outputs, place), highest)
        for place in range(q, end, stride):
            odds = exp(load(outputs, place) - highest)
            store(outputs, place, odds)
            total = total + odds
        share = 1.0 / total
        for place in range(q, end, stride):
            store(outputs, place, load(outputs, place) * share)


@routine
def indicator_probabilities(fit: Fit, work: Work) -> None:
    stride, outputs = padded(fit.n_queries), work.outputs
    end = max(fit.n_outputs, 2) * stride
    for q in range(fit.n_queries):
        if fit.n_outputs == 1:
            outputs[q], outputs[stride + q] = 1.0 - outputs[q], outputs[q]
        total = 0.0
        for place in range(q, end, stride):
            outputs[place] = _soft_clip(outputs[place])
            total += outputs[place]
        for place in range(q, end, stride):
            outputs[place] /= total


@routine
def write_answers(
    fit: Fit, work: Work, shift: Any, shares: Any, answer: Any, explained: Any, is_logistic: Any,
    numbers: Any, classes: Any,
) -> None:  # fmt: skip
    """From the values or probabilities in the outputs."""
    n_classes, stride, cuts = max(fit.n_outputs, 2), padded(fit.n_queries), work.vectors
    for c in range(n_classes if answer == Answer.CLASSES else 0):
        cuts[c] = _decision_weight(shares[c], explained, is_logistic)
    for q in range(fit.n_queries):
        own = at(work.outputs, q)
        if answer == Answer.VALUES:
            numbers[q] = own[0] + shift
        elif answer == Answer.PROBABILITIES:
            for c in range(n_classes):
                numbers[q * n_classes + c] = own[c * stride]
        else:
            best = 0
            for c in range(1, n_classes):
                best = c if own[c * stride] * cuts[c] > own[best * stride] * cuts[best] else best
            classes[q] = best


@routine
def errors_from_rows(fit: Fit, work: Work, hinge: Any) -> float:
    n, first, total = fit.n_queries, fit.n_references, 0.0
    for output in range(fit.n_outputs):
        misses = at(work.outputs, output * padded(n))
        for q in range(n):
            known = target(fit, first + q, output)
            miss = misses[q] - known
            if hinge:
                miss = larger(miss * (1.0 - 2.0 * known), 0.0)
            misses[q] = miss * fit.roots[first + q]
        total += dot(misses, misses, n)
    return total


@routine
def errors_from_products(fit: Fit, work: Work) -> float:
    """The same with no row read, from the queries' cross products in `spare`."""
    size, stride, width, total = fit.size, fit.stride, fit.size + fit.n_outputs + 1, 0.0
    factors, product = work.vectors, at(work.vectors, stride)
    mirror(work.spare, width, stride)
    for output in range(fit.n_outputs):
        copy(factors, at(work.coefficients, output * stride), size + 1)
        factors[width - 1] = factors[size]
        for other in range(fit.n_outputs):
            factors[size + other] = -1.0 if other == output else 0.0
        fill(product, width, 0.0)
        combine(product, width, factors, work.spare, stride, width)
        total += dot(product, factors, width)
    return 0.0 if total < 0 else total
