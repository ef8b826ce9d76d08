"""Whole-swarm random forests: the settings, and all that the CPU and the GPU share."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Array, Device
from swarmfs.kernels.forest.binning import N_BINS
from swarmfs.kernels.forest.cpu import CpuGrower
from swarmfs.kernels.forest.cuda import CudaGrower
from swarmfs.kernels.forest.plan import STRIDES, TOP_LEVEL, VOTE, ForestJobs, Task
from swarmfs.kernels.jobs import Jobs, check_weights

MOST_REFERENCES = 2**24  # float32 counts are exact up to here
MOST_TREES = 2**24
_TINY = np.finfo(np.float64).tiny


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


@dataclass(frozen=True)
class ForestSettings:
    """scikit-learn's parameters. `max_features` is relative to the mask, and "balanced" to the job."""

    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_features: str | int | float | None = "sqrt"
    class_weight: str | tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        def require(holds: bool, name: str, wanted: str) -> None:
            if not holds:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

        trees, features, weight = self.n_estimators, self.max_features, self.class_weight
        count = "a whole number of 1 or more"
        require(_is_count(trees) and trees <= MOST_TREES, "n_estimators", f"from 1 to {MOST_TREES:,}")
        require(self.max_depth is None or _is_count(self.max_depth), "max_depth", f"None or {count}")
        require(_is_count(self.min_samples_leaf), "min_samples_leaf", count)
        is_share = isinstance(features, float | np.floating) and 0 < features <= 1
        require(
            is_share or _is_count(features) or features in ("sqrt", "log2", None),
            "max_features",
            f"'sqrt', 'log2', None, a share in (0, 1] or {count}",
        )
        if isinstance(weight, tuple):
            valid = all(isinstance(value, Real) and 0 <= value < np.inf for value in weight) and any(weight)
        else:
            valid = weight is None or (isinstance(weight, str) and weight == "balanced")
        require(valid, "class_weight", "None, 'balanced' or a tuple of weights, none negative and not all 0")

    def count_tries(self, sizes: np.ndarray) -> np.ndarray:
        """How many columns a node tries, for masks of these sizes."""
        sizes, features = np.maximum(sizes, 1), self.max_features
        tries: Any
        if features is None:
            tries = sizes
        elif isinstance(features, str):
            tries = np.sqrt(sizes) if features == "sqrt" else np.log2(sizes)
        else:
            tries = min(int(features), sizes.max()) if _is_count(features) else features * sizes
        return np.clip(tries, 1, sizes).astype(np.int32)


def open_forest(
    device: Device,
    bins: np.ndarray,
    targets: np.ndarray,
    n_classes: int,
    settings: ForestSettings,
    weights: np.ndarray | None = None,
) -> "LoadedForest":
    """`bins` is uint8 [columns, rows] from binning.py. `targets` are values if `n_classes` is 0.

    `weights` is float64 [rows]. A row's chance of being drawn for a tree is in proportion to its weight.
    """
    is_on_host = type(bins) is np.ndarray  # checking bins that a GPU made would mean waiting for it
    if bins.dtype != np.uint8 or bins.ndim != 2 or (is_on_host and bins.max(initial=0) >= N_BINS):
        raise ValueError(f"bins must be uint8 [columns, rows] and below {N_BINS}")
    if targets.shape != bins.shape[1:]:
        raise ValueError(f"there are {bins.shape[1]} rows but {len(targets)} targets")
    if n_classes and not ((targets >= 0) & (targets < n_classes)).all():
        raise ValueError(f"classes must be numbered from 0 to {n_classes - 1}")
    if not n_classes and settings.class_weight is not None:
        raise ValueError("class_weight does not apply to regression")
    if isinstance(settings.class_weight, tuple) and len(settings.class_weight) != n_classes:
        raise ValueError(f"class_weight has {len(settings.class_weight)} weights for {n_classes} classes")
    return LoadedForest(device, bins, targets, n_classes, settings, check_weights(weights, len(targets)))


class LoadedForest:
    def __init__(
        self,
        device: Device,
        bins: np.ndarray,
        targets: np.ndarray,
        n_classes: int,
        settings: ForestSettings,
        weights: np.ndarray | None,
    ) -> None:
        self.n_columns, self.weights = len(bins), weights
        self.device, self.targets, self.n_classes, self.settings = device, targets, n_classes, settings
        binary = n_classes == 2 and settings.class_weight is None
        self.task = Task.BINARY if binary else Task.CLASSES if n_classes else Task.REGRESSION
        tries = settings.count_tries(np.arange(len(bins) + 1))
        self.tries, self.strides = device.put_all(tries, STRIDES)
        self.grower = (
            CpuGrower(device, bins, self.task)
            if isinstance(device, Cpu)
            else CudaGrower(device, bins, self.task, tries)
        )

    def bind(self, jobs: Jobs) -> "BoundForest":
        return BoundForest(self, jobs)


