"""Where the consensus swarms start: quick rankings of the columns, on training rows only."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from swarmfs.scoring.features import blocks
from swarmfs.scoring.sample import Sample
from swarmfs.search.space import Space

_TARGET_LEVELS = 4  # a real-valued target is cut into this many classes
# The screen for pairs is quadratic in the columns, so it reads only so many, and needs enough rows.
_PAIR_COLUMNS, _PAIR_ROWS, _PAIR_CLASSES, _FEWEST_IN_CLASS, _MOST_PAIRED = 3000, 2000, 4, 40, 20
_FALSE_PAIRS = 0.1  # expected by chance among all pairs


def rank_bits(sample: Sample, space: Space, trains: Sequence[np.ndarray]) -> np.ndarray:
    """The rank of each search bit, 0 for the best, on each training set: [training sets, bits]."""
    classes = [_classes(sample, train) for train in trains]
    places = [sample.position[train] for train in trains]
    bit_of_column = space.bit_of_feature[sample.preparation.owners]
    ranks = np.empty((len(trains), space.n_bits), np.int64)
    for i, explained in enumerate(_explained_shares(sample.values, places, classes)):
        paired = _paired_columns(
            sample.values, places[i], classes[i], np.where(bit_of_column < 0, -1, explained)
        )
        explained[paired] = 2 + np.arange(len(paired), 0, -1)
        merits = np.zeros(space.n_bits + 1)
        np.maximum.at(merits, bit_of_column, explained)
        ranks[i, np.argsort(-merits[:-1], kind="stable")] = np.arange(space.n_bits)
    return ranks


def _classes(sample: Sample, rows: np.ndarray) -> np.ndarray:
    y = sample.problem.target.values[rows]
    if not sample.problem.target.n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, _TARGET_LEVELS) / _TARGET_LEVELS), y)
    return np.unique(y, return_inverse=True)[1]


def _explained_shares(values: np.ndarray, places: list[np.ndarray], classes: list[np.ndarray]) -> np.ndarray:
    """The share of each column's variance that lies between the classes, which ranks as the F-test does."""
    n_classes, n_sets = max(c.max() for c in classes) + 1, len(places)
    cells = np.concatenate([i * n_classes + c for i, c in enumerate(classes)])
    shape = (n_sets * n_classes, values.shape[1])
    # SciPy's sparse product adds in one fixed order, which a threaded BLAS does not.
    members = sparse.csr_array((np.ones(len(cells)), (cells, np.concatenate(places))), shape)
    counts = members.sum(axis=1).reshape(n_sets, n_classes, 1)
    shares = np.empty((n_sets, values.shape[0]))
    for block in blocks(values.shape[0], shape[0] if sparse.issparse(values) else max(shape)):
        part = values[block].T.astype(np.float64)
        products = (members @ part, members @ (part * part))
        sums, squares = (
            (p.toarray() if sparse.issparse(p) else p).reshape(n_sets, n_classes, -1) for p in products
        )
        overall = sums.sum(axis=1) ** 2 / counts.sum(axis=1)
        between = (sums**2 / np.maximum(counts, 1)).sum(axis=1) - overall
        shares[:, block] = between / (squares.sum(axis=1) - overall + 1e-6)
    return shares


def _paired_columns(
    values: np.ndarray, places: np.ndarray, classes: np.ndarray, merits: np.ndarray
) -> np.ndarray:
    """Columns whose correlation with another differs between the classes, as in XOR; the strongest first.

    No test of single columns can see these. Values are reduced to signs, whose sums float32 holds exactly.
    """
    counts = np.bincount(classes)
    large = [c for c in np.argsort(-counts, kind="stable")[:_PAIR_CLASSES] if counts[c] >= _FEWEST_IN_CLASS]
    if len(large) < 2 or sparse.issparse(values):
        return np.zeros(0, np.int64)
    rows = [np.sort(places[classes == c])[: _PAIR_ROWS // len(large)] for c in large]
    columns = np.argsort(-merits, kind="stable")[: min(_PAIR_COLUMNS, int((merits > -1).sum()))]
    part = values[np.ix_(columns, np.concatenate(rows))]
    signs = np.where(part > part.mean(axis=1, keepdims=True), np.float32(1), np.float32(-1))
    by_class = np.split(signs, np.cumsum([len(r) for r in rows])[:-1], axis=1)
    # A column that is nearly constant within a class would make the statistic heavy-tailed.
    even = np.all([np.abs(part.mean(axis=1)) < 0.7 for part in by_class], axis=0)
    if (n_even := int(even.sum())) < 2:
        return np.zeros(0, np.int64)
    strongest = _correlation_differences([part[even] for part in by_class])
    found = np.flatnonzero(strongest > special.chdtri(len(large) - 1, 2 * _FALSE_PAIRS / n_even**2))
    return columns[even][found[np.argsort(-strongest[found], kind="stable")[:_MOST_PAIRED]]]


def _correlation_differences(by_class: list[np.ndarray]) -> np.ndarray:
    """For each column, its greatest chi-square, with any partner, for equal correlations in all classes."""
    n_columns, n_rows = len(by_class[0]), sum(part.shape[1] for part in by_class)
    means = [part.mean(axis=1) for part in by_class]
    spreads = [np.sqrt(1 - mean * mean) for mean in means]
    strongest = np.zeros(n_columns, np.float32)
    for first in range(0, n_columns, 128):
        block, squares, weighted = slice(first, first + 128), np.float32(0), np.float32(0)
        for part, mean, spread in zip(by_class, means, spreads, strict=True):
            n = part.shape[1]
            correlation = part[block] @ part[first:].T / n - np.outer(mean[block], mean[first:])
            correlation /= np.outer(spread[block], spread[first:])
            squares, weighted = squares + n * correlation * correlation, weighted + n * correlation
        statistic = squares - weighted * weighted / n_rows
        strongest[block] = np.maximum(strongest[block], statistic.max(axis=1))
        strongest[first:] = np.maximum(strongest[first:], statistic.max(axis=0))
    return strongest
