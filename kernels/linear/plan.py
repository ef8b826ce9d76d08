"""The settings of a linear model, and its jobs as the kernels read them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np

from swarmfs.kernels.device import Array
from swarmfs.kernels.jobs import Jobs
from swarmfs.kernels.memory import require_host_bytes

AUTO = -1.0  # as the kernels' `setting`
SOFTNESS = 1e-4  # of `soft_clip`: an output of 0 becomes 0.005
_MOST_SHARING_JOBS = 62  # a bit for each in an int64
_LEAST_PART_ROWS = 4  # on average; with fewer, adding up the parts costs as much as reading their rows


class Method(IntEnum):
    RIDGE = 0  # for classes, on their indicators
    LOGISTIC = 1
    PLS = 2


class Answer(IntEnum):
    VALUES = 0
    CLASSES = 1
    PROBABILITIES = 2
    ERRORS = 3
    CROSS_PRODUCTS = 4  # of all columns, to be kept


class Exclusion(IntEnum):
    NONE = 0
    OWN_ROW = 1  # the queries are the references, and each leaves out itself
    GROUPS = 2


@dataclass(frozen=True)
class LinearSettings:
    """None for `alpha` or `n_components` chooses it for each mask and job, from the job's references."""

    method: Method
    alpha: float | None = None
    n_components: int | None = None
    alpha_per_row: bool = False  # alpha is multiplied by the total weight of the job's references
    class_weight: Literal["balanced"] | tuple[float, ...] | None = None  # multiplies the rows' weights
    cut_at_shares: bool = False  # predict the class whose probability is highest relative to its share
    hinge: bool = False  # in `squared_errors`, a prediction beyond its 0 or 1 counts as exact

    @property
    def setting(self) -> float:
        value = self.n_components if self.method == Method.PLS else self.alpha
        return AUTO if value is None else float(value)

    def is_multinomial(self, n_outputs: int) -> bool:
        return self.method == Method.LOGISTIC and n_outputs > 1

    @property
    def leaves_out_exactly(self) -> bool:
        """Whether a formula gives the fit without a group, so that none of its labels has a say."""
        return self.method == Method.RIDGE and self.alpha is not None


class Plan(NamedTuple):
    """A line for each job. `rows` lists its references, then its queries; `targets` and weights follow it.

    References come in parts. The jobs of one swarm that have the same part share its cross products, so
    cross-validation reads each row once.
    """

    n_references: Array  # int64 [jobs]
    n_queries: Array
    n_weighted: Array  # references whose weight is not 0
    exclusion: Array
    rows: Array  # int64 [jobs, length]
    targets: Array  # float64 [jobs, length]: classes, or values less `shifts`
    weights: Array
    roots: Array  # the square roots of the weights
    settings: Array  # float64 [jobs]: the penalty, the count of components, or AUTO
    shifts: Array  # float64 [jobs]
    shares: Array  # float64 [jobs, classes]: what the decision takes the classes' shares to be
    parts: Array  # int64 [jobs, most parts, 2]: where each ends, and its number in the swarm or -1
    groups: Array  # int64 [jobs, Q, 3]: a query, and where the references that it leaves out start and end


def make_plan(
    jobs: Jobs, targets: np.ndarray, n_classes: int, settings: LinearSettings, weights: np.ndarray | None
) -> Plan:
    (n_swarms, n_each), n_jobs = jobs.n_queries.shape, jobs.n_queries.size
    n_references, n_queries = (n.ravel().astype(np.int64) for n in (jobs.n_references, jobs.n_queries))
    most_references, most_queries = jobs.references.shape[2], jobs.queries.shape[2]
    length = most_references + most_queries + 4  # a quad may start at the last row
    require_host_bytes(48 * n_jobs * length, f"Listing the rows of {n_jobs:,} fits")
    rows = np.zeros((n_jobs, length), np.int64)
    rows[:, :most_references] = jobs.references.reshape(n_jobs, -1)
    exclusion, groups = _plan_exclusion(jobs, rows)
    can_share = (settings.class_weight != "balanced") & ~exclusion.reshape(n_swarms, -1).any(axis=1)
    parts = _plan_parts(rows, n_references, n_each, np.asarray(can_share))
    places = n_references[:, None] + np.arange(most_queries)
    np.put_along_axis(rows, places, jobs.queries.reshape(n_jobs, -1), axis=1)

    trained = np.arange(length) < n_references[:, None]
    own_targets = targets[rows]
    own_weights = np.ones(rows.shape) if weights is None else weights[rows]
    shifts, shares = np.zeros(n_jobs), np.full((n_jobs, n_classes), 1 / max(n_classes, 1))
    if n_classes:
        cells = own_targets + n_classes * np.arange(n_jobs)[:, None]
        totals = np.bincount(cells[trained], own_weights[trained], n_jobs * n_classes).reshape(n_jobs, -1)
        if settings.class_weight == "balanced":
            own_weights *= balancing_weights(totals).ravel()[cells]
        elif settings.class_weight is not None:
            own_weights *= np.array(settings.class_weight)[own_targets]
        if settings.cut_at_shares:
            shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
    else:
        shifts = _offsets(own_targets.reshape(n_swarms, -1), trained.reshape(n_swarms, -1)).repeat(n_each)
    n_weighted = np.count_nonzero(trained & (own_weights > 0), axis=1).astype(np.int64)
    own_settings = np.full(n_jobs, settings.setting)
    if settings.alpha_per_row:  # summed in order, so that the padding does not change the rounding
        own_settings *= np.bincount(trained.nonzero()[0], own_weights[trained], n_jobs)
    return Plan(
        n_references, n_queries, n_weighted, exclusion, rows, own_targets - shifts[:, None], own_weights,
        np.sqrt(own_weights), own_settings, shifts, shares, parts, groups,
    )  # fmt: skip


