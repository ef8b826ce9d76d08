"""From folds to the jobs that kernels run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmfs.data.folds import Folds
from swarmfs.data.stack import Stack
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.jobs import Job
from swarmfs.kernels.memory import require_host_bytes
from swarmfs.scoring.criterion import Criterion

Validation = tuple[TrainingSet, Folds]  # what one swarm's masks are scored on


class ScoredJob(NamedTuple):
    """A job, and the fold in which each of its queries is scored."""

    job: Job
    folds: np.ndarray


def make_jobs(criterion: Criterion, swarms: Sequence[Validation]) -> tuple[Stack, list[list[ScoredJob]]]:
    """The swarms' rows in one stack, and each swarm's jobs on it."""
    stack = Stack([training_set for training_set, _ in swarms], criterion.model.reads_raw_table)
    made: dict[Validation, list[ScoredJob]] = {}  # swarms that share folds share their synthetic rows
    for swarm in dict.fromkeys(swarms):
        made[swarm] = (_joint_jobs if criterion.joins_folds(*swarm) else _separate_jobs)(stack, *swarm)
        if len(swarm[1]) > 1 and criterion.pools(swarm[0].splitter, swarm[1]):
            made[swarm] = [ScoredJob(job, np.zeros(len(folds), np.int32)) for job, folds in made[swarm]]
    stack.fewest_training_rows = min(len(each.job.references) for jobs in made.values() for each in jobs)
    return stack, [made[swarm] for swarm in swarms]


def _joint_jobs(stack: Stack, training_set: TrainingSet, folds: Folds) -> list[ScoredJob]:
    """One job for each run of folds that do not overlap: a row's fold is its exclusion id."""
    position, untested = training_set.position, len(folds)
    rounds = [np.full(len(training_set.rows), untested, np.int32)]
    if folds.pooled:  # these never overlap
        tested, numbers = folds.tested()
        rounds[0][position[tested]] = numbers
    for number, test in enumerate(() if folds.pooled else folds.tests):
        if (rounds[-1][position[test]] != untested).any():
            rounds.append(np.full(len(training_set.rows), untested, np.int32))
        rounds[-1][position[test]] = number
    references, jobs = stack.place(training_set, folds.rows), []
    places = np.sort(position[folds.rows])
    for fold_of in rounds:
        ids = fold_of[places]
        asked = ids != untested
        jobs.append(ScoredJob(Job(references[asked], references, ids[asked], ids), ids[asked]))
    return jobs


def _separate_jobs(stack: Stack, training_set: TrainingSet, folds: Folds) -> list[ScoredJob]:
    require_host_bytes(16 * len(folds) * len(folds.rows), f"Listing the rows of {len(folds):,} folds")
    jobs = []
    for number, (train, test) in enumerate(folds):
        made = training_set.resample(train)
        references = stack.place(training_set, made.rows)
        if len(made.target.values):
            if number == 0:
                needed = 2 * len(folds) * getattr(made.values, "nbytes", 0)
                require_host_bytes(needed, f"Resampling {len(folds):,} training sets")
            references = np.concatenate([references, stack.add_synthetic(training_set, made)])
        job = Job(stack.place(training_set, test), references, seed=training_set.model_seed)
        jobs.append(ScoredJob(job, np.full(len(test), number, np.int32)))
    return jobs
