"""Takes columns out of a source: as features for the models, or as the file has them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from swarmfs.files.messages import ReadError, listed, option
from swarmfs.files.source import Source
from swarmfs.text import as_text


def features_of(
    source: Source, columns: np.ndarray, rows: np.ndarray, categories: list[int]
) -> pd.DataFrame | sparse.csr_matrix:
    numeric_categories = [
        column for column in np.intersect1d(categories, columns) if not source.is_text[column]
    ]
    if not source.is_sparse:
        frame = source.frame(columns)
        for column in numeric_categories:
            frame[source.names[column]] = frame[source.names[column]].astype("category")
        return frame.iloc[rows].reset_index(drop=True)

    # A matrix holds only numbers. Codes do for two categories, but would put more in a false order.
    matrix = source.values[rows][:, columns]
    many_codes = np.unique(matrix.indices[matrix.data > 1])
    words = [column for column in columns[many_codes] if source.is_text[column]] + numeric_categories
    if words:
        raise ReadError(
            f"{source.path}: a sparse table cannot hold features with more than two categories, such as "
            f"{listed([source.names[column] for column in words])}. Leave them out with {option('drop')}, "
            "or save the file in a dense format."
        )
    return matrix


def as_written(source: Source, names: Sequence[str]) -> pd.DataFrame:
    wanted = set(names)
    source.refuse_duplicates(column for column, name in enumerate(source.names) if name in wanted)
    positions = {name: column for column, name in enumerate(source.names)}
    # In a file that we wrote, a name such as =A1 has an apostrophe in front.
    positions = {name: positions[as_text(name)] for name in names if as_text(name) in positions} | positions
    absent = [name for name in names if name not in positions]
    for name in absent:
        if not (source.absent_is_zero and re.fullmatch(r"x\d+", name)):
            raise source.unknown(
                name, f"one of {len(absent):,} that it lacks" if absent[1:] else "which is needed"
            )
    present = [name for name in names if name in positions]
    frame = source.written([positions[name] for name in present]).set_axis(present, axis=1)
    return frame.reindex(columns=list(names), fill_value=0) if absent else frame
