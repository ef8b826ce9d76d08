"""Which sizes are tried, and which of them the unseen rows favour."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.packing import count_words, pack, unpack
from swarmfs.models.sparse_windows import WINDOW_CELLS
from swarmfs.scoring.criterion import Criterion
from swarmfs.search.space import Space
from swarmfs.selector.consensus.effort import (
    USUAL_FOLDS,
    affordable_rows,
    coarse,
    fewest_rows,
    prepared_size,
    training_rows,
)

_SIZES = (*range(13), 14, 16, 18, 20, 25, 30, 40, 50, 70, 100, 140, 200, *(400 << i for i in range(20)))
_EVEN_SIZES = 40  # are tried as well, where the table or the allowed range is narrow
MOST_ROWS = 4096  # that a model is fitted on, to score a size

# The rule for the size was found by trying a few values of each constant on the benchmark's wide tables.
NEAR_PEAK = 1.5  # standard errors
_MOST_WIDTH, _WIDTH_AT_ONE_ROW = 0.6, 4.5  # of the smoothing, which narrows with the root of the rows
# Up to this many columns are preferred to more if they keep this share of the gain over all columns.
_FEW_COLUMNS, _KEPT_GAIN = 100, 0.8


class Trial(NamedTuple):
    """The sizes that a model is tried at, and the most rows that it is fitted on for each."""

    sizes: tuple[int, ...]
    row_limit: int


def candidate_sizes(training_set: TrainingSet, space: Space, most_sizes: float = np.inf) -> tuple[int, ...]:
    """Every small size, then ever larger steps up to all the columns. The constraints allow each."""
    most = space.max_size
    if training_set.features.is_sparse:  # a subset is made dense to be scored
        most = max(min(most, WINDOW_CELLS // (4 * coarse(len(training_set.rows)))), space.min_size)
    sizes = set(np.clip(space.n_kept + np.array(_SIZES), space.min_size, most).tolist())
    if most < 2 * space.min_size or space.n_bits <= _EVEN_SIZES:
        sizes |= set(np.linspace(space.min_size, most, _EVEN_SIZES).round().astype(int).tolist())
    allowed = np.array(sorted(sizes))
    if has_groups(space):
        allowed = np.unique(prefixes(space, np.arange(space.n_bits), sorted(sizes)).sum(axis=1))
    n_sizes = max(1, int(min(most_sizes, len(allowed))))
    return tuple(allowed[(2 * np.arange(n_sizes) + 1) * len(allowed) // (2 * n_sizes)].tolist())


def plan_trial(
    criterion: Criterion, training_set: TrainingSet, sizes: tuple[int, ...], split_ns: float
) -> Trial:
    """Fit one split's scoring into `split_ns`: leave out the largest sizes if need be, then sample rows."""
    if training_set.released_rules or criterion.model.library:
        return Trial(sizes, MOST_ROWS)
    n_train, n_classes = training_rows(training_set), training_set.target.n_classes

    def is_affordable(sizes: tuple[int, ...], row_limit: int) -> bool:
        n_rows, n_queries = min(row_limit, n_train), min(row_limit / 2, n_train / (USUAL_FOLDS - 1))
        widths = (prepared_size(training_set, size) for size in reversed(sizes))  # so that "no" comes early
        costs = (criterion.job_ns(n_queries, n_rows, width, n_classes) for width in widths)
        return all(total <= split_ns for total in accumulate(costs))

    fewest = 2 * fewest_rows(training_set)
    while len(sizes) > 1 and sizes[-1] > _FEW_COLUMNS and not is_affordable(sizes, fewest):
        sizes = sizes[:-1]
    return Trial(sizes, affordable_rows(partial(is_affordable, sizes), fewest, MOST_ROWS))


