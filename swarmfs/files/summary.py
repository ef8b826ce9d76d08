"""The facts of a reading, as data that JSON can hold."""

from typing import Any

import numpy as np
import pandas as pd

from swarmfs.files.leaks import find_leaks
from swarmfs.files.messages import option, quoted
from swarmfs.files.source import Source, count_cells
from swarmfs.files.target import Outcome


def summarise(
    source: Source,
    outcome: Outcome,
    columns: np.ndarray,
    categories: list[int],
    left_out: dict[int, str],
    id_columns: list[int],
) -> dict[str, Any]:
    values = source.values[np.ix_(outcome.rows, columns)]
    names = [source.names[column] for column in columns]
    is_text = source.is_text[columns] | np.isin(columns, categories)
    n_missing = count_cells(values, np.isnan)
    codes, labels = pd.factorize(outcome.y, sort=True)
    # This decides only how the target is described. The selector chooses the task.
    few_whole_numbers = labels.dtype.kind == "i" and len(labels) <= max(2, min(50, len(codes) / 2))
    is_classes = outcome.is_nominal or few_whole_numbers or labels.dtype.kind in "Ob"
    classes = zip(labels.tolist(), np.bincount(codes).tolist(), strict=True)
    annotations = dict.fromkeys(source.annotations, "text about the features")
    reasons = [*annotations.items(), *((source.names[column], why) for column, why in left_out.items())]
    return {
        "n_rows": len(codes),
        "n_features": len(columns),
        "n_text_features": int(is_text.sum()),
        "sparse": source.is_sparse,
        "n_unnamed": source.n_unnamed,
        "decimal": source.decimal,
        "target": outcome.target_name,
        "target_is_nominal": outcome.is_nominal,
        "target_chosen": outcome.how_chosen,
        "classes": [{"label": label, "rows": count} for label, count in classes] if is_classes else None,
        "target_range": None if is_classes else labels[[0, -1]].tolist(),
        "group": outcome.group_name,
        "n_groups": None if outcome.groups is None else len(set(outcome.groups)),
        "id_columns": [source.names[column] for column in id_columns],
        "left_out": [{"column": name, "reason": why} for name, why in reasons],
        "n_rows_dropped": source.n_rows - len(codes),
        "n_missing_cells": int(n_missing.sum()),
        "missing_cells": {names[column]: int(n_missing[column]) for column in np.flatnonzero(n_missing)},
        "leaks": [
            {"column": names[leak.column], "could_be_chance": leak.could_be_chance}
            for leak in find_leaks(values, is_text, codes, is_classes)
        ],
        "notes": source.notes,
        "warnings": _repeated_ids(source, id_columns, outcome.rows) if outcome.groups is None else [],
    }


def _repeated_ids(source: Source, id_columns: list[int], rows: np.ndarray) -> list[str]:
    identities = {source.names[column]: source.keys(column).iloc[rows].dropna() for column in id_columns}
    return [
        f"{quoted(name)} has {keys.nunique():,} values in {len(keys):,} rows. If rows that share one belong "
        f"together, name it as {option('group')}, or held-out scores will be too high."
        for name, keys in identities.items()
        if not keys.is_unique
    ]
