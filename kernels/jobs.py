"""What the scoring kernels are asked to do, and what they answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from swarmfs.kernels.device import Array


class Job(NamedTuple):
    """Predict the `queries` from the `references`. Both are rows of the prepared matrix.

    Matrices that are prepared separately (outer folds, resampled rows) are stacked, so a job names its
    matrix by its rows. For k-NN, a query ignores references that have its own exclusion id, which gives
    folds, groups and leave-one-out in one job. Ids are 0 or more; without them nothing is excluded.
    """

    queries: np.ndarray
    references: np.ndarray
    query_ids: np.ndarray | None = None
    reference_ids: np.ndarray | None = None
    seed: int = 0  # of the forest


@dataclass(frozen=True)
class Jobs:
    """Jobs of a batch as host arrays. Every mask of swarm s is scored on each of the jobs [s, :].

    Lists are padded with row 0. A job may have no queries, which evens out the swarms' job counts.
    """

    queries: np.ndarray  # int32 [swarms, jobs, Q]
    query_ids: np.ndarray  # int32 [swarms, jobs, Q]
    n_queries: np.ndarray  # int32 [swarms, jobs]
    references: np.ndarray  # int32 [swarms, jobs, R]
    reference_ids: np.ndarray  # int32 [swarms, jobs, R]
    n_references: np.ndarray  # int32 [swarms, jobs]
    seeds: np.ndarray  # uint64 [swarms, jobs]

    def of_swarm(self, s: int) -> Self:
        return type(self)(**{name: array[s : s + 1] for name, array in vars(self).items()})

    def are_symmetric(self) -> np.ndarray:
        """Which jobs have their references as their queries, with the same ids: bool [swarms, jobs]."""
        if self.queries.shape != self.references.shape:
            return np.zeros(self.seeds.shape, bool)
        is_padding = np.arange(self.queries.shape[2]) >= self.n_queries[..., None]
        is_same = (self.queries == self.references) & (self.query_ids == self.reference_ids)
        return (is_same | is_padding).all(axis=2) & (self.n_queries == self.n_references)

    def leave_out_own_rows(self) -> np.ndarray:
        """Which jobs are leave-one-out: each reference is also a query, and has an id of its own."""
        if not (found := self.are_symmetric() & (self.n_queries > 0)).any():
            return found
        ids = np.sort(self.reference_ids)
        repeats = (ids[..., 1:] == ids[..., :-1]) & (ids[..., 1:] >= 0)
        return found & ~repeats.any(axis=2)

    def without_references(self, dropped: np.ndarray) -> Self:
        """The same jobs, less the references that `dropped`, bool [rows], marks. The order is kept."""
        kept = (np.arange(self.references.shape[2]) < self.n_references[..., None]) & ~dropped[
            self.references
        ]
        order, counts = np.argsort(~kept, axis=2, kind="stable"), kept.sum(axis=2, dtype=np.int32)
        rows, ids = (
            np.ascontiguousarray(np.take_along_axis(array, order[..., : counts.max()], axis=2))
            for array in (self.references * kept, self.reference_ids)
        )
        return replace(self, references=rows, reference_ids=ids, n_references=counts)

    @classmethod
    def stack(cls, swarms: Sequence[Sequence[Job]]) -> Self:
        shape = (len(swarms), max(map(len, swarms)))
        most_queries = max(len(job.queries) for jobs in swarms for job in jobs)
        most_references = max(len(job.references) for jobs in swarms for job in jobs)
        stacked = cls(
            queries=np.zeros((*shape, most_queries), np.int32),
            query_ids=np.full((*shape, most_queries), -1, np.int32),
            n_queries=np.zeros(shape, np.int32),
            references=np.zeros((*shape, most_references), np.int32),
            reference_ids=np.full((*shape, most_references), -2, np.int32),
            n_references=np.zeros(shape, np.int32),
            seeds=np.zeros(shape, np.uint64),
        )
        for s, jobs in enumerate(swarms):
            for j, job in enumerate(jobs):
                q, r = len(job.queries), len(job.references)
                stacked.n_queries[s, j], stacked.n_references[s, j], stacked.seeds[s, j] = q, r, job.seed
                stacked.queries[s, j, :q], stacked.references[s, j, :r] = job.queries, job.references
                if job.query_ids is not None:
                    stacked.query_ids[s, j, :q] = job.query_ids
                    stacked.reference_ids[s, j, :r] = job.reference_ids
        return stacked


class ClassFactors(NamedTuple):
    """What each class's probability is multiplied by, before the greatest is taken as the prediction.

    A query has its job's factors, except for the classes of the references that it excludes.
    """

    usual: Array  # float64 [swarms, jobs, classes]
    spans: Array  # int32 [swarms, jobs, Q, 2]: each query's range of exceptions
    classes: Array  # int32 [exceptions], rising within a range
    exceptions: Array  # float64 [exceptions]


def check_weights(weights: np.ndarray | None, n_rows: int) -> np.ndarray | None:
    """Row weights as the kernels take them: float64 [rows], or None."""
    if weights is None:
        return None
    weights = np.ascontiguousarray(weights, np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"there are {n_rows} rows but {weights.size} weights")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("row weights must be finite, and none may be negative")
    return weights


class Predictor(Protocol):
    """A model's kernels, bound to one prepared matrix and one `Jobs`."""

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        """Predict every job's queries from every mask, with no host round trip.

        `bits` is uint32 [swarms, particles, words] over the matrix's columns; no mask is empty.
        `typical_size`, the usual count of set bits, may be stale: it steers speed and never the answer.
        Returns [swarms, particles, jobs, Q]: int32 classes, or float64 values for regression. With
        `probabilities`, float64 [swarms, particles, jobs, Q, classes]. Entries of padding are undefined.
        """

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        """Device memory that a call takes for each mask of its batch, the answer included."""


class LoadedModel(Protocol):
    """A model's settings and its prepared matrix, resident on a device."""

    def bind(self, jobs: Jobs) -> Predictor:
        """Upload the jobs. This must be cheap: a search on sampled rows binds anew in every generation."""