def prefixes(space: Space, order: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """For each size, the best bits of `order` that the constraints allow, as bool [sizes, columns]."""
    return unpack(packed_prefixes(space, order[None], sizes)[0], space.n_features)


def packed_prefixes(space: Space, orders: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """`prefixes` for each line of `orders`, packed: [lines, sizes, words]. The sizes must rise.

    Unless a bit stands for several columns, the lines may end after the bits that are needed.
    """
    if has_groups(space):
        return np.array(
            [pack(space.features(np.array([space.prefix(own, n) for n in sizes]))) for own in orders]
        )
    counts, n_words = np.array(sizes) - space.n_kept, count_words(space.n_features)
    columns = np.flatnonzero(space.bit_of_feature >= 0)[orders[:, : counts[-1]]]
    # Each column is entered at the first size that holds it, and a running sum hands it on to the others.
    first_sizes = counts.searchsorted(np.arange(columns.shape[1]), "right")
    cells = (np.arange(len(orders))[:, None] * len(sizes) + first_sizes) * n_words + (columns >> 5)
    bits = np.zeros((len(orders), len(sizes), n_words), np.uint32)
    np.add.at(bits.ravel(), cells.ravel(), np.uint32(1) << (columns & 31).astype(np.uint32).ravel())
    bits[:, 0] |= pack(space.kept)
    return bits.cumsum(axis=1, dtype=np.uint32)


def packed_singles(space: Space, bits: np.ndarray) -> np.ndarray:
    """For each of `bits`, the packed mask of its columns and the kept ones: [..., words]."""
    if has_groups(space):
        return np.array([pack(space.features(own[:, None] == np.arange(space.n_bits))) for own in bits])
    return packed_prefixes(space, bits.reshape(-1, 1), [space.n_kept + 1]).reshape(*bits.shape, -1)


def has_groups(space: Space) -> bool:
    return bool((space.weights != 1).any())


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over splits, the first axis. Repeats reuse the rows, so they do not make it smaller."""
    return values.std(axis=0) / np.sqrt(min(len(values), USUAL_FOLDS))


def choose_size(
    criterion: Criterion,
    training_set: TrainingSet,
    sizes: np.ndarray,
    scores: np.ndarray,
    size_penalty: float,
) -> int:
    """From `scores` [splits, sizes]. A noisy curve's peak is mostly luck, so a smoothed curve has the say."""
    best, unit = criterion.error_scale(training_set)
    errors = (best - scores) / unit
    if not (scored := np.isfinite(errors).all(axis=0)).any():
        raise nothing_scored(criterion)
    sizes, errors = sizes[scored], errors[:, scored]
    costs = (1 - size_penalty) * errors + size_penalty * sizes / training_set.features.n_columns
    curve = costs.mean(axis=0)

    # Among the sizes that are about as good as the best, take the lowest point of the smoothed curve.
    is_near = curve <= curve.min() + NEAR_PEAK * standard_error(costs[:, curve.argmin()])
    weights = smoothing_weights(sizes, sizes, len(training_set.rows))
    smoothed = np.where(is_near, (weights * curve).sum(axis=1) / weights.sum(axis=1), np.inf)
    chosen = smoothed.argmin()

    # Prefer a short list that keeps most of the gain over the largest size.
    short = np.where(sizes <= _FEW_COLUMNS, smoothed, np.inf).argmin()
    if curve[-1] - smoothed[short] >= _KEPT_GAIN * (curve[-1] - smoothed[chosen]):
        chosen = short

    # Columns that change no split's score are of no use.
    while chosen and (errors[:, chosen - 1] == errors[:, chosen]).all():
        chosen -= 1
    return int(sizes[chosen])


def nothing_scored(criterion: Criterion) -> ValueError:
    return ValueError(f"every subset scored NaN by {criterion.metric.name}, so none can be chosen")


def smoothing_weights(sizes: np.ndarray, neighbours: np.ndarray, n_rows: float) -> np.ndarray:
    """[sizes, neighbours]: Gaussian in log size. A neighbour counts for the stretch that it covers."""
    places, width = np.log(neighbours), min(_MOST_WIDTH, _WIDTH_AT_ONE_ROW / np.sqrt(n_rows))
    stretches = np.gradient(places) if len(places) > 1 else 1.0
    return np.exp(-0.5 * ((np.log(sizes)[:, None] - places) / width) ** 2) * stretches
