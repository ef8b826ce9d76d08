"""Ranking the columns of a tall table by one regression on all of them.

A swarm's masks often lack a strong column, and its absence drowns the weak ones. With many rows for each
column, a single fit shows those too.
"""

import numpy as np

from swarmfs.data.device_table import DeviceTable
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.blas import one_thread
from swarmfs.kernels.ranking.orders import best_first
from swarmfs.search.space import Space
from swarmfs.selector.consensus.effort import training_rows
from swarmfs.selector.consensus.ranking import SplitSet, with_total
from swarmfs.selector.consensus.splits import sample_rows

_ROWS_A_COLUMN, _MOST_ROWS = 10, 10_000
_PENALTY = 1e-6  # for each row; only enough to keep copies of a column solvable
_MOST_STEPS = 2.0**19  # its square times the most rows is below 2**53
_TINY = np.finfo(np.float64).tiny


def suits_regression(training_set: TrainingSet, swarm_rows: int) -> bool:
    """Whether the target is values, and the rows are many more than the columns and than a swarm sees."""
    n_rows, n_columns = min(training_rows(training_set), _MOST_ROWS), training_set.preparation.starts[-1]
    is_tall = n_rows > swarm_rows and n_rows >= _ROWS_A_COLUMN * n_columns
    return bool(is_tall and not training_set.target.n_classes and isinstance(training_set.values, np.ndarray))


def rank_by_regression(table: DeviceTable, split_set: SplitSet, space: Space) -> np.ndarray:
    """The bits, best first: a line for each split, and a last one from all of them."""
    training_set, splits, _ = split_set
    bits = space.bit_of_feature[training_set.preparation.owners]
    columns = np.flatnonzero((bits >= 0) | space.kept[training_set.preparation.owners])
    merits = np.zeros((len(splits), space.n_bits + 1))  # the last place takes the kept columns
    for own, (train, _) in zip(merits, splits, strict=True):
        rows = sample_rows(training_set, train, _MOST_ROWS, _MOST_ROWS, training_set.seed, balances=False)
        np.maximum.at(own, bits[columns], _gains(_covariances(table, training_set, rows, columns)))
    # Rounding lets columns that are alike tie, whichever linear algebra library is installed.
    return best_first(with_total(merits)[:, :-1].astype(np.float32))


def _covariances(
    table: DeviceTable, training_set: TrainingSet, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Of these prepared columns and lastly the target.

    Each is rounded to whole numbers so small that float64 holds any sum of their products. The matrix
    product is then exact, and the same on every device.
    """
    device, xp, rows = table.device, table.device.xp, rows[training_set.position[rows].argsort()]
    target = training_set.target.at(rows)
    weights = target.weights_or_ones
    roots, y = np.sqrt(weights / weights.sum()), target.values - np.average(target.values, weights=weights)
    columns, places, roots, y_and_ones = device.put_all(
        columns[None], table.places(training_set, rows)[None], roots, np.stack([y, np.ones(len(y))])
    )
    cells = xp.concatenate([table.gather(columns, places)[0], y_and_ones], dtype=np.float64)
    cells *= roots
    steps = xp.maximum(xp.maximum(cells.max(axis=1), -cells.min(axis=1)) / _MOST_STEPS, _TINY)[:, None]
    cells /= steps
    xp.rint(cells, out=cells)
    with one_thread():
        products = device.get((cells @ cells.T) * steps * steps.T)
    return products[:-1, :-1] - np.outer(products[-1, :-1], products[-1, :-1]) / products[-1, -1]


def _gains(covariances: np.ndarray) -> np.ndarray:
    """How much the mean squared error would grow without each column."""
    with one_thread():
        inverse = np.linalg.inv(covariances[:-1, :-1] + _PENALTY * np.eye(len(covariances) - 1))
        return (inverse @ covariances[:-1, -1]) ** 2 / inverse.diagonal()
