"""Finds the target and the groups: in the table itself, or in a second file."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from swarmfs.files.columns import find_ids, refuse_infinite, refuse_stray_words
from swarmfs.files.join import refuse_conflicts
from swarmfs.files.messages import ReadError, counted, listed, option, quoted
from swarmfs.files.names import is_target_name
from swarmfs.files.source import Source, matching


@dataclass(frozen=True)
class LabelSource:
    """The file that holds the target, which may be the table itself."""

    source: Source
    rows: np.ndarray  # for each row of the table, its row here, or -1
    key: int | None = None  # the ID column, in a second file


@dataclass(frozen=True)
class Outcome:
    y: np.ndarray
    target_name: str
    how_chosen: str
    is_nominal: bool  # by the user's word
    groups: np.ndarray | None
    group_name: str | None
    rows: np.ndarray  # the table's rows that have a label
    columns: set[int]  # the table's columns that hold the target or the groups


def find_outcome(
    table: Source,
    labels: LabelSource,
    target: str | None,
    group: str | None,
    nominal: list[str],
    left_out: Collection[int],
    ids: Collection[int],
) -> Outcome:
    owner = labels.source
    group_owner = owner if group in owner.names and group not in table.names else table
    group_column = None if group is None else group_owner.find(group, "group")
    own_group = [group_column] if group_column is not None and group_owner is owner else []
    if labels.key is None:
        column, how = _choose_target(owner, target, {*left_out, *own_group}, ids)
    else:
        column, how = _choose_target(owner, target, {labels.key, *own_group}, find_ids(owner))
        for joined in [column, *own_group]:
            refuse_conflicts(owner, labels.key, joined)
    name = owner.names[column]
    if column in own_group:
        raise ReadError(f"{owner.path}: {quoted(name)} cannot be both the target and the group.")

    values = _own_values(owner, column)
    is_nominal = any(matching(pattern, [name]) for pattern in nominal)
    refuse_infinite(owner, np.array([column]))
    if not is_nominal:
        refuse_stray_words(owner, np.array([column]))
        _refuse_misspelled_labels(owner, column, values)
    rows = np.flatnonzero((labels.rows >= 0) & values.notna().to_numpy()[labels.rows])
    if not len(rows):
        raise ReadError(f"{owner.path}: the target, {quoted(name)}, is missing in every row.")

    columns = {column} if owner is table else set()
    groups = group_name = None
    if group_column is not None:
        groups = _groups(group_owner, group_column, labels.rows[rows] if own_group else rows)
        group_name = group_owner.names[group_column]
        columns |= {group_column} if group_owner is table else set()
    y = _as_array(values.iloc[labels.rows[rows]])
    if is_nominal and y.dtype.kind == "f":  # to a model, 0.5 would be a quantity
        y = y.astype(str).astype(object)
    return Outcome(y, name, how, is_nominal, groups, group_name, rows, columns)


def _choose_target(
    source: Source, name: str | None, taken: Collection[int], ids: Collection[int]
) -> tuple[int, str]:
    """The target's column and how it was chosen. `taken` columns have another role."""
    if name is not None:
        return source.find(name, "target"), "as asked"
    free = [column for column in range(len(source.names)) if column not in taken]
    marked = [column for column in source.target_candidates if column not in taken]
    if len(marked) == 1:
        return marked[0], "marked by the format"
    usable = [column for column in free if column not in ids]
    if not usable:
        raise ReadError(
            f"{source.path} has no column that could be the target. Name it as {option('target')}."
        )
    obvious = marked or [column for column in free if is_target_name(source.names[column])]
    last = usable[-1]
    if last in obvious and not marked:
        return last, "by its name"
    folded = [other.casefold() for other in source.names]
    if len(obvious) == 1 and folded[obvious[0]] == "y" and "x" in folded:
        obvious.append(last)  # beside x, y may be a coordinate
    if len(obvious) > 1:
        choices = listed([source.names[column] for column in obvious])
        raise ReadError(
            f"{source.path}: the target could be any of {choices}. Name it as {option('target')}."
        )
    if obvious:
        return obvious[0], "by its name"
    return last, "the last column" if last == len(source.names) - 1 else "the last column not left out"


def _own_values(source: Source, column: int) -> pd.Series:
    """The user's own labels or groups, with NaN where there is none."""
    values = source.frame([column]).iloc[:, 0]
    if source.is_text[column]:
        return values
    beyond_floats = 2**53 <= values.abs().max() < np.inf
    if column in source.zero_padded or (beyond_floats and source.keys(column).dropna().str.isdigit().all()):
        return source.keys(column)
    stored = source.written([column]).iloc[:, 0]
    return stored if stored.dtype == bool else values


def _as_array(values: pd.Series) -> np.ndarray:
    """Labels that were floats only because some were missing become integers again."""
    array = values.to_numpy(copy=True)
    is_whole = array.dtype.kind == "f" and ((array % 1 == 0) & (np.abs(array) <= 2**53)).all()
    return array.astype(np.int64) if is_whole else array


def _refuse_misspelled_labels(source: Source, column: int, values: pd.Series) -> None:
    """Benign, benign and a last line that ends in "beni" must not become three classes."""
    if not source.is_text[column] or source.word_numbers is None or values.isna().all():
        return
    labels = values.dropna().drop_duplicates()
    plain = labels.str.normalize("NFKC").str.casefold().str.rstrip(".")
    repeats = plain[plain.duplicated() & (plain.str.len() > 2)]  # the genotypes Aa and aa do differ
    if len(repeats):
        row, other, cause = repeats.index[0], labels[plain == repeats.iloc[0]].iloc[0], "another spelling of"
    else:
        row, cause = labels.index[-1], "cut short from"
        longer = labels[labels.str.startswith(labels[row])].iloc[:-1]
        is_last_cell = (row, column) == (source.n_rows - 1, len(source.names) - 1)
        if not (source.ends_mid_line and is_last_cell and len(longer)):
            return
        other = longer.iloc[0]
    raise ReadError(
        f"{source.place(row, column)}: the label {quoted(labels[row])} seems to be {cause} {quoted(other)}. "
        f"Correct it, or name the target as {option('nominal')} if they are different classes."
    )


def _groups(source: Source, column: int, rows: np.ndarray) -> np.ndarray:
    values = _own_values(source, column).iloc[rows]
    if values.isna().any():
        raise ReadError(
            f"{source.place(rows[values.isna().argmax()], column)}: the group is missing "
            f"({counted(values.isna().sum(), 'such row')}). Every labelled row needs one."
        )
    return _as_array(values)
