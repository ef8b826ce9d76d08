"""Columns that predict the target perfectly on their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from swarmfs.files.source import count_distinct

_CHANCE = 0.01  # above this many perfect columns expected from noise, chance is a fair explanation
_BATCH_CELLS = 4_000_000


@dataclass(frozen=True)
class Leak:
    column: int
    could_be_chance: bool


def find_leaks(
    values: np.ndarray | sparse.csr_matrix, is_text: np.ndarray, codes: np.ndarray, is_classes: bool
) -> list[Leak]:
    """`codes` numbers the target's distinct values in rising order."""
    n_rows, n_columns = values.shape
    sizes = np.bincount(codes)
    if len(sizes) < 2:
        return []
    columns = np.arange(n_columns)
    if isinstance(values, sparse.csr_matrix):  # only one of the target's values can share zero
        columns = np.flatnonzero(values.getnnz(axis=0) >= n_rows - sizes.max())
    order = np.argsort(codes, kind="stable")
    # The share of all orders of the rows that keep each value of the target together.
    log_arrangements = gammaln(len(sizes) + 1) if is_classes else np.log(2)
    chance_apart = np.exp(log_arrangements + gammaln(sizes + 1).sum() - gammaln(n_rows + 1))

    leaks = []
    step = max(1, _BATCH_CELLS // n_rows)
    for start in range(0, len(columns), step):
        batch = columns[start : start + step]
        block: Any = values[:, batch]
        block = (block.toarray() if sparse.issparse(block) else block)[order]
        complete, text = np.isnan(block).mean(axis=0) <= 0.1, is_text[batch]
        for column in batch[complete & ~text & _ranges_apart(block, sizes, is_classes)].tolist():
            leaks.append(Leak(column, bool(chance_apart * n_columns > _CHANCE)))
        words = block[:, complete & text]
        distinct = count_distinct(words)
        pure = (count_distinct(words * len(sizes) + codes[order, None]) == distinct) & (distinct > 1)
        for position in np.flatnonzero(pure & (distinct <= n_rows / 2)):
            repeats = np.unique(words[:, position], return_counts=True)[1]
            chance_pure = np.prod([((sizes / n_rows) ** count).sum() for count in repeats])
            leaks.append(Leak(int(batch[complete & text][position]), bool(chance_pure * n_columns > _CHANCE)))
    return sorted(leaks, key=lambda leak: leak.column)


def _ranges_apart(block: np.ndarray, sizes: np.ndarray, is_classes: bool) -> np.ndarray:
    """Per column, whether the target's values never overlap in it. A quantity must also keep its order."""
    starts = np.cumsum(sizes) - sizes
    low, high = np.fmin.reduceat(block, starts), np.fmax.reduceat(block, starts)
    if is_classes:
        low, high = np.sort(low, axis=0), np.sort(high, axis=0)
    return np.logical_or((low[1:] > high[:-1]).all(axis=0), (high[1:] < low[:-1]).all(axis=0))