def _draws_per_row(counts: np.ndarray, class_weight: str | tuple[float, ...] | None) -> np.ndarray:
    """A row's mean count in a bootstrap sample that follows the class weights: [jobs, classes]."""
    if class_weight is None:
        return np.ones(counts.shape)
    if isinstance(class_weight, str):
        weights = (counts > 0) / np.where(counts > 0, counts, 1)
    else:
        weights = (counts > 0) * (np.array(class_weight, float) / max(class_weight))
    total = (weights * counts).sum(axis=1, keepdims=True)
    return weights * counts.sum(axis=1, keepdims=True) / np.where(total > 0, total, 1)


def _move_to_front(keys: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    """Sort each job's entries of `arrays` by rising key. Equal keys keep their order."""
    order = np.argsort(keys, axis=1, kind="stable")
    return [np.take_along_axis(array, order, axis=1) for array in arrays]


def _relative_weights(weights: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Each job's weights over their mean, with 0 for padding. Padding cannot change a running sum."""
    weights = np.where(live, weights, 0)
    weights /= np.maximum(weights.max(axis=1, initial=0, keepdims=True), _TINY)
    totals = np.maximum(weights.cumsum(axis=1)[:, -1:], _TINY)
    return weights * (weights > 0).sum(axis=1, keepdims=True) / totals


def _split_heavy_rows(rows: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A tree takes a reference once at most, so a row with a share above 1 becomes several references."""
    copies = np.ceil(shares).astype(np.int64)
    filled = np.arange(copies.sum(axis=1).max()) < copies.sum(axis=1, keepdims=True)
    new_rows, new_shares = np.zeros(filled.shape, rows.dtype), np.zeros(filled.shape)
    new_rows[filled] = rows.repeat(copies.ravel())
    new_shares[filled] = (shares / np.maximum(copies, 1)).repeat(copies.ravel())
    return new_rows, new_shares


def _share_ends(shares: np.ndarray) -> np.ndarray:
    """Divides the 32-bit numbers among each job's references, in proportion to their shares."""
    running = shares.cumsum(axis=1)
    ends = np.ceil(running * 2.0**32 / np.maximum(running[:, -1:], _TINY)) - 1
    return np.clip(ends, 0, 2**32 - 1).astype(np.uint32)


class BoundForest:
    """A `Predictor`, which can also rank columns."""

    def __init__(self, model: LoadedForest, jobs: Jobs) -> None:
        self.model, self.shape = model, jobs.queries.shape
        self.width = model.n_classes if model.task == Task.CLASSES else 1
        n_jobs, settings = jobs.seeds.size, model.settings
        rows = jobs.references.reshape(n_jobs, jobs.references.shape[2])
        # A reference's share scales its chance of being drawn. It is 0 for one that is never drawn.
        shares = (np.arange(rows.shape[1]) < jobs.n_references.reshape(n_jobs, 1)) * 1.0
        if model.weights is not None:
            shares = _relative_weights(model.weights[rows], shares > 0)
            if model.n_classes or settings.min_samples_leaf > 1:
                rows, shares = _split_heavy_rows(rows, shares)
            else:  # a bootstrap sample can repeat a row as it is
                rows, shares = _move_to_front(shares == 0, rows, shares)
        if rows.shape[1] > MOST_REFERENCES:
            raise ValueError(f"the forest takes up to {MOST_REFERENCES:,} training rows")
        if model.n_classes:
            rows, targets, shares, draws = self._sort_by_class(rows, shares)
            row_draws = np.take_along_axis(draws, targets, axis=1)
        else:
            targets, draws = self._round_to_levels(rows, shares > 0), np.ones((n_jobs, 1))
            row_draws = np.ones(rows.shape)
        # A tree takes a row if a bootstrap sample would, and weighs it by the count to expect in that case.
        floored = np.maximum(draws, 1e-9)
        arrays = {
            "queries": jobs.queries.reshape(n_jobs, self.shape[2]),
            "n_queries": jobs.n_queries.ravel(),
            "references": targets.astype(np.uint64) << np.uint64(32) | rows.astype(np.uint64),
            "n_references": (shares > 0).sum(axis=1, dtype=np.int32),
            "chances": (-np.expm1(-row_draws) * np.minimum(shares, 1) * (2**32 - 1)).astype(np.uint32),
            "share_ends": np.zeros((1, 1), np.uint32) if model.weights is None else _share_ends(shares),
            "weights": (floored / np.expm1(-floored) * np.expm1(-1)).astype(np.float32),
            "seeds": jobs.seeds.ravel(),
        }
        self.plan = ForestJobs(
            **dict(zip(arrays, model.device.put_all(*arrays.values()), strict=True)),
            tries=model.tries,
            strides=model.strides,
            most_queries=self.shape[2],
            most_references=rows.shape[1],
            width=int(self.width),
            n_trees=int(settings.n_estimators),
            max_depth=int(min(settings.max_depth or MOST_REFERENCES, MOST_REFERENCES)),
            min_leaf=int(min(settings.min_samples_leaf, MOST_REFERENCES)),
            weighted=int(model.weights is not None),
        )

    def _sort_by_class(self, rows: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the rows, their classes, their shares, and each class's draws per row."""
        n_classes, classes = self.model.n_classes, self.model.targets[rows]
        cells = (classes + n_classes * np.arange(len(rows))[:, None]).ravel()
        counts = np.bincount(cells, shares.ravel(), len(rows) * n_classes).reshape(len(rows), n_classes)
        draws = _draws_per_row(counts, self.model.settings.class_weight)
        shares = shares * (draws.ravel()[cells] > 0).reshape(rows.shape)
        keys = np.where(shares > 0, classes, n_classes).astype(np.min_scalar_type(n_classes))
        return *_move_to_front(keys, rows, classes, shares), draws

    def _round_to_levels(self, rows: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Whole numbers, whose sums are the same in any order. Each job has its own scale."""
        halves = self.model.targets[rows] / 2  # the whole range might overflow
        if not np.isfinite(halves[live]).all():
            raise ValueError("the training rows' targets must be finite")
        lowest = halves.min(axis=1, where=live, initial=np.inf, keepdims=True)
        lowest[np.isinf(lowest)] = 0
        above = np.where(live, halves, lowest) - lowest
        span = above.max(axis=1, initial=0, keepdims=True)
        by_job = (self.shape[0], 1, self.shape[1], 1)
        self.half_lowest, self.half_span = self.model.device.put_all(
            lowest.reshape(by_job), span.reshape(by_job)
        )
        return np.rint(above / np.where(span > 0, span, 1) * TOP_LEVEL)

    def bytes_per_mask(self, probabilities: bool = False) -> int:
        floats = 3 * self.model.n_classes if probabilities else 3
        return 8 * (self.width + floats) * self.shape[1] * self.shape[2] + 4 * len(self.model.tries)

    def importances(self, bits: Array, typical_size: float) -> Array:
        """Each column's share of all the fall in impurity: float64 [swarms, particles, jobs, columns].

        The trees are those that would predict, grown in full. The jobs' queries play no part. A forest's
        shares add up to 1, or are all 0 if nothing could be split.
        """
        falls = self._totals(bits, typical_size, self.plan._replace(importances=1), self.model.n_columns)
        return falls / self.model.device.xp.maximum(falls.sum(axis=-1, keepdims=True), 1)

    def _totals(self, bits: Array, typical_size: float, plan: ForestJobs, n_totals: int) -> Array:
        xp = self.model.device.xp
        totals = xp.zeros((*bits.shape[:2], self.shape[1], n_totals), np.int64)
        if totals.size:
            self.model.grower.grow(totals, xp.ascontiguousarray(bits), plan, typical_size)
        return totals

    def __call__(self, bits: Array, typical_size: float, probabilities: bool = False) -> Array:
        model, xp = self.model, self.model.device.xp
        votes = self._totals(bits, typical_size, self.plan, self.shape[2] * self.width)
        votes = votes.reshape(*bits.shape[:2], *self.shape[1:], self.width)
        if model.task == Task.REGRESSION:
            return 2 * (self.half_lowest + votes[..., 0] / (TOP_LEVEL * self.plan.n_trees) * self.half_span)
        if model.task == Task.BINARY:
            total = VOTE * self.plan.n_trees
            if probabilities:
                return xp.concatenate((total - votes, votes), axis=-1) / total
            return (votes[..., 0] > total // 2).astype(np.int32)
        if probabilities:
            return votes / xp.maximum(votes.sum(axis=-1, keepdims=True), 1)
        return votes.argmax(axis=-1).astype(np.int32)
