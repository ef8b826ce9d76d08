"""Both built-in models against scikit-learn on inputs that nothing was tuned on. One thread each."""

import warnings

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder

from benchmarks.harness import against, print_table, synthetic
from benchmarks.scoring import loop_rate, our_rate
from swarmfs import SubsetScorer

PEERS = {
    "knn": (KNeighborsClassifier, KNeighborsRegressor),
    "forest": (RandomForestClassifier, RandomForestRegressor),
}


def cases():
    """A name, X, y, the columns on, and further settings."""
    rng = np.random.default_rng(0)
    X, y = synthetic(431, 77)
    yield "23 × 7", *synthetic(23, 7), 3, {}
    yield "61 × 33,333", *synthetic(61, 33_333), 16_000, {}
    yield "20,000 × 6, 3 on", *synthetic(20_000, 6), 3, {}
    yield "7,001 × 45", *synthetic(7001, 45), 22, {}
    yield "1,500 × 90, 100 classes", *synthetic(1500, 90, 100), 45, {}
    yield "3,000 × 25, binary columns", rng.integers(0, 2, (3000, 25)), rng.integers(0, 2, 3000), 12, {}
    yield "431 × 77, regression", X, X[:, :5].sum(axis=1) + y, 38, {}
    for scoring in ("f1", "roc_auc", "average_precision", "neg_log_loss"):
        yield f"431 × 77, {scoring}", X, y, 38, {"scoring": scoring}
    yield "431 × 77, a custom scorer", X, y, 38, {"scoring": make_scorer(cohen_kappa_score)}
    yield "431 × 77, SMOTE", X, (y & (rng.random(431) < 0.3)), 38, {"resample": "smote"}
    text = pd.DataFrame(rng.choice(list("abcdefgh"), (800, 20))).add_prefix("text ")
    yield "800 × 20, text columns", text, rng.integers(0, 3, 800), 10, {}
    for n_columns, n_on in ((3000, 1500), (40_000, 100)):
        words = sparse.random_array((1500, n_columns), density=0.005, format="csr", rng=rng)
        yield f"1,500 × {n_columns:,} sparse, {n_on:,} on", words, rng.integers(0, 2, 1500), n_on, {}


def rows():
    for name, X, y, n_on, settings in cases():
        row = [name]
        for model, (classifier, regressor) in PEERS.items():
            peer = regressor() if y.dtype.kind == "f" else classifier()
            if "resample" in settings:
                peer = make_pipeline(SMOTE(), peer)
            if isinstance(X, pd.DataFrame):
                encoder = OneHotEncoder(sparse_output=False), make_column_selector()
                peer = make_pipeline(make_column_transformer(encoder), peer)
            own = our_rate(SubsetScorer(X, y, model, backend="numba", n_jobs=1, **settings), n_on, 0.1)
            ratio = own / loop_rate(peer, X, y, n_on, scoring=settings.get("scoring"))
            row += [ratio, against(ratio, 2)]
        yield row


def main():
    with warnings.catch_warnings(action="ignore"):
        print_table(
            "Times a cross_val_score loop's rate", ["Input", "k-NN", "Target", "Forest", "Target"], rows()
        )


if __name__ == "__main__":
    main()
