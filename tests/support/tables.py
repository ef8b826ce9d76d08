"""Small seeded tables, and scikit-learn's answers for them."""

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from swarmfs import SubsetScorer
from swarmfs.kernels.blas import one_thread

QUICK = {"n_particles": 8, "max_iter": 4, "n_jobs": 1, "random_state": 0}


def classes(n_rows=90, n_columns=8, shares=(0.6, 0.4), shift=1.2, seed=0):
    """Free of ties. Columns 0 and 1 carry the signal."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.searchsorted(np.cumsum(shares), (np.arange(n_rows) + 0.5) / n_rows))
    X = rng.normal(size=(n_rows, n_columns))
    X[:, :2] += shift * y[:, None]
    return X, y


def values(n_rows=90, n_columns=8, seed=0):
    """Columns 0 and 1 carry the signal, and every target is positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, 20 + 2 * X[:, 0] - 2 * X[:, 1] + rng.normal(0, 0.3, n_rows)


def patients(n_rows=80, seed=0):
    """Mixed types with gaps, on an index of its own. `ward` carries the signal."""
    X, y = classes(n_rows, 3, (0.7, 0.3), shift=0, seed=seed)
    rng = np.random.default_rng(seed + 1)
    frame = pd.DataFrame(
        {
            "weight": np.where(rng.random(n_rows) < 0.1, np.nan, X[:, 0]),
            "visits": rng.integers(0, 9, n_rows),
            "ward": np.where(y == 1, rng.choice(["icu", "er"], n_rows), rng.choice(["a", "b"], n_rows)),
            "blood": pd.Categorical(rng.choice(np.array(["A", "B", "O", None]), n_rows)),
            "smoker": rng.random(n_rows) < 0.5,
            "height": X[:, 1].astype(np.float32),
        },
        index=rng.permutation(n_rows) + 100,
    )
    return frame, np.array(["well", "ill"])[y]


def some_masks(n_columns, count=3, seed=0):
    masks = np.random.default_rng(seed).random((count, n_columns)) < 0.5
    masks[np.arange(count), np.arange(count) % n_columns] = True
    return masks


def cross_validated(estimator, X, y, masks, scaled=True, **settings):
    if isinstance(cv := settings.get("cv", 5), int):  # a number of folds is shuffled by our own seed
        settings["cv"] = SubsetScorer(X, y, cv=cv, groups=settings.get("groups"), n_jobs=1).splits_
    X = scale(X) if scaled else X
    parts = (X.loc[:, mask] if isinstance(X, pd.DataFrame) else X[:, mask] for mask in masks)
    with one_thread():
        return [cross_val_score(estimator, part, y, error_score="raise", **settings).mean() for part in parts]
