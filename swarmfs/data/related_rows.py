"""Rows that belong together though the user did not say so. Split between folds, they inflate a score."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from swarmfs.data.copies import Links, dense_column, find_copies, find_near_copies
from swarmfs.data.dataset import Dataset
from swarmfs.data.features import Features, take
from swarmfs.data.interpolated import find_interpolated
from swarmfs.data.subject_ids import find_subject_ids
from swarmfs.data.target import Target
from swarmfs.kernels.blas import one_thread


@one_thread()
def find_related_rows(
    dataset: Dataset, target: Target, subjects: np.ndarray | None = None
) -> tuple[Dataset, np.ndarray]:
    """The dataset with what was found, and the rows that are to be used.

    `subjects` numbers each row's subject, if a file's reader has already looked for columns of IDs.
    """
    features, notes, links = dataset.features, [], []
    id_columns = _find_id_columns(features, target) if subjects is None else []
    for column in id_columns:
        links.append(_link_equal(dense_column(features.numbers, column)))
        notes.append(
            f"The {features.describe(column)} seems only to number the subjects, so it is not selected, "
            "and rows that share a number stay in one fold."
        )
    if subjects is not None and subjects.max() + 1 < features.n_rows:
        links.append(_link_equal(subjects))

    others = np.setdiff1d(np.arange(features.n_columns), id_columns)
    copies, distinct = find_copies(take(features.numbers, columns=others) if id_columns else features.numbers)
    numeric, rows = np.setdiff1d(others, list(features.categories)), np.arange(features.n_rows)
    if target.n_classes and len(
        made := find_interpolated(features.numbers, numeric, distinct, target.values)
    ):
        distinct, made = np.setdiff1d(distinct, made), np.union1d(made, copies[0, np.isin(copies[1], made)])
        rows = np.setdiff1d(rows, made)
        # Such a row is related to two others, and those to more, so no grouping could keep them apart.
        notes.append(
            f"{len(made):,} rows lie on the line between two others, as SMOTE makes them, so they are left "
            "out. To oversample within each training fold, use resample='smote'."
        )
    replicates = _groups_from([copies, find_near_copies(features.numbers, numeric, distinct)], target)
    if replicates is not None:
        links.append(_link_equal(replicates))
        n_related = int((np.bincount(replicates)[replicates] > 1).sum())
        notes.append(
            f"{n_related:,} rows are copies or near-copies of other rows, and stay in one fold with them."
        )
    found = _components(links, features.n_rows) if links else None
    return replace(dataset, found_groups=found, id_columns=tuple(id_columns), notes=tuple(notes)), rows


def _find_id_columns(features: Features, target: Target) -> list[int]:
    found = find_subject_ids(features.numbers, target.values, bool(target.n_classes))
    # The codes of a text column are whole numbers too, but their order means nothing.
    return [column for column in found if column not in features.categories][: features.n_columns - 1]


def _link_equal(keys: np.ndarray) -> Links:
    _, first, kinds = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    return np.array([np.arange(len(keys)), first[kinds]])


def _components(links: list[Links], n_rows: int) -> np.ndarray:
    ends = np.concatenate(links, axis=1)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def _groups_from(links: list[Links], target: Target) -> np.ndarray | None:
    """A tight cluster that holds most of a class is that class, and no set of replicates."""
    strata = target.strata
    groups = _components(links, len(strata))
    cells, counts = np.unique(np.array([groups, strata]), axis=1, return_counts=True)
    too_large = cells[0, 2 * counts > np.maximum(np.bincount(strata)[cells[1]], 2)]
    alone = np.isin(groups, too_large)
    groups = np.unique(np.where(alone, -1 - np.arange(len(groups)), groups), return_inverse=True)[1]
    return groups if groups.max() + 1 < len(groups) else None
