"""Label-free preparation for the built-in models: median fill, clipping, scaling and one-hot encoding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from swarmfs.data.features import Features, blocks, take
from swarmfs.data.wild_cells import Fences, learn_fences
from swarmfs.kernels.memory import require_host_bytes

MOST_CATEGORIES = 100  # rarer categories get no dummy, or a column of names would need rows² cells
DENSE_CELLS = 1 << 24  # a sparse matrix with more cells than this stays sparse
# The GPU flushes float32 subnormals to zero and the CPU does not; no square of a gap in this range is one.
_SMALLEST, _LARGEST = 1e-9, 1e15
_TALL_ROWS = 10_000
_NORMAL_SPREAD = 3.3  # standard deviations from the 5th to the 95th percentile


@dataclass(frozen=True)
class Preparation:
    """Learned from training rows. Column j of the table becomes prepared columns `starts[j]:starts[j + 1]`.

    Numbers are standardised in float64 before the cast to float32, which keeps a column with a large offset
    intact. Dummies stay 0 or 1: two different categories are then as far apart as two random numbers.
    """

    fill: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    constant: np.ndarray
    levels: dict[int, np.ndarray]  # the categories that have a dummy; None stands for a missing cell
    starts: np.ndarray
    fences: Fences

    @classmethod
    def learn(cls, features: Features, rows: np.ndarray, clips: bool = True) -> Self:
        fences = Fences.none(features.n_columns)
        if _stays_sparse(features):
            fill, centre, scale = _sparse_statistics(features, rows)
        else:
            fill, centre, scale = _dense_statistics(features, rows, fences if clips else None)
        constant, levels = scale == 0, {}
        for column, categories in features.categories.items():
            codes = np.nan_to_num(features.numbers[rows, column], nan=len(categories)).astype(np.intp)
            counts = np.bincount(codes)
            commonest = np.sort(np.argsort(-counts, kind="stable")[:MOST_CATEGORIES])
            levels[column] = np.append(categories, np.array([None]))[commonest[counts[commonest] > 0]]
            constant[column] = len(levels[column]) == 1
        return cls(
            fill,
            centre,
            np.where(scale == 0, 1.0, scale),
            constant,
            levels,
            _starts(len(fill), levels),
            fences,
        )

    @classmethod
    def unchanged(cls, n_columns: int) -> Self:
        zeros = np.zeros(n_columns)
        return cls(
            zeros + np.nan, zeros, zeros + 1, zeros > 0, {}, _starts(n_columns, {}), Fences.none(n_columns)
        )

    def only(self, columns: np.ndarray) -> Self:
        """The preparation of a table that has just these columns."""
        levels = {new: self.levels[old] for new, old in enumerate(columns.tolist()) if old in self.levels}
        arrays = (self.fill[columns], self.centre[columns], self.scale[columns], self.constant[columns])
        return type(self)(*arrays, levels, _starts(len(columns), levels), self.fences.only(columns))

    def unscaled(self) -> Self:
        """The encoding alone."""
        return replace(
            self,
            centre=np.zeros_like(self.centre),
            scale=np.ones_like(self.scale),
            fences=Fences.none(len(self.fill)),
        )

    @property
    def owners(self) -> np.ndarray:
        """The table column of each prepared column."""
        return np.repeat(np.arange(len(self.fill)), np.diff(self.starts))

    @cached_property
    def background(self) -> np.ndarray:
        """What a zero becomes in each column of a table of numbers."""
        zeros = np.zeros((len(self.fill), 1))
        self.fences.clip(zeros)
        return _in_safe_range((zeros[:, 0] - self.centre) / self.scale * ~self.constant).astype(np.float32)

    def expand(self, columns: np.ndarray) -> np.ndarray:
        """The prepared columns of these table columns."""
        return np.flatnonzero(np.isin(self.owners, columns)) if self.levels else columns

    def apply(self, features: Features, rows: np.ndarray, keep_sparse: bool | None = None) -> Any:
        """float32 [prepared columns, rows]: a CSR matrix for a large sparse table, else a dense array."""
        for column in features.categories.keys() - self.levels.keys():
            if len(features.categories[column]):
                raise ValueError(f"{features.describe(column)} holds text, but held numbers in training")
        if _stays_sparse(features) if keep_sparse is None else keep_sparse:
            return self._apply_sparse(features, rows)
        require_host_bytes(4 * int(self.starts[-1]) * len(rows), "The prepared table")
        values = np.zeros((self.starts[-1], len(rows)), np.float32)
        for block in _column_blocks(features, rows):
            part = _dense_block(features, rows, block)
            np.copyto(part, self.fill[block, None], where=np.isnan(part))
            self.fences.only(block).clip(part)
            part -= self.centre[block, None]
            part /= self.scale[block, None]
            part[self.constant[block]] = 0
            values[self.starts[block]] = _in_safe_range(part)
        for column, levels in self.levels.items():
            codes, distinct = pd.factorize(features.numbers[rows, column])  # a missing cell gets -1
            if column in features.categories:
                distinct = features.categories[column][distinct.astype(np.intp)]
            known = {level: index for index, level in enumerate(levels)}
            found = np.array([known.get(cell, -1) for cell in [*distinct, None]])[codes]
            values[self.starts[column] : self.starts[column + 1]] = found == np.arange(len(levels))[:, None]
        return values

    def find_wild_cells(self, features: Features, rows: np.ndarray) -> list[tuple[int, int, float]]:
        """The column, row and value of each cell that `apply` clips."""
        found: list[tuple[int, int, float]] = []
        for block in () if _stays_sparse(features) else _column_blocks(features, rows):
            part = _dense_block(features, rows, block)
            columns, places = np.nonzero(self.fences.only(block).are_wild(part))
            found += zip(
                (block.start + columns).tolist(),
                rows[places].tolist(),
                part[columns, places].tolist(),
                strict=True,
            )
        return found

    def find_far_columns(self, features: Features) -> list[tuple[int, float]]:
        """Columns of new rows that lie far from the training rows, as other units do; with their medians."""
        found = []
        for column in np.flatnonzero(~self.constant).tolist() if not features.is_sparse else ():
            cells = features.numbers[:, column].astype(float)
            if (
                column in self.levels
                or column in features.categories
                or not len(cells := cells[~np.isnan(cells)])
            ):
                continue
            shift = abs(np.median(cells) - self.fill[column]) / self.scale[column]
            # A smaller unit can also squeeze the values together without moving them far.
            spread = np.ptp(np.quantile(cells, [0.05, 0.95])) / (_NORMAL_SPREAD * self.scale[column])
            has_spread = len(np.unique(cells)) >= 15
            if shift > 2.5 + 4 / np.sqrt(len(cells)) or (has_spread and not 1 / 8 < spread < 4):
                found.append((column, float(np.median(cells))))
        return found

    def _apply_sparse(self, features: Features, rows: np.ndarray) -> Any:
        values = _sparse_columns(features, rows)
        owner = np.repeat(np.arange(features.n_columns), np.diff(values.indptr))
        filled = np.where(np.isnan(values.data), self.fill[owner], values.data)
        values.data = _in_safe_range(filled / self.scale[owner] * ~self.constant[owner])
        return values.astype(np.float32)

    def snap_categories(self, values: np.ndarray) -> None:
        """Give each row of prepared `values` exactly one category a column: the one it is nearest to."""
        for column in self.levels:
            dummies = values[self.starts[column] : self.starts[column + 1]]
            dummies[:] = dummies.argmax(axis=0) == np.arange(len(dummies))[:, None]

    def restore(self, values: Any) -> Any:
        """Prepared `values` back in the table's units, [rows, columns]: a DataFrame if any is text."""
        if sparse.issparse(values):
            return values.T.multiply(self.scale).tocsr()
        numbers = values[self.starts[:-1]].T * self.scale + self.centre
        # Centring in float32 blurs a zero, and models of counts refuse what falls just below it.
        numbers[np.abs(numbers) < 1e-6 * np.abs(self.centre)] = 0
        if not self.levels:
            return numbers
        frame = pd.DataFrame(numbers)
        for column, levels in self.levels.items():
            frame[column] = levels[values[self.starts[column] : self.starts[column + 1]].argmax(axis=0)]
        return frame


