"""Matches the rows of a table with those of a labels file, by ID."""

import numpy as np
import pandas as pd

from swarmfs.files.columns import ROW_NUMBERS, find_ids
from swarmfs.files.messages import ReadError, listed, option, quoted
from swarmfs.files.source import Source


def join(
    data: Source, data_ids: dict[int, str], labels: Source, id_column: str | None
) -> tuple[int, int, np.ndarray]:
    """The ID column of each file, and for each row of `data` its row in `labels`, or -1."""
    ours, theirs = _key_columns(data, data_ids, id_column), _key_columns(labels, find_ids(labels), id_column)
    if id_column is not None and id_column not in data.names + labels.names:
        raise labels.unknown(id_column, f"which {option('id_column')} names")
    shared = [(our, their) for our in ours for their in theirs if _same_name(data, our, labels, their)]
    joins = []
    for our, their in shared or [(our, their) for our in ours for their in theirs]:
        keys = labels.keys(their).dropna().drop_duplicates()
        rows = np.append(keys.index, -1)[pd.Index(keys).get_indexer(data.keys(our))]
        if (rows >= 0).any():
            joins.append((our, their, rows))
    if not joins:
        examples = [
            f"{source.path} has {listed(source.keys(columns[0]).dropna().tolist(), 3)} in "
            f"{quoted(source.names[columns[0]])}"
            if columns
            else f"{source.path} has no ID column"
            for source, columns in ((data, ours), (labels, theirs))
        ]
        raise ReadError(
            f"No IDs match: {'; '.join(examples)}. Name the ID column as {option('id_column')}, "
            f"or set {option('features_in_rows')} if the samples are columns."
        )
    if any((rows != joins[0][2]).any() for _, _, rows in joins):
        pairs = [f"{data.names[our]} = {labels.names[their]}" for our, their, _ in joins]
        raise ReadError(
            f"{data.path} and {labels.path} can be joined in several ways: {listed(pairs)}. "
            f"Name the ID column as {option('id_column')}."
        )
    return joins[0]


def _key_columns(source: Source, ids: dict[int, str], id_column: str | None) -> list[int]:
    if id_column in source.names:
        return [source.find(id_column, "id_column")]
    # Two files' row numbers always match, and mean nothing if a true ID is there.
    true_ids = [column for column, reason in ids.items() if reason != ROW_NUMBERS]
    return true_ids or list(ids) or ([0] if source.is_text[0] or len(source.names) == 2 else [])


def _same_name(data: Source, our: int, labels: Source, their: int) -> bool:
    return our not in data.unnamed and data.names[our].casefold() == labels.names[their].casefold()


def refuse_conflicts(labels: Source, key: int, column: int) -> None:
    """An ID may repeat in the labels file only with the same value."""
    pairs = pd.DataFrame({"key": labels.keys(key), "value": labels.dense([column])[:, 0]})
    pairs = pairs.dropna(subset="key").drop_duplicates()
    repeated = pairs[pairs.duplicated("key")]
    if len(repeated):
        raise ReadError(
            f"{labels.place(repeated.index[0], column)}: ID {quoted(repeated['key'].iloc[0])} "
            "appears earlier with another value. Keep one of them."
        )
