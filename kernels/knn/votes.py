"""From a query's nearest references to its answer. Every CPU search ends here; knn/vote.cuh is the twin."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int64

from swarmfs.kernels.intrinsics import as_float, as_integer, choose, offset
from swarmfs.kernels.jit import helper
from swarmfs.kernels.jobs import ClassFactors, Jobs, check_weights

_TALLIES = 4  # successive queries add to different tallies, so that none waits for the one before
_NO_INTS, _NO_FLOATS = np.empty(0, np.int32), np.empty(0)


class Ballot(NamedTuple):
    """What one thread needs to vote: arrays in Python, and pointers in the kernels. Unused ones are empty."""

    classes: Any  # int32 [rows]
    values: Any  # float64 [rows], for regression
    weights: Any  # float64 [rows]
    labels: Any  # int32 [queries]: the answers, if they are classes
    numbers: Any  # float64 [queries, classes or 1]: the answers, if they are class shares or values
    tallies: Any  # float64 [_TALLIES, classes]: all 0 between queries
    usual: Any  # these four are a `ClassFactors`, flattened
    spans: Any
    excepted: Any
    exceptions: Any
    job_answers: int
    swarm_answers: int  # how many answers a swarm has; 0 without factors
    mask_answers: int
    n_classes: int
    by_distance: bool
    weighted: bool
    wants_labels: bool


class Voters(NamedTuple):
    """The rows' targets, and the rules of the vote."""

    targets: np.ndarray  # int32 classes, or float64 if n_classes is 0
    weights: np.ndarray | None
    n_classes: int
    k: int
    by_distance: bool

    @classmethod
    def checked(
        cls, targets: np.ndarray, n_classes: int, k: int, by_distance: bool, weights: np.ndarray | None
    ) -> "Voters":
        if n_classes and not ((targets >= 0) & (targets < n_classes)).all():
            raise ValueError(f"classes must be numbered from 0 to {n_classes - 1}")
        if (weights := check_weights(weights, len(targets))) is not None:
            # The largest comes to lie in [0.5, 1), so that no sum overflows. A power of two rounds nothing.
            weights = np.ldexp(weights, -np.frexp(weights.max(initial=0))[1])
        targets = np.require(targets, np.int32 if n_classes else np.float64, ["C", "W"])
        return cls(targets, weights, int(n_classes), int(k), bool(by_distance))

    def eligible(self, jobs: Jobs) -> Jobs:
        """A row of weight 0 must not take a neighbour's place."""
        return (
            jobs if self.weights is None or self.weights.all() else jobs.without_references(self.weights == 0)
        )

    def blank_answers(self, shape: tuple[int, ...], probabilities: bool) -> np.ndarray:
        if self.n_classes and probabilities:
            return np.empty((*shape, self.n_classes))
        return np.empty(shape, np.int32 if self.n_classes else np.float64)

    def ballot(self, answers: np.ndarray, factors: ClassFactors | None = None) -> Ballot:
        flat, wants_labels = answers.reshape(-1), answers.dtype == np.int32
        usual, spans, excepted, exceptions = factors or (_NO_FLOATS, _NO_INTS, _NO_INTS, _NO_FLOATS)
        return Ballot(
            classes=self.targets if self.n_classes else _NO_INTS,
            values=_NO_FLOATS if self.n_classes else self.targets,
            weights=_NO_FLOATS if self.weights is None else self.weights,
            labels=flat if wants_labels else _NO_INTS,
            numbers=_NO_FLOATS if wants_labels else flat,
            tallies=np.zeros(_TALLIES * self.n_classes),
            usual=usual.reshape(-1),
            spans=spans.reshape(-1),
            excepted=excepted,
            exceptions=exceptions,
            job_answers=0 if factors is None else answers.shape[3],
            swarm_answers=0 if factors is None else answers[0].size,
            mask_answers=0 if factors is None else answers[0, 0].size,
            n_classes=self.n_classes,
            by_distance=self.by_distance,
            weighted=self.weights is not None,
            wants_labels=wants_labels,
        )


