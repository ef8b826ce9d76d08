"""`class_weight` and row weights of k-NN and the forest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from swarmfs import KNN, Forest, SubsetScorer
from swarmfs.data.target import Classes, Values
from swarmfs.kernels.cpu import Cpu
from swarmfs.models.base import Request
from swarmfs.models.class_weights import resolve
from swarmfs.models.fitted import KernelEstimator
from tests.support.tables import classes, some_masks, values

SETTINGS = ["auto", "balanced", {0: 0.3, 2: 7}, {1: 0}]
BALANCED_METRIC = Request("balanced_accuracy", balances_classes=True)


def imbalanced():
    return classes(150, shares=(0.7, 0.2, 0.1))


def test_auto_cuts_each_folds_probabilities_at_its_training_shares(device):
    (X, y), cv, scores = imbalanced(), KFold(3), []
    for train, test in cv.split(X):
        shares = KNeighborsClassifier().fit(scale(X)[train], y[train]).predict_proba(scale(X)[test])
        scores.append(balanced_accuracy_score(y[test], (shares / np.bincount(y[train])).argmax(axis=1)))
    score = SubsetScorer(X, y, KNN(class_weight="auto"), cv=cv, backend=device)(np.ones(8, bool))
    assert score == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("class_weight", ["auto", "balanced"])
@pytest.mark.parametrize("rows_a_group", [1, 2])
def test_leaving_one_out_does_not_tip_ties_toward_the_right_class(class_weight, rows_a_group):
    X, groups = np.random.default_rng(0).normal(size=(60, 400)), np.arange(60) // rows_a_group
    scorer = SubsetScorer(X, groups % 3, KNN(class_weight=class_weight), cv="loo", groups=groups)
    assert scorer(np.eye(100, dtype=bool).repeat(4, axis=1)).mean() < 1 / 3 + 0.02


@pytest.mark.parametrize("kind", [KNN, Forest])
def test_auto_changes_only_the_decisions_under_a_balanced_metric(kind):
    def scores(table, scoring):
        models = kind(5), kind(5, class_weight="auto")
        return [
            SubsetScorer(*table, each, scoring=scoring, random_state=0)(some_masks(8, 4)) for each in models
        ]

    for scoring in ("accuracy", "roc_auc_ovr", "neg_log_loss"):
        assert_array_equal(*scores(imbalanced(), scoring))
    assert_array_equal(*scores(values(), "r2"))
    assert not np.array_equal(*scores(imbalanced(), "balanced_accuracy"))


@pytest.mark.parametrize("class_weight", SETTINGS, ids=str)
@pytest.mark.parametrize("scoring", ["balanced_accuracy", "neg_brier_score"])
def test_knn_scores_alike_on_the_kernels_and_on_scikit_learn(device, class_weight, scoring):
    model, masks = KNN(class_weight=class_weight), some_masks(8, 2)
    ours, theirs = (
        SubsetScorer(*imbalanced(), model, scoring=scoring, cv=KFold(3), backend=backend, n_jobs=1)(masks)
        for backend in (device, "sklearn")
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("class_weight", [None, *SETTINGS, "values"], ids=str)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_fitted_knn_counts_neighbours_by_their_weights(class_weight, weights, form):
    (X, y), rng = imbalanced(), np.random.default_rng(0)
    X, row_weights = X.astype(np.float32), rng.lognormal(size=100) * (rng.random(100) < 0.8)
    target = Classes(y[:100].astype(np.int32), row_weights, classes=np.arange(3))
    if class_weight == "values":
        target, class_weight = Values(y[:100] + rng.random(100), row_weights), None
    model = KNN(weights=weights, class_weight=resolve(class_weight, BALANCED_METRIC))
    ours = KernelEstimator(model, form(X[:100].T), None, target, 0, Cpu())
    theirs = model.in_sklearn(target).fit(X[:100], target.values, sample_weight=row_weights)
    assert_allclose(ours.predict(X[100:]), theirs.predict(X[100:]), rtol=1e-5)
    if target.n_classes:
        assert_allclose(
            ours.predict_proba(X[100:])[:, theirs.classes_], theirs.predict_proba(X[100:]), atol=1e-6
        )


def test_a_fitted_forest_cuts_at_the_weighted_shares():
    (X, y), weights = imbalanced(), np.random.default_rng(0).lognormal(size=100)
    known, target = (
        X[:100].T.astype(np.float32),
        Classes(y[:100].astype(np.int32), weights, classes=np.arange(3)),
    )
    model = Forest(20, class_weight="auto").adapted(None, BALANCED_METRIC)
    for fitted in (
        KernelEstimator(model, known, known, target, 0, Cpu()),
        model.in_sklearn(target)
        .set_params(estimator__random_state=0)
        .fit(known.T, y[:100], sample_weight=weights),
    ):
        shares = fitted.predict_proba(X[100:])
        assert_array_equal(fitted.predict(X[100:]), (shares / np.bincount(y[:100], weights)).argmax(axis=1))
        assert (fitted.predict(X[100:]) != shares.argmax(axis=1)).any()


@pytest.mark.parametrize("kind", [KNN, Forest])
@pytest.mark.parametrize(
    ("class_weight", "table", "cause"),
    [
        ("even", classes, "must be None"),
        ([1, 2], classes, "must be None"),
        ({7: 1}, classes, "no class of y"),
        ({0: -1}, classes, "0 or more"),
        ({0: 0, 1: 0}, classes, "not all 0"),
        ("balanced", values, "regression"),
    ],
)
def test_a_bad_class_weight_is_refused(kind, class_weight, table, cause):
    with pytest.raises(ValueError, match=cause):
        SubsetScorer(*table(), kind(class_weight=class_weight))