def _starts(n_columns: int, levels: dict[int, np.ndarray]) -> np.ndarray:
    widths = np.ones(n_columns, np.int64)
    widths[list(levels)] = [len(found) for found in levels.values()]
    return np.append(0, widths.cumsum())


def _stays_sparse(features: Features) -> bool:
    return features.is_sparse and features.n_rows * features.n_columns > DENSE_CELLS


def _in_safe_range(values: np.ndarray) -> np.ndarray:
    values[np.abs(values) < _SMALLEST] = 0
    return np.clip(values, -_LARGEST, _LARGEST, out=values)


def _column_blocks(features: Features, rows: np.ndarray) -> Iterator[slice]:
    """Small blocks stay in the cache, but those of a tall table would be too narrow to read quickly."""
    return blocks(features.n_columns, len(rows) * (1 if len(rows) > _TALL_ROWS else 4))


def _dense_block(features: Features, rows: np.ndarray, block: slice) -> np.ndarray:
    """A float64 copy, [columns, rows]."""
    part = features.numbers[:, block][rows]
    return np.array((part.toarray() if features.is_sparse else part).T, np.float64, order="C")


def _sparse_columns(features: Features, rows: np.ndarray) -> Any:
    columns = sparse.csr_array(sparse.csr_array(take(features.numbers, rows)).T, dtype=np.float64)
    columns.sum_duplicates()
    return columns