@helper
def neighbour(position: int, distance_bits: int) -> Any:
    """A place in the list of references, or -1 for none, and its squared distance, in one number."""
    return int64(position) << 32 | int64(distance_bits)


@helper
def _class_factor(ballot: Any, query: int, label: int) -> Any:
    """`query` counts through the swarms' jobs."""
    low, end = int64(ballot.spans[2 * query]), int64(ballot.spans[2 * query + 1])
    high = end
    while low < high:
        middle = (low + high) >> 1
        below = ballot.excepted[middle] < label
        low, high = choose(below, middle + 1, low), choose(below, high, middle)
    if low < end and ballot.excepted[low] == label:
        return ballot.exceptions[low]
    return ballot.usual[query // ballot.job_answers * ballot.n_classes + label]


@helper
def majority_of_two(classes: Any, neighbours: Any, k: int, references: Any) -> bool:
    """A plain `vote` between two classes needs no tallies. On a small table they take 5% of the time."""
    lead = 0
    for i in range(k):
        if neighbours[i] >= 0:
            lead += 2 * classes[references[neighbours[i] >> 32]] - 1
    return lead > 0


@helper
def vote(ballot: Any, slot: int, neighbours: Any, k: int, references: Any, plain: bool) -> None:
    """Write answer number `slot` from k `neighbour`s, which may come in any order and are used up.

    A neighbour counts by its row's weight, and with `by_distance` also by the inverse of its distance, unless
    some are at distance 0: then only those count. A tie goes to the lower class.

    `plain` promises classes by a simple majority. Where it is a constant, LLVM drops everything else.
    """
    n_classes, wants_labels, general = ballot.n_classes, plain | ballot.wants_labels, not plain
    by_distance, weighted = general & ballot.by_distance, general & ballot.weighted
    regression, scaled = general & (n_classes == 0), general & (ballot.swarm_answers > 0)
    # Sums that round must run in the order of the references, or the twins would differ.
    rounds, coincides = by_distance | weighted | regression, False
    if rounds:
        for i in range(k):
            coincides |= neighbours[i] << 32 == 0
            for j in range(i):
                low, high = neighbours[j], neighbours[i]
                neighbours[j], neighbours[i] = choose(low < high, low, high), choose(low < high, high, low)

    if wants_labels:
        tally = offset(ballot.tallies, (slot & (_TALLIES - 1)) * n_classes)
    else:
        tally = offset(ballot.numbers, slot * n_classes)
        for label in range(n_classes):
            tally[label] = 0.0
    total = weighted_sum = 0.0
    for i in range(k):
        entry, neighbours[i] = neighbours[i], 0
        if entry >= 0:
            row, weight = references[entry >> 32], 1.0
            if by_distance:
                weight = float64(entry << 32 == 0) if coincides else 1.0 / sqrt(float64(as_float(entry)))
            if weighted:
                weight *= ballot.weights[row]
            total += weight
            if not regression:
                neighbours[i] = ballot.classes[row]
                tally[neighbours[i]] += weight
            else:
                weighted_sum += weight * ballot.values[row]

    total += total == 0
    if regression:
        ballot.numbers[slot] = weighted_sum / total
    elif wants_labels:
        winner = greatest = int64(0)
        query = (
            slot // ballot.swarm_answers * ballot.mask_answers + slot % ballot.mask_answers if scaled else 0
        )
        for i in range(k):
            label = neighbours[i]
            # The shares decide, since division can make sums equal. A count's bits leave room for the class.
            share = as_integer(tally[label] / total) if rounds else as_integer(tally[label]) - label
            if scaled:  # rounded as in balancing.py
                share = as_integer(float32(tally[label] / total * _class_factor(ballot, query, label)))
            wins = share + ((rounds | scaled) & (label < winner)) > greatest
            winner, greatest = choose(wins, label, winner), choose(wins, share, greatest)
        for i in range(k):
            tally[neighbours[i]] = 0.0
        ballot.labels[slot] = winner
    else:
        for label in range(n_classes):
            tally[label] /= total
