"""Giving every class the same say, on top of any model's probabilities and on either device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import ClassFactors, Jobs, LoadedModel, Predictor
from swarmfs.kernels.metrics.tally import sum_in_order


@dataclass(frozen=True)
class Balancing:
    """Divides each class's probability by its weight among the rows that the query was predicted from."""

    targets: np.ndarray  # int32 [rows]
    weights: np.ndarray | None
    n_classes: int
    decisions_only: bool  # the classes follow the quotients, but the probabilities stay as they were

    def factors(self, jobs: Jobs, s: int, j: int) -> ClassFactors:
        """For job [s, j] alone, on the host, and so without the first two axes."""
        known, n_classes = slice(jobs.n_references[s, j]), self.n_classes
        rows, ids = jobs.references[s, j, known], jobs.reference_ids[s, j, known].astype(np.int64)
        classes, weights = self.targets[rows], None if self.weights is None else self.weights[rows]
        totals = np.bincount(classes, weights, n_classes)
        cells, cell_of = np.unique(ids * n_classes + classes, return_inverse=True)
        remaining = totals[cells % n_classes] - np.bincount(cell_of, weights)
        if np.diff(cells // n_classes).all():
            # Each id has one class, as in leave-one-out. Taking its rows out of the totals would tip every
            # tied vote toward that class, which is the right answer.
            remaining = totals[cells % n_classes]
        usual, exceptions = (totals.max() / np.where(each > 0, each, np.inf) for each in (totals, remaining))
        spans = (cells // n_classes).searchsorted(jobs.query_ids[s, j, :, None] + np.arange(2))
        return ClassFactors(usual, spans.astype(np.int32), (cells % n_classes).astype(np.int32), exceptions)

    def apply(self, device: Device, shares: Array, factors: Array, probabilities: bool) -> Array:
        """`factors` come from `in_full`."""
        if probabilities and self.decisions_only:
            return shares
        shares = shares * factors
        if not probabilities:  # rounding lets true ties go to the lower class
            return shares.astype(np.float32).argmax(axis=-1).astype(np.int32)
        totals = sum_in_order(device, shares)[..., None]
        return shares / (totals + (totals == 0))


def in_full(factors: ClassFactors) -> np.ndarray:
    """One job's factors as [Q, classes], or as [1, classes] if no query excludes anything."""
    firsts, counts = factors.spans[:, 0], np.diff(factors.spans)[:, 0]
    full = np.tile(factors.usual, (len(counts) if counts.any() else 1, 1))
    places = np.arange(counts.sum()) + (firsts + counts - counts.cumsum()).repeat(counts)
    full[np.arange(len(counts)).repeat(counts), factors.classes[places]] = factors.exceptions[places]
    return full


@dataclass(frozen=True)
class BalancedModel:
    """A `LoadedModel`."""

    device: Device
    inner: LoadedModel
    balancing: Balancing

    def bind(self, jobs: Jobs) -> Predictor:
        return _BalancedPredictor(self, self.inner.bind(jobs), jobs)


@dataclass
class _BalancedPredictor:
    model: BalancedModel
    inner: Any
    jobs: Jobs

    @property
    def shape(self) -> tuple[int, ...]:
        """Swarms and jobs."""
        return self.jobs.seeds.shape

    @cached_property
    def factors(self) -> list[ClassFactors]:
        """Of each job. Plain probabilities need none."""
        return [self.model.balancing.factors(self.jobs, s, j) for s, j in np.ndindex(self.shape)]

    @cached_property
    def _joined(self) -> ClassFactors:
        usual, spans, classes, exceptions = zip(*self.factors, strict=True)
        starts = np.cumsum([0, *map(len, classes[:-1])], dtype=np.int32)
        joined = (
            np.reshape(usual, (*self.shape, -1)),
            (np.array(spans) + starts[:, None, None]).reshape(*self.shape, -1, 2),
            *map(np.concatenate, (classes, exceptions)),
        )
        return ClassFactors(*self.model.device.put_all(*joined))

    @cached_property
    def _full(self) -> Array:
        full = np.stack(np.broadcast_arrays(*map(in_full, self.factors)))
        return self.model.device.put(full.reshape(self.shape[0], 1, self.shape[1], *full.shape[1:]))

    def _decides(self, probabilities: bool) -> bool:
        """A predictor that has `decide` applies the factors itself, with no array of probabilities."""
        return not probabilities and hasattr(self.inner, "decide")

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        if self._decides(probabilities):
            return self.inner.decide(bits, typical_size, self._joined)
        shares, balancing = self.inner(bits, typical_size, True), self.model.balancing
        if probabilities and balancing.decisions_only:
            return shares
        return balancing.apply(self.model.device, shares, self._full, probabilities)

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        if self._decides(probabilities):
            return int(self.inner.bytes_per_mask())
        return 3 * int(self.inner.bytes_per_mask(True))
