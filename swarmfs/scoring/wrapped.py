"""Fitting a user's estimator on a subset of the user's own table."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from swarmfs.scoring.features import Features, take
from swarmfs.scoring.resampling import with_seed
from swarmfs.scoring.target import Target


def on_one_thread(estimator: Any) -> Any:
    """A clone for use beside others: we spread the fits over the cores, so it must not."""
    copy = clone(estimator)
    threaded = [name for name, value in copy.get_params().items() if name.endswith("n_jobs") and value]
    return copy.set_params(**dict.fromkeys(threaded, 1))


def for_columns(estimator: Any, columns: np.ndarray, names: list[Any] | None, n_columns: int) -> Any:
    """A clone for a table of only `columns`: a leading ColumnTransformer forgets those that are gone."""
    copy = first = clone(estimator)
    while hasattr(first, "steps"):
        first = first.steps[0][1]
    if hasattr(first, "transformers"):
        first.transformers = [
            (name, step, _still_there(wanted, columns, names, n_columns))
            for name, step, wanted in first.transformers
        ]
    return copy


def _still_there(wanted: Any, columns: np.ndarray, names: list[Any] | None, n_columns: int) -> Any:
    if callable(wanted):
        return wanted
    listed = [wanted] if isinstance(wanted, str | int) else wanted
    by_name = isinstance(wanted.start or wanted.stop, str) if isinstance(wanted, slice) else None
    if by_name:
        listed = (names or [])[pd.Index(names).slice_indexer(wanted.start, wanted.stop)]
    if not isinstance(listed, slice) and len(listed) and isinstance(next(iter(listed)), str):
        present = {names[column] for column in columns} if names else set()
        if unknown := set(listed) - set(names or ()):
            raise ValueError(f"the ColumnTransformer names column {unknown.pop()!r}, which X does not have")
        kept = [name for name in listed if name in present]
    else:
        positions = np.arange(n_columns)[listed if isinstance(listed, slice) else list(listed)]
        kept = np.searchsorted(columns, positions[np.isin(positions, columns)]).tolist()
    return kept[0] if kept and isinstance(wanted, str | int) else kept


def refuse_unreadable_cells(estimator: Any, features: Features, target: Target) -> None:
    """Try the estimator on a few rows with missing cells and text, which a search might reach only late."""
    gap, text = features.find(np.isnan), next(iter(features.categories), None)
    if gap is None and text is None:
        return
    rows = np.union1d(np.linspace(0, features.n_rows - 1, 200).astype(int), gap[:1] if gap else [0])
    odd = [column for column in (gap and gap[1], text) if column is not None]
    columns = np.union1d(np.arange(min(features.n_columns, 100)), odd).astype(int)
    trial = with_seed(for_columns(estimator, columns, features.names, features.n_columns), 0)
    try:
        trial.fit(take(features.native, rows, columns), target.labels(target.values[rows]))
    except Exception as error:
        kind, cause = type(estimator).__name__, str(error).splitlines()[0]
        if gap is not None and "NaN" in cause:
            raise ValueError(
                f"{features.describe(gap[1])} has missing values (NaN), which {kind} does not accept. Put an "
                "imputer before it in a pipeline, or use the built-in 'knn' or 'forest'"
            ) from error
        if text is not None and "string to float" in cause:
            raise ValueError(
                f"{features.describe(text)} holds text, which {kind} does not accept ({cause}). Put an encoder "
                "before it in a pipeline, or use the built-in 'knn' or 'forest'"
            ) from error


def append_rows(table: Any, parts: list[Any]) -> Any:
    """The user's `table`, in its own type, followed by rows from `Preparation.restore`."""
    if not parts:
        return table
    if sparse.issparse(table):
        return sparse.vstack([table, *map(sparse.csr_array, parts)], "csr")
    if isinstance(table, np.ndarray):
        return np.concatenate(
            [table.astype(object) if table.dtype.kind in "US" else table, *map(np.asarray, parts)]
        )
    added = pd.concat(map(pd.DataFrame, parts), ignore_index=True)
    if isinstance(table, pd.DataFrame):
        for column, dtype in enumerate(table.dtypes):
            if dtype.kind not in "iuf":
                added[column] = _as_type(added[column], dtype)
        return pd.concat([table, added.set_axis(table.columns, axis=1)], ignore_index=True)
    frame = nw.from_native(table, eager_only=True)
    numeric = [name for name, dtype in frame.schema.items() if dtype.is_numeric() or dtype == nw.Boolean]
    frame = frame.with_columns(nw.col(numeric).cast(nw.Float64)) if numeric else frame
    cells = {
        name: [None if pd.isna(cell) else cell for cell in added[i]] for i, name in enumerate(frame.columns)
    }
    return nw.concat([frame, nw.from_dict(cells, frame.schema, backend=frame.implementation)]).to_native()


def _as_type(cells: pd.Series, dtype: Any) -> pd.Series:
    if dtype.kind == "M":
        moments = pd.to_datetime(cells, unit="s", utc=True)
        return moments.dt.tz_convert(getattr(dtype, "tz", None))
    if dtype.kind == "m":
        return pd.to_timedelta(cells, unit="s")
    return (cells > 0.5 if dtype.kind == "b" else cells).astype(dtype)
