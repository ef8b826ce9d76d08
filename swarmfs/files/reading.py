"""`read_table` gives each column a role; `read_columns` gives columns back as they are."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from swarmfs.files.columns import find_ids, refuse_infinite, refuse_stray_words
from swarmfs.files.features import as_written, features_of
from swarmfs.files.formats import load
from swarmfs.files.leaks import find_leaks
from swarmfs.files.messages import ReadError, counted, listed, option, quoted
from swarmfs.files.source import Layout, Source, count_cells, matching
from swarmfs.files.table import Table
from swarmfs.files.target import choose_target, join, label_values, refuse_conflicts

Names = str | Iterable[str]
_DROPPED = "as asked"


def read_table(
    path: str | os.PathLike[str],
    target: str | None = None,
    *,
    group: str | None = None,
    drop: Names = (),
    not_id: Names = (),
    nominal: Names = (),
    labels: str | os.PathLike[str] | None = None,
    id_column: str | None = None,
    features_in_rows: bool = False,
    format: str | None = None,
    sheet: str | int | None = None,
    matrix: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | int | None = None,
    skip_lines: Iterable[int] = (),
    encoding: str | None = None,
    missing: Names = (),
) -> Table:
    """Read features and a target from a CSV, Excel, Parquet, ARFF, MATLAB, LIBSVM or .npz file.

    ID columns and rows with no label are left out. `Table.describe` says what was read.

    Parameters
    ----------
    target : the column to predict. By default, the one that the format or an obvious name marks, else the last.
    group : the column whose rows must stay together in a split, such as a patient's visits.
    drop : names or glob patterns of columns to leave out.
    not_id : names or patterns of features that were taken for IDs.
    nominal : names or patterns of columns whose values are categories, even if they are numbers.
    labels : a second file that holds the target, and perhaps the group. Rows are joined by ID.
    id_column : the column to join on, in either file or both.
    features_in_rows : each row is a feature and each column a sample.
    format : "csv", "excel", "parquet", "arff", "mat", "libsvm" or "npz". By default the suffix decides.
    sheet : a worksheet's name, or its number from 1. By default, the first that is not empty.
    matrix : the variable of a MATLAB or .npz file that holds the features.
    separator, decimal : the field separator and the decimal mark. By default the content decides.
    header : the number of the line that holds the names, from 1; 0 or False if there is none.
    skip_lines : the numbers of lines to pass over, such as a line of units.
    encoding : of a text file; UTF-8 by default.
    missing : further markers of a missing cell in a text file or worksheet, such as "ND" or -999.

    Raises
    ------
    ReadError (a ValueError) or MissingFileError (a FileNotFoundError), naming the file and the place.
    """
    skipped, markers = [int(line) for line in skip_lines], _as_list(missing)
    layout = Layout(
        format, features_in_rows, sheet, matrix, separator, decimal, header, skipped, encoding, markers
    )
    source = load(os.fspath(path), layout, target)
    left_out = dict.fromkeys(_select(source, drop, "drop"), _DROPPED)
    categories = _select(source, nominal, "nominal", optional=_as_list(target) if labels else [])
    forced = _select(source, not_id, "not_id") + categories
    ids = {column: why for column, why in find_ids(source).items() if column not in forced}
    n_missing = count_cells(source.values, np.isnan)
    for column in source.unnamed if len(source.unnamed) < len(source.names) else ():
        if n_missing[column] > source.n_rows / 2:
            left_out.setdefault(column, "no name and few values")

    # `owner` is the file that holds the target, and `owner_rows` its row for each row of the data.
    owner, owner_rows, keys = source, np.arange(source.n_rows), []
    if labels is not None:
        owner = load(os.fspath(labels), Layout(encoding=encoding, missing=markers), target)
        our_key, their_key, owner_rows = join(source, ids, owner, id_column)
        ids.setdefault(our_key, "the ID that joins the labels")
        keys = [their_key]
        source.notes.append(
            f"Labels come from {owner.path}, whose {quoted(owner.names[their_key])} matches "
            f"{quoted(source.names[our_key])} in {counted((owner_rows >= 0).sum(), 'row')}."
        )
    elif id_column is not None:
        ids.setdefault(source.find(id_column, "id_column"), "an ID, as asked")

    group_owner = owner if group in owner.names and group not in source.names else source
    group_columns = [] if group is None else [group_owner.find(group, "group")]
    taken = {*keys, *(group_columns if group_owner is owner else ()), *(left_out if owner is source else ())}
    target_column, how = choose_target(owner, target, taken, ids if owner is source else find_ids(owner))
    target_name = owner.names[target_column]
    if group_owner is owner and target_column in group_columns:
        raise ReadError(f"{owner.path}: {quoted(target_name)} cannot be both the target and the group.")
    is_nominal = any(matching(pattern, [target_name]) for pattern in _as_list(nominal))
    if not is_nominal:
        refuse_stray_words(owner, np.array([target_column]))
    refuse_infinite(owner, np.array([target_column]))
    for column in [target_column, *(group_columns if group_owner is owner else ())] if keys else ():
        refuse_conflicts(owner, keys[0], column)

    all_labels = label_values(owner, target_column)
    rows = np.flatnonzero((owner_rows >= 0) & all_labels.notna().to_numpy()[owner_rows])
    if not len(rows):
        raise ReadError(f"{owner.path}: the target, {quoted(target_name)}, is missing in every row.")
    y = _tidy(all_labels.iloc[owner_rows[rows]])
    groups = None
    if group_columns:
        groups = _groups(group_owner, group_columns[0], owner_rows[rows] if group_owner is owner else rows)

    roles = {*([target_column] if owner is source else ()), *(group_columns if group_owner is source else ())}
    values = source.values if len(rows) == source.n_rows else source.values[rows]
    n_missing = count_cells(values, np.isnan)
    left_out = dict.fromkeys(np.flatnonzero(n_missing == len(rows)).tolist(), "no values") | ids | left_out
    left_out |= {
        column: "the target's name" for column, name in enumerate(source.names) if name == target_name
    }
    source.refuse_duplicates(
        column for column in range(len(source.names)) if left_out.get(column) != _DROPPED
    )
    left_out = {column: why for column, why in sorted(left_out.items()) if column not in roles}
    columns = np.setdiff1d(np.arange(len(source.names)), np.array([*left_out, *roles], int))
    if not len(columns):
        gone = [f"{source.names[column]}: {why}" for column, why in left_out.items()]
        raise ReadError(
            f"{source.path} has no features beside the target, {quoted(target_name)}. "
            + (
                f"Left out: {listed(gone)}; see {option('not_id')}."
                if gone
                else f"Check {option('separator')}."
            )
        )
    refuse_stray_words(source, np.setdiff1d(columns, np.array(categories, int)))
    refuse_infinite(source, columns)
    X, feature_names = features_of(source, columns, rows, categories)

    id_columns = [column for column in ids if left_out.get(column) == ids[column]]
    is_text = source.is_text[columns] | np.isin(columns, categories)
    summary = {
        "path": os.fspath(path),
        "layout": asdict(layout),
        "n_rows": len(rows),
        "n_features": len(feature_names),
        "n_text_features": int(is_text.sum()),
        "sparse": sparse.issparse(X),
        "target": target_name,
        "target_chosen": how,
        "group": group_owner.names[group_columns[0]] if group_columns else None,
        "n_groups": None if groups is None else len(set(groups)),
        "id_columns": [source.names[column] for column in id_columns],
        "left_out": [{"column": name, "reason": "annotates the features"} for name in source.annotations]
        + [{"column": source.names[column], "reason": why} for column, why in left_out.items()],
        "n_rows_dropped": source.n_rows - len(rows),
        "n_missing_cells": int(n_missing[columns].sum()),
        "missing_cells": {source.names[j]: int(n_missing[j]) for j in columns[n_missing[columns] > 0]},
        "notes": source.notes,
        "warnings": _repeated_ids(source, id_columns, rows) if groups is None else [],
    }
    _add_target_facts(summary, y, is_nominal, values[:, columns], is_text, [source.names[j] for j in columns])
    id_frame = source.written(id_columns).iloc[rows].reset_index(drop=True)
    reader = partial(as_written, source)
    return Table(X, y, groups, feature_names, target_name, summary["group"], id_frame, rows, summary, reader)


def read_columns(
    path: str | os.PathLike[str], names: Sequence[str] | None = None, *, with_ids: bool = False, **layout: Any
) -> pd.DataFrame:
    """The named columns of a file, or all of them, with every row and no value changed.

    Cells of a text file or worksheet stay text, so 007, 1.50 and NA can be written back as they were. No
    target is needed. `with_ids` puts the file's ID columns first. `layout` takes the options of `read_table`
    from `features_in_rows` on. Only the named columns of a sparse file are made dense.
    """
    options = Layout(**layout)
    source = load(os.fspath(path), replace(options, missing=_as_list(options.missing)))
    wanted = source.names if names is None else list(names)
    id_names = [source.names[column] for column in find_ids(source)] if with_ids else []
    return as_written(source, [name for name in id_names if name not in wanted] + wanted)


def _as_list(names: Any) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in ([names] if np.isscalar(names) else names)]


def _select(source: Source, patterns: Names, keyword: str, optional: Sequence[str] = ()) -> list[int]:
    """A pattern that matches nothing is refused: a misspelled `drop` would leave a leak in."""
    columns = []
    for pattern in _as_list(patterns):
        found = matching(pattern, source.names)
        if found or not matching(pattern, [*source.annotations, *optional]):
            columns += found or [source.find(pattern, keyword)]
    return columns


def _tidy(values: pd.Series) -> np.ndarray:
    """Labels that were floats only because some were missing become integers again."""
    array = values.to_numpy(copy=True)
    is_whole = array.dtype.kind == "f" and ((array % 1 == 0) & (np.abs(array) <= 2**53)).all()
    return array.astype(np.int64) if is_whole else array


def _groups(source: Source, column: int, rows: np.ndarray) -> np.ndarray:
    values = label_values(source, column).iloc[rows]
    if values.isna().any():
        raise ReadError(
            f"{source.place(rows[values.isna().argmax()], column)}: the group is missing "
            f"({counted(values.isna().sum(), 'such row')}). Every labelled row needs one."
        )
    return _tidy(values)


def _repeated_ids(source: Source, id_columns: list[int], rows: np.ndarray) -> list[str]:
    distinct = {column: source.keys(column).iloc[rows].dropna() for column in id_columns}
    return [
        f"{quoted(source.names[column])} has {keys.nunique():,} values in {len(keys):,} rows. If rows that share "
        f"one belong together, name it as {option('group')}, or held-out scores will be too high."
        for column, keys in distinct.items()
        if not keys.is_unique
    ]


def _add_target_facts(
    summary: dict[str, Any],
    y: np.ndarray,
    is_nominal: bool,
    values: Any,
    is_text: np.ndarray,
    names: list[str],
) -> None:
    codes, distinct = pd.factorize(y, sort=True)
    few_whole_numbers = y.dtype.kind == "i" and len(distinct) <= max(2, min(50, len(y) / 2))
    is_classes = is_nominal or few_whole_numbers or y.dtype.kind in "Ob"
    classes = zip(distinct.tolist(), np.bincount(codes).tolist(), strict=True)
    summary["classes"] = [{"label": label, "rows": count} for label, count in classes] if is_classes else None
    summary["target_range"] = None if is_classes else distinct[[0, -1]].tolist()
    summary["leaks"] = [
        {"column": names[leak.column], "could_be_chance": leak.could_be_chance}
        for leak in find_leaks(values, is_text, codes, is_classes)
    ]
    if y.dtype == object:
        spellings = pd.Series(distinct).str.normalize("NFKC").str.casefold().str.rstrip(".")
        if alike := distinct[spellings.duplicated(keep=False).to_numpy()].tolist():
            summary["warnings"].append(
                f"The labels {listed(alike)} look alike, but count as different classes."
            )
