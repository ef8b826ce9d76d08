"""Cells that lie far beyond all the rest of their column, such as a -999 that stands for a missing value.

Left as it is, one such cell sets the column's scale, and the column's true differences shrink to nothing.
"""

from typing import NamedTuple, Self

import numpy as np

_MOST_WILD = 0.05  # as a share of the rows, at each end
_FEWEST_VARIED = 10  # cells that differ from the median, for the column to have a known range
_GAP = 5.0  # a wild cell lies this many times the range of the rest beyond them
_MARGIN = 0.25  # it is moved to this many times that range beyond them, so it is still the most extreme


class Fences(NamedTuple):
    """A cell beyond its column's `limits` becomes the stand-in on that side. Both are [2 sides, columns]."""

    limits: np.ndarray
    stand_ins: np.ndarray

    @classmethod
    def none(cls, n_columns: int) -> Self:
        limits = np.repeat([[-np.inf], [np.inf]], n_columns, axis=1)
        return cls(limits, limits.copy())

    def only(self, columns: np.ndarray | slice) -> Self:
        return type(self)(self.limits[:, columns], self.stand_ins[:, columns])

    def are_wild(self, cells: np.ndarray) -> np.ndarray:
        """`cells` is [columns, rows]."""
        return (cells < self.limits[0, :, None]) | (cells > self.limits[1, :, None])

    def clip(self, cells: np.ndarray) -> None:
        """In place."""
        columns, rows = divmod(np.flatnonzero(self.are_wild(cells)), cells.shape[1])  # quicker than `nonzero`
        cells[columns, rows] = self.stand_ins[(cells[columns, rows] > self.limits[1, columns]) * 1, columns]


def learn_fences(ordered: np.ndarray, n_present: np.ndarray, medians: np.ndarray) -> Fences:
    """`ordered` is [columns, rows], each column sorted and with its gaps last."""
    columns = np.arange(len(ordered))[:, None]
    n_suspects = np.minimum(np.maximum(2, (_MOST_WILD * n_present).astype(int)), n_present // 8)[:, None]
    # Each end's suspects, from the innermost outward, after the last cell that is above suspicion.
    depths = np.maximum(n_suspects - np.arange(n_suspects.max() + 2), 0)
    low, high = ordered[columns, depths], ordered[columns, n_present[:, None] - 1 - depths]
    # A column that is nearly always the same, as a rare 0/1 column is, has no range to judge by.
    n_varied = (np.abs(ordered - medians[:, None]) > 0).sum(axis=1)[:, None]
    edges = []
    with np.errstate(over="ignore", invalid="ignore"):
        for sign, side, other in ((-1, low, high), (1, high, low)):
            reach = sign * (side[:, :-1] - other[:, :1])
            is_gap = (
                (sign * np.diff(side) > _GAP * reach)
                & (reach > 0)
                & (n_varied >= np.maximum(4 * depths[:, :-1], _FEWEST_VARIED))
            )
            edges.append(
                np.where(is_gap.any(axis=1), side[columns[:, 0], is_gap.argmax(axis=1)], side[:, -1])
            )
        can_judge = (edges[1] > edges[0]) & (n_suspects[:, 0] > 0) & (n_varied[:, 0] >= _FEWEST_VARIED)
        outward = np.where(can_judge, edges[1] - edges[0], np.inf) * np.array([[-1], [1]])
        inner = np.nan_to_num(edges)
        return Fences(inner + _GAP * outward, inner + _MARGIN * outward)
