"""Where the consensus swarms start: quick rankings of the columns, on training rows only."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from swarmfs.scoring.features import blocks
from swarmfs.scoring.sample import Sample
from swarmfs.search.space import Space

_TARGET_LEVELS = 4  # a real-valued target is cut into this many classes
# The screen for pairs is quadratic in the columns, so it reads only so many, and needs enough rows.
_PAIR_COLUMNS, _PAIR_ROWS, _PAIR_CLASSES, _FEWEST_IN_CLASS, _MOST_PAIRED = 3000, 2000, 4, 40, 20
_FALSE_PAIRS = 0.1  # expected by chance among all pairs


class Start(NamedTuple):
    """What one training set says about the search bits before any search."""

    ranks: np.ndarray  # 0 for the bit that separates the classes best on its own
    paired: np.ndarray  # the bits that separate them only with a partner

    def odds(self, size: int, n_masks: int) -> np.ndarray:
        """Relative starting odds for a swarm that will draw `n_masks` masks of this size."""
        # They fall gently with rank where the swarm draws enough bits to try them all often.
        odds = (self.ranks + 20.0) ** -(0.6 if size * n_masks >= 25 * len(self.ranks) else 1.0)
        odds *= size / odds.sum()
        # Partners show their worth only in the masks that hold both.
        odds[self.paired] = np.maximum(odds[self.paired], min(1.0, size / (2 * len(self.paired) + 1)))
        return odds


def find_starts(sample: Sample, space: Space, trains: Sequence[np.ndarray]) -> Iterator[Start]:
    classes = [_classes(sample, train) for train in trains]
    places = [sample.position[train] for train in trains]
    bit_of_column = space.bit_of_feature[sample.preparation.owners]
    # A kept column can be a partner too.
    eligible = (bit_of_column >= 0) | space.kept[sample.preparation.owners]
    for i, explained in enumerate(_explained_shares(sample.values, places, classes)):
        merits = np.zeros(space.n_bits + 1)
        np.maximum.at(merits, bit_of_column, explained)
        paired = _paired_columns(sample.values, places[i], classes[i], np.where(eligible, explained, -1))
        ranks = np.argsort(np.argsort(-merits[:-1], kind="stable"))
        yield Start(ranks, np.setdiff1d(bit_of_column[paired], [-1]))


def _classes(sample: Sample, rows: np.ndarray) -> np.ndarray:
    y = sample.problem.target.values[rows]
    if not sample.problem.target.n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, _TARGET_LEVELS) / _TARGET_LEVELS), y)
    return np.unique(y, return_inverse=True)[1]


def _explained_shares(values: np.ndarray, places: list[np.ndarray], classes: list[np.ndarray]) -> np.ndarray:
    """The share of each column's variance that lies between the classes, each class counting alike."""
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
        means = sums / np.maximum(counts, 1)
        gaps = means - means.sum(axis=1, keepdims=True) / (counts > 0).sum(axis=1, keepdims=True)
        between = (gaps * gaps * (counts > 0)).sum(axis=1) / (counts > 0).sum(axis=1)
        within = (squares - sums * means).sum(axis=1).clip(0) / counts.sum(axis=1)
        shares[:, block] = between / (between + within + 1e-6)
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
