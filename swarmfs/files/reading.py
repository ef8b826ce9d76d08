"""`read_table` gives each column a role; `read_columns` gives columns back as they are."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from swarmfs.files.columns import find_ids, refuse_infinite, refuse_stray_words
from swarmfs.files.features import as_written, features_of
from swarmfs.files.formats import load
from swarmfs.files.join import join
from swarmfs.files.messages import ReadError, counted, listed, option, quoted
from swarmfs.files.source import Layout, Source, count_cells, matching
from swarmfs.files.summary import summarise
from swarmfs.files.table import Table
from swarmfs.files.target import LabelSource, Outcome, find_outcome

Names = str | Iterable[str]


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
    target : the column to predict. By default the format or an obvious name marks it, or it is the last.
    group : the column whose rows must stay together in a split, such as a patient's visits.
    drop : names or glob patterns of columns to leave out.
    not_id : names or patterns of features that were taken for IDs.
    nominal : names or patterns of columns whose values are categories, even if they are numbers.
    labels : a second file that holds the target, and perhaps the group. Rows are joined by ID.
    id_column : the column to join on, in either file or both.
    features_in_rows : each row is a feature and each column a sample.
    format : "csv", "excel", "parquet", "arff", "mat", "libsvm" or "npz". By default the suffix decides.
    sheet : a worksheet's name, or its number from 1. By default, the first that holds a table.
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
    layout = make_layout(
        format=format,
        features_in_rows=features_in_rows,
        sheet=sheet,
        matrix=matrix,
        separator=separator,
        decimal=decimal,
        header=header,
        skip_lines=skip_lines,
        encoding=encoding,
        missing=missing,
    )
    source = load(os.fspath(path), layout, target)
    nominal = _as_list(nominal)
    dropped = _select(source, _as_list(drop), "drop")
    label_file = None if labels is None else _load_labels(os.fspath(labels), layout, target)
    categories = _select(source, nominal, "nominal", label_file.names if label_file else ())
    forced = {*_select(source, _as_list(not_id), "not_id"), *categories}
    ids = {column: why for column, why in find_ids(source).items() if column not in forced}

    label_source = LabelSource(source, np.arange(source.n_rows))
    if label_file is not None:
        our_key, their_key, label_rows = join(source, ids, label_file, id_column)
        label_source = LabelSource(label_file, label_rows, their_key)
        ids.setdefault(our_key, "the ID that joins the labels")
        source.notes.append(
            f"Labels come from {label_file.path}, whose {quoted(label_file.names[their_key])} matches "
            f"{quoted(source.names[our_key])} in {counted((label_rows >= 0).sum(), 'row')}."
        )
    elif id_column is not None:
        ids.setdefault(source.find(id_column, "id_column"), "an ID, as asked")

    left_out = dict.fromkeys(_margin_notes(source), "no name and few values") | dict.fromkeys(
        dropped, "as asked"
    )
    outcome = find_outcome(source, label_source, target, group, nominal, left_out, ids)
    source.refuse_duplicates(sorted(set(range(len(source.names))) - set(dropped)))
    id_columns = [column for column in ids if column not in left_out and column not in outcome.columns]
    columns, left_out = _feature_columns(source, outcome, ids | left_out)
    refuse_stray_words(source, np.setdiff1d(columns, np.array(categories, int)))
    refuse_infinite(source, columns)

    summary = summarise(source, outcome, columns, categories, left_out, id_columns)
    return Table(
        X=features_of(source, columns, outcome.rows, categories),
        y=outcome.y,
        groups=outcome.groups,
        feature_names=[source.names[column] for column in columns],
        target_name=outcome.target_name,
        group_name=outcome.group_name,
        ids=source.written(id_columns).iloc[outcome.rows].reset_index(drop=True),
        rows=outcome.rows,
        summary={"path": os.fspath(path), "labels": label_file and label_file.path, "layout": asdict(layout)}
        | summary,
        _read_columns=partial(as_written, source),
    )


def read_columns(
    path: str | os.PathLike[str], names: Sequence[str] | None = None, *, with_ids: bool = False, **layout: Any
) -> pd.DataFrame:
    """The named columns of a file, or all of them, with every row and no value changed.

    Cells of a text file or worksheet stay text, so 007, 1.50 and NA can be written back as they were. No
    target is needed. `with_ids` puts the file's ID columns first. `layout` takes the options of `read_table`
    from `features_in_rows` on. Only the named columns of a sparse file are made dense.
    """
    source = load(os.fspath(path), make_layout(**layout))
    wanted = source.names if names is None else list(names)
    ids = find_ids(source) if with_ids else {}
    id_names = [source.names[column] for column in ids if column not in source.target_candidates]
    return as_written(source, [name for name in id_names if name not in wanted] + wanted)


def make_layout(skip_lines: Iterable[int] = (), missing: Names = (), **options: Any) -> Layout:
    header = options.get("header")
    if header is not None and not (isinstance(header, int) and header >= 0):
        raise ReadError(f"{option('header')} takes a line number from 1, or 0 for none, not {header!r}.")
    return Layout(skip_lines=list(map(int, _as_list(skip_lines))), missing=_as_list(missing), **options)


def _as_list(names: Any) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in ([names] if np.isscalar(names) else names)]


def _select(source: Source, patterns: list[str], keyword: str, elsewhere: Sequence[str] = ()) -> list[int]:
    """A pattern that matches nothing is refused: a misspelled `drop` would leave a leak in."""
    columns = []
    for pattern in patterns:
        found = matching(pattern, source.names)
        if found or not matching(pattern, [*source.annotations, *elsewhere]):
            columns += found or [source.find(pattern, keyword)]
    return columns


def _load_labels(path: str, layout: Layout, target: str | None) -> Source:
    try:
        return load(path, Layout(encoding=layout.encoding, missing=layout.missing), target)
    except ReadError as error:
        raise ReadError(f"{error} (A labels file takes no options but encoding and missing.)") from error


def _margin_notes(source: Source) -> list[int]:
    """Columns with no heading and a remark here and there, as people leave beside a table."""
    if len(source.unnamed) in (0, len(source.names)):
        return []
    n_missing = count_cells(source.values, np.isnan)
    return [column for column in source.unnamed if n_missing[column] > source.n_rows / 2]


def _feature_columns(
    source: Source, outcome: Outcome, left_out: dict[int, str]
) -> tuple[np.ndarray, dict[int, str]]:
    """The features, and every other column but the target and group, with the reason."""
    empty = count_cells(source.values[outcome.rows], np.isnan) == len(outcome.rows)
    copies = [column for column, name in enumerate(source.names) if name == outcome.target_name]
    left_out = dict.fromkeys(np.flatnonzero(empty).tolist(), "no values") | left_out
    left_out |= dict.fromkeys(copies, "the labels file has the target of this name")
    left_out = {column: why for column, why in sorted(left_out.items()) if column not in outcome.columns}
    columns = np.setdiff1d(np.arange(len(source.names)), np.array([*left_out, *outcome.columns], int))
    if not len(columns):
        gone = listed([f"{source.names[column]}: {why}" for column, why in left_out.items()])
        hint = (
            f"Left out: {gone}; see {option('not_id')}."
            if gone
            else f"Check {option('separator')}, or {option('sheet')} for a workbook."
        )
        raise ReadError(
            f"{source.path} has no features beside the target, {quoted(outcome.target_name)}. {hint}"
        )
    return columns, left_out