def _dense_statistics(features: Features, rows: np.ndarray, fences: Fences | None) -> np.ndarray:
    """The fill, centre and scale of each column. `fences` is filled in on the way."""
    fill, centre, scale = statistics = np.zeros((3, features.n_columns))
    for block in _column_blocks(features, rows):
        part = _dense_block(features, rows, block)
        ordered, missing = np.sort(part, axis=1), np.isnan(part)  # NaN sorts last
        present, each = len(rows) - missing.sum(axis=1), np.arange(len(part))
        fill[block] = np.nan_to_num(ordered[each, (present - 1) // 2] / 2 + ordered[each, present // 2] / 2)
        np.copyto(part, fill[block, None], where=missing)
        if fences is not None:
            present[np.isin(each + block.start, list(features.categories))] = 1  # codes have no outliers
            fences.limits[:, block], fences.stand_ins[:, block] = learn_fences(ordered, present, fill[block])
            fences.only(block).clip(part)
        # From the median and in units of the range, a constant column is exactly 0 and nothing overflows.
        part -= fill[block, None]
        reach = np.abs(part).max(axis=1)
        part /= np.where(reach > 0, reach, 1)[:, None]
        centre[block], scale[block] = fill[block] + reach * part.mean(axis=1), reach * part.std(axis=1)
    return statistics


def _sparse_statistics(features: Features, rows: np.ndarray) -> np.ndarray:
    columns = _sparse_columns(features, rows)
    stored = np.diff(columns.indptr)
    owner = np.repeat(np.arange(features.n_columns), stored)
    fill, _, scale = statistics = np.zeros((3, features.n_columns))
    missing = np.isnan(columns.data)
    gaps = np.bincount(owner[missing], minlength=len(fill))
    for column in np.flatnonzero((2 * stored >= len(rows)) & (gaps < len(rows))):  # elsewhere the median is 0
        fill[column] = np.nanmedian(columns[[column]].toarray())
    shifted = np.where(missing, 0, columns.data - fill[owner])
    zeros = len(rows) - stored
    mean = (np.bincount(owner, shifted, len(fill)) - zeros * fill) / len(rows)
    squares = np.bincount(owner, (shifted - mean[owner]) ** 2, len(fill)) + zeros * (fill + mean) ** 2
    scale[:] = np.sqrt(squares / len(rows))
    return statistics