def count_outputs(n_classes: int) -> int:
    """Values and two classes have one."""
    return n_classes if n_classes > 2 else 1


def balancing_weights(totals: np.ndarray) -> np.ndarray:
    """What gives each class the same total, [..., classes]. A class with no rows gets 0."""
    present = totals > 0
    mean = totals.sum(axis=-1, keepdims=True) / np.maximum(present.sum(axis=-1, keepdims=True), 1)
    return np.divide(mean, totals, out=np.zeros(totals.shape), where=present)


def soft_clip(output: Any) -> Any:
    """A positive number that rises with an indicator's prediction, and is near it from 0.1 up."""
    far = np.sqrt(output * output + SOFTNESS) + np.abs(output)
    return (output > 0) * (0.5 * far) + (output <= 0) * (0.5 * SOFTNESS / far)


def midpoint(share: Any, explained: Any) -> Any:
    """Halfway between an indicator's mean prediction within its class and outside it, given the fit's R²."""
    return share + explained * (0.5 - share)


def _offsets(targets: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Sums of squares would lose the digits of a target that is far from 0, so such a target is shifted."""
    low = targets.min(axis=1, where=trained, initial=np.inf)
    high = targets.max(axis=1, where=trained, initial=-np.inf)
    return np.where(np.abs(high - low) < np.abs(low) / 16, low, 0.0)


def _plan_exclusion(jobs: Jobs, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorts `rows` by group in the jobs that leave groups out."""
    exclusion, groups = np.zeros(len(rows), np.int64), np.zeros((len(rows), 0, 3), np.int64)
    exclusion[jobs.leave_out_own_rows().ravel()] = Exclusion.OWN_ROW
    for job in np.flatnonzero((jobs.query_ids[..., :1] >= 0).any(axis=2).ravel() & (exclusion == 0)):
        own = divmod(job, jobs.n_queries.shape[1])
        n_references, n_queries = jobs.n_references[own], jobs.n_queries[own]
        ids, asked = jobs.reference_ids[own][:n_references], jobs.query_ids[own][:n_queries]
        order = np.argsort(ids, kind="stable")
        ordered = ids[order]
        mirrored = np.array_equal(jobs.queries[own][:n_queries], rows[job, :n_references])
        if mirrored and np.array_equal(asked, ids) and np.diff(ordered).all():
            exclusion[job] = Exclusion.OWN_ROW
            continue
        if not groups.size:
            groups = np.zeros((len(rows), jobs.queries.shape[2], 3), np.int64)
        exclusion[job], rows[job, :n_references] = Exclusion.GROUPS, rows[job, order]
        queries = np.argsort(asked, kind="stable")
        starts, ends = ordered.searchsorted(asked[queries]), ordered.searchsorted(asked[queries], "right")
        groups[job, :n_queries] = np.column_stack([queries, starts, ends])
    return exclusion, groups


def _plan_parts(rows: np.ndarray, n_references: np.ndarray, n_each: int, can_share: np.ndarray) -> np.ndarray:
    """A part is the rows that the same jobs of a swarm train on. Sorts `rows` by part where that pays."""
    shared = {}
    for swarm in np.flatnonzero(can_share) if n_each > 1 else ():
        own = [job for job in range(swarm * n_each, (swarm + 1) * n_each) if n_references[job]]
        if not 1 < len(own) <= _MOST_SHARING_JOBS:
            continue
        lists = [rows[job, : n_references[job]] for job in own]
        first = min(listed.min() for listed in lists)
        users = np.zeros(max(listed.max() for listed in lists) + 1 - first, np.int64)
        for bit, listed in enumerate(lists):
            users[listed - first] |= 1 << bit
        kinds = np.unique(users[users > 0])
        repeats_rows = np.bitwise_count(users).sum() < sum(map(len, lists))
        if repeats_rows or len(kinds) * _LEAST_PART_ROWS > np.count_nonzero(users):
            continue
        for job, listed in zip(own, lists, strict=True):
            listed.sort()
            numbers = kinds.searchsorted(users[listed - first])
            listed[:] = listed[np.argsort(numbers, kind="stable")]
            sizes = np.bincount(numbers)
            shared[job] = np.column_stack([sizes.cumsum(), np.arange(len(sizes))])[sizes > 0]
    parts = np.full((len(rows), max(map(len, shared.values()), default=1), 2), -1, np.int64)
    parts[:, :, 0] = n_references[:, None]
    for job, own_parts in shared.items():
        parts[job, : len(own_parts)] = own_parts
    return parts
