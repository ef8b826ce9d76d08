"""The built-in models against scikit-learn on odd shapes, scorers and column types, on one thread each.

    python -m benchmarks shapes [--large] [MODEL ...]

Times are CPU times. The linear model and PLS have the fixed settings of their peers.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, normalize

from benchmarks.harness import against, print_table, synthetic
from benchmarks.scoring import loop_rate, our_rate
from swarmfs import PLS, Linear, SubsetScorer

TARGET = 5  # for every row but the custom scorer's, whose calls take nearly all of the time


class PlsClassifier(ClassifierMixin, BaseEstimator):
    """PLS-DA as scikit-learn's users write it, with scores clipped to serve as probabilities."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        indicators = y[:, None] == self.classes_
        self.pls_ = PLSRegression(3, scale=False).fit(X, indicators * 1.0)
        return self

    def predict_proba(self, X):
        return normalize(self.pls_.predict(X).clip(1e-6, 1), "l1")

    def predict(self, X):
        return self.classes_[self.pls_.predict(X).argmax(axis=1)]


# Ours, and scikit-learn's classifier and regressor.
MODELS = {
    "knn": ("knn", KNeighborsClassifier(), KNeighborsRegressor()),
    "forest": ("forest", RandomForestClassifier(), RandomForestRegressor()),
    "linear": (Linear(1.0, class_weight=None), LogisticRegression(), Ridge()),
    "pls": (PLS(3), PlsClassifier(), PLSRegression(3, scale=False)),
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


def large_cases():
    """One subset takes up to seconds here, and the loop spends its time in compiled code too."""
    rng = np.random.default_rng(0)
    for n_rows, n_columns in ((40_000, 200), (9000, 1400), (300, 20_000), (2000, 9000)):
        X, y = synthetic(n_rows, n_columns)
        name = f"{n_rows:,} × {n_columns:,}"
        yield name, X, y, n_columns // 2, {}
        yield f"{name}, regression", X, X[:, :5].sum(axis=1) + y, n_columns // 2, {}
    words = sparse.random_array((10_000, 20_000), density=0.003, format="csr", rng=rng)
    yield "10,000 × 20,000 sparse, 2,000 on", words, rng.integers(0, 2, 10_000), 2000, {}
    yield "The same, regression", words, rng.normal(size=10_000), 2000, {}


def ratio(name, X, y, n_on, settings):
    ours, classifier, regressor = MODELS[name]
    peer = regressor if y.dtype.kind == "f" else classifier
    if "resample" in settings:
        peer = make_pipeline(SMOTE(), peer)
    if isinstance(X, pd.DataFrame):
        encoder = OneHotEncoder(sparse_output=False), make_column_selector()
        peer = make_pipeline(make_column_transformer(encoder), peer)
    if name == "pls" and sparse.issparse(X):  # scikit-learn's takes only dense columns
        peer = make_pipeline(FunctionTransformer(lambda part: part.toarray()), peer)
    scorer = SubsetScorer(X, y, ours, backend="numba", n_jobs=1, **settings)
    own = our_rate(scorer, n_on, 0.05, time.process_time)
    return own / loop_rate(peer, X, y, n_on, clock=time.process_time, scoring=settings.get("scoring"))


def rows(models, inputs):
    for name, X, y, n_on, settings in inputs:
        ratios = [ratio(model, X, y, n_on, settings) for model in models]
        yield name, *ratios, against(min(ratios), None if callable(settings.get("scoring")) else TARGET)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)} (default: all)")
    parser.add_argument(
        "--large", action="store_true", help="large tables, without the forest unless it is named"
    )
    args = parser.parse_args()
    # scikit-learn's forest would take hours on the large tables.
    models = args.models or [model for model in MODELS if not args.large or model != "forest"]
    found = rows(models, large_cases() if args.large else cases())
    with warnings.catch_warnings(action="ignore"):
        print_table("Times a cross_val_score loop's rate", ["Input", *models, "Target"], found)


if __name__ == "__main__":
    main()
