"""Exclusion ids where no formula serves: each group that is left out becomes a job of its own."""

from typing import Any, NamedTuple

import numpy as np

from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.jobs import Job, Jobs
from swarmfs.kernels.memory import require_host_bytes

# The formula's cost grows with the square of a group's rows. A group past either limit is fitted anew.
_MOST_GROUP_ROWS, _MOST_GROUP_SHARE = 128, 1 / 12


class Split(NamedTuple):
    jobs: Jobs
    places: np.ndarray  # [swarms, given jobs, Q]: each query's place among its swarm's new jobs and queries
    sources: np.ndarray  # [swarms, given jobs, most new jobs of one]: those new jobs, padded with -1


def _refitted_groups(job: Job, has_formula: bool) -> np.ndarray:
    if job.query_ids is None or job.reference_ids is None:
        return np.zeros(0, np.int32)
    if not has_formula:
        return np.unique(job.query_ids)
    ids, sizes = np.unique(job.reference_ids, return_counts=True)
    large = ids[sizes > np.clip(_MOST_GROUP_SHARE * len(job.references), 1, _MOST_GROUP_ROWS)]
    return np.intersect1d(large, job.query_ids) if len(large) else large


def _unstack(jobs: Jobs, own: tuple[int, ...]) -> Job:
    s, j = own
    asked, known = (s, j, slice(jobs.n_queries[s, j])), (s, j, slice(jobs.n_references[s, j]))
    if (jobs.query_ids[asked] < 0).all():
        return Job(jobs.queries[asked], jobs.references[known])
    return Job(jobs.queries[asked], jobs.references[known], jobs.query_ids[asked], jobs.reference_ids[known])


def split_jobs(jobs: Jobs, has_formula: bool) -> Split | None:
    """None if the kernels can take the jobs as they are."""
    if (jobs.query_ids[..., :1] < 0).all() or (has_formula and jobs.leave_out_own_rows().all()):
        return None
    given = {own: _unstack(jobs, own) for own in np.ndindex(jobs.n_queries.shape)}
    groups = {own: _refitted_groups(job, has_formula) for own, job in given.items()}
    if not (n_refits := sum(map(len, groups.values()))):
        return None
    require_host_bytes(64 * n_refits * jobs.references.shape[2], f"Listing the rows of {n_refits:,} fits")
    swarms: list[list[Job]] = [[] for _ in jobs.queries]
    numbers, places = np.zeros((2, *jobs.queries.shape), np.int64)
    sources = np.full((*jobs.n_queries.shape, max(map(len, groups.values())) + 1), -1)
    for own, job in given.items():
        parts = []
        for group in groups[own]:
            asked = np.flatnonzero(job.query_ids == group)
            parts.append((asked, Job(job.queries[asked], job.references[job.reference_ids != group])))
        if len(rest := np.flatnonzero(~np.isin(jobs.query_ids[own][: len(job.queries)], groups[own]))):
            ids = None if job.query_ids is None else job.query_ids[rest]
            parts.append((rest, job._replace(queries=job.queries[rest], query_ids=ids)))
        for i, (asked, part) in enumerate(parts):
            numbers[own][asked] = sources[own][i] = len(swarms[own[0]])
            places[own][asked] = np.arange(len(asked))
            swarms[own[0]].append(part)
    stacked = Jobs.stack(swarms)
    return Split(stacked, numbers * stacked.queries.shape[2] + places, sources)


class Refitted:
    """Answers for the given jobs, from a predictor of the split ones."""

    def __init__(self, device: Device, inner: Any, split: Split) -> None:
        self.xp, self.inner, self.shape = device.xp, inner, split.places.shape[1:]
        self.places = device.put(split.places.reshape(len(split.places), 1, -1))
        self.sources = device.put(np.moveaxis(split.sources, 2, 0)[:, :, None])

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        return 2 * int(self.inner.bytes_per_mask(probabilities))

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        outputs = self.inner(bits, typical_size, probabilities)
        classes = outputs.shape[4:]
        places = self.places[..., None] if classes else self.places
        ordered = self.xp.take_along_axis(outputs.reshape(*bits.shape[:2], -1, *classes), places, axis=2)
        return ordered.reshape(*bits.shape[:2], *self.shape, *classes)

    def squared_errors(self, bits: Array, typical_size: float) -> Array:
        xp, errors = self.xp, self.inner.squared_errors(bits, typical_size)
        return sum(
            xp.where(jobs >= 0, xp.take_along_axis(errors, xp.maximum(jobs, 0), axis=2), 0.0)
            for jobs in self.sources
        )
