"""Reading the columns that a user names in a constraint."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


class Columns:
    """Finds columns by name or position. Where any name is an integer, integers are names, not positions."""

    def __init__(self, n_features: int, names: Sequence[Any] | np.ndarray | None) -> None:
        if names is not None and len(names) != n_features:
            raise ValueError(f"there are {len(names)} column names for {n_features} columns")
        self.n_features = n_features
        self.names = [] if names is None else names.tolist() if isinstance(names, np.ndarray) else list(names)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _integer_names(self) -> bool:
        return any(isinstance(name, Integral) for name in self._places)

    def find_all(self, columns: Any, parameter: str) -> np.ndarray:
        """Positions from one column, a list of columns, or a boolean for each column."""
        columns = list(columns) if _is_list(columns) else [columns]
        if columns and all(isinstance(column, bool | np.bool_) for column in columns):
            if len(columns) != self.n_features:
                raise ValueError(f"{parameter} has {len(columns)} booleans for {self.n_features} columns")
            return np.flatnonzero(columns)
        return np.array([self._find(column, parameter) for column in columns], np.int64)

    def first_of_group(self, feature_groups: Any) -> np.ndarray:
        """For each column, the first column of its group; a column in no group stands alone."""
        groups = feature_groups.values() if isinstance(feature_groups, Mapping) else feature_groups
        if not _is_list(groups) or not all(map(_is_list, groups := list(groups))):
            raise ValueError(
                "feature_groups must be a list or dict of lists of columns, such as [[0, 1], [4, 5]]"
            )
        first, grouped = np.arange(self.n_features), np.zeros(self.n_features, bool)
        for group in groups:
            members = self.find_all(group, "feature_groups")
            if len(repeated := members[grouped[members]]):
                name = self.names[repeated[0]] if self.names else int(repeated[0])
                raise ValueError(f"feature_groups puts column {name!r} in more than one group")
            first[members], grouped[members] = members.min(initial=self.n_features), True
        return first

    def _find(self, column: Any, parameter: str) -> int:
        if isinstance(column, bool | np.bool_ | list | set | dict | np.ndarray):
            raise ValueError(
                f"{parameter} holds {column!r}, which is neither a column's name nor its position"
            )
        if isinstance(column, Integral) and not self._integer_names:
            if not -self.n_features <= int(column) < self.n_features:
                raise ValueError(
                    f"{parameter} names column {column}, but there are {self.n_features} columns"
                )
            return int(column) % self.n_features
        if column in self._places:
            return self._places[column]
        if not self.names:
            raise ValueError(
                f"{parameter} names column {column!r}, but the columns have no names; give positions"
            )
        close = get_close_matches(str(column), map(str, self.names), n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"{parameter} names an unknown column {column!r}.{hint}")
