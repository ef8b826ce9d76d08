"""`Linear` and `PLS` through the public API."""

import pickle
import signal
import sys
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, r2_score, recall_score
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.preprocessing import scale

from swarmfs import PLS, Linear, SubsetScorer, SwarmSelector, nested_evaluate
from swarmfs.algorithms import BY_NAME
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.linear.sparse import SparseFitter
from swarmfs.kernels.packing import pack
from swarmfs.models.linear_fitting import fit_linear
from swarmfs.scoring.scorer import Scorer
from swarmfs.selector.final_model import linear_part, prepared_part
from tests.support import cuml_linear_stand_in, tables
from tests.support.jobs import outcome, watch_generations

CV = KFold(5, shuffle=True, random_state=0)
QUICK = {
    "algorithm": "qpso",
    "n_particles": 8,
    "max_iter": 6,
    "random_state": 0,
    "n_jobs": 1,
    "backend": "numba",
}
both_models = pytest.mark.parametrize("estimator", ["linear", "pls"])


def table(n_rows=90, n_columns=14, n_classes=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, :3].sum(axis=1) + rng.normal(size=n_rows) / 2
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    return X * rng.uniform(0.1, 50, n_columns) + 7, y


def some_masks(n_columns):
    rng = np.random.default_rng(0)
    return np.array([rng.permutation(n_columns) < size for size in (5, n_columns // 2, n_columns)])


@pytest.mark.parametrize("backend", ["numba", "sklearn"])
@pytest.mark.parametrize("n_columns", [14, 120])
@pytest.mark.parametrize(
    ("ours", "theirs", "n_classes", "scoring"),
    [
        (Linear(3.0), Ridge(3.0), 0, "r2"),
        (Linear(3.0), Ridge(3.0), 0, "neg_root_mean_squared_error"),
        (Linear(3.0), Ridge(3.0), 0, "neg_mean_absolute_error"),
        (Linear(2.0, None), LogisticRegression(C=0.5, tol=1e-8), 2, "roc_auc"),
        (
            Linear(2.0, "balanced"),
            LogisticRegression(C=0.5, tol=1e-8, class_weight="balanced"),
            3,
            "neg_log_loss",
        ),
        (PLS(4), PLSRegression(4, scale=False), 0, "neg_mean_squared_error"),
    ],
)
def test_fixed_settings_score_as_scikit_learn_does(ours, theirs, n_classes, scoring, n_columns, backend):
    (X, y), masks = table(90, n_columns, n_classes), some_masks(n_columns)
    scorer = SubsetScorer(X, y, estimator=ours, cv=CV, scoring=scoring, backend=backend, n_jobs=1)
    expected = [
        cross_val_score(theirs, scale(X)[:, mask], y, cv=CV, scoring=scoring).mean() for mask in masks
    ]
    np.testing.assert_allclose(scorer(masks), expected, atol=1e-4)


def test_leave_one_out_is_exact():
    (X, y), masks = table(30, 40), some_masks(40)
    scores = SubsetScorer(X, y, estimator=Linear(0.5), cv="loo")(masks)
    expected = [
        r2_score(y, cross_val_predict(Ridge(0.5), scale(X)[:, m], y, cv=LeaveOneOut())) for m in masks
    ]
    np.testing.assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@both_models
def test_the_default_search_finds_the_informative_columns(estimator, n_classes):
    X, y = table(240, 40, n_classes)
    selector = SwarmSelector(estimator, n_features_to_select=3, random_state=0, n_jobs=1, max_iter=20)
    selector.fit(X[:160], y[:160])
    assert np.flatnonzero(selector.support_).tolist() == [0, 1, 2]
    assert selector.score(X[160:], y[160:]) > 0.62


def spectra(n_rows=150, n_columns=60):
    """Three overlapping bands on a large baseline. Neighbouring columns correlate above 0.9999."""
    rng, waves = np.random.default_rng(0), np.linspace(0, 1, n_columns)
    amounts = rng.normal(size=(n_rows, 3))
    bands = np.exp(-(((waves - np.array([[0.45], [0.5], [0.55]])) / 0.3) ** 2))
    noise = 1e-5 * rng.normal(size=(n_rows, n_columns))
    return rng.normal(size=(n_rows, 1)) + amounts @ bands / 20 + noise, amounts[:, 1]


def keeping_all(estimator, X, y, **settings):
    selector = SwarmSelector(estimator, n_features_to_select=X.shape[1], **QUICK | settings)
    return selector.fit(X, y)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(Linear(1e-4), Ridge(1e-4)), (PLS(4), PLSRegression(4, scale=False))]
)
def test_spectra_score_as_in_scikit_learn(ours, theirs):
    (X, y), masks = spectra(), some_masks(60)
    expected = [cross_val_score(theirs, scale(X)[:, mask], y, cv=CV).mean() for mask in masks]
    np.testing.assert_allclose(SubsetScorer(X, y, ours, cv=CV)(masks), expected, atol=1e-3)


@both_models
def test_automatic_settings_suit_both_spectra_and_noise(estimator):
    X, y = spectra()
    every_column = [np.ones(60, bool)]
    assert SubsetScorer(X, y, Linear(1.0))(every_column) < 0.5
    assert SubsetScorer(X, y, estimator)(every_column) > 0.99
    X, y = table(80, 60)
    assert SubsetScorer(X, y, Linear(1e-3))(every_column) < -0.2
    assert SubsetScorer(X, y, estimator)(every_column) > 0.3


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error"])
@pytest.mark.parametrize("cv", [CV, LeaveOneGroupOut()], ids=["folds", "groups"])
def test_weighted_rows_score_as_in_scikit_learn(scoring, cv):
    (X, y), mask = table(), some_masks(14)[1]
    weights, groups = np.random.default_rng(0).uniform(0.2, 3, 90), np.arange(90) % 9
    groups = None if cv is CV else groups
    scorer = SubsetScorer(X, y, Linear(2.0), cv=cv, groups=groups, scoring=scoring, sample_weight=weights)
    X, measure = scale(X)[:, mask], get_scorer(scoring)
    expected = [
        measure(Ridge(2.0).fit(X[a], y[a], weights[a]), X[b], y[b], sample_weight=weights[b])
        for a, b in cv.split(X, y, groups)
    ]
    assert scorer([mask])[0] == pytest.approx(np.mean(expected), abs=1e-5)


@pytest.mark.parametrize("n_columns", [8, 150])
@pytest.mark.parametrize(
    ("ours", "theirs", "n_classes"),
    [
        (Linear(3.0), Ridge(3.0), 0),
        (Linear(2.0, None), LogisticRegression(C=0.5, tol=1e-9), 2),
        (Linear(2.0, {0: 3}), LogisticRegression(C=0.5, tol=1e-9, class_weight={0: 3}), 3),
        (PLS(4), PLSRegression(4, scale=False), 0),
    ],
)
def test_the_fitted_model_is_scikit_learns_and_holds_no_rows(ours, theirs, n_classes, n_columns):
    X, y = table(100, n_columns, n_classes)
    selector, theirs = keeping_all(ours, X, y), theirs.fit(scale(X), y)
    fitted, uncalibrated = linear_part(selector.estimator_), prepared_part(selector.estimator_)
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(getattr(fitted, name), getattr(theirs, name), atol=1e-3, strict=True)
    for method in ("predict", "predict_proba", "decision_function")[: 3 if n_classes else 1]:
        found = getattr(uncalibrated, method)(X)
        np.testing.assert_allclose(found, getattr(theirs, method)(scale(X)), atol=3e-3)
    assert len(pickle.dumps(fitted)) < 600 + 8 * fitted.coef_.size


@both_models
def test_auto_class_weight_moves_the_decision_and_leaves_the_probabilities(estimator):
    X, y = tables.classes(1000, 3, shares=(0.93, 0.07), shift=1)
    balanced, plain = (
        keeping_all(estimator, X, y, scoring=name) for name in ("balanced_accuracy", "accuracy")
    )
    chances = balanced.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(chances, plain.predict_proba(X)[:, 1])
    assert chances.mean() == pytest.approx(0.07, abs=0.015)
    threshold = balanced.threshold_
    assert threshold == pytest.approx(0.07) or estimator == "pls"
    np.testing.assert_array_equal(balanced.predict(X), chances > threshold)
    assert recall_score(y, balanced.predict(X)) > 0.7 > 0.3 > recall_score(y, plain.predict(X))
    assert balanced.search_score_ > 0.7


@both_models
def test_a_rare_class_that_stands_apart_is_found_without_false_alarms(estimator):
    X, y = tables.classes(1000, 3, shares=(0.98, 0.02), shift=4)
    selector = keeping_all(estimator, X, y)
    assert min(selector.search_score_, selector.score(X, y)) > 0.97


@both_models
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("backend", ["sklearn", "cuml"])
def test_other_libraries_score_as_the_kernels_do(monkeypatch, estimator, n_classes, backend):
    for name, module in cuml_linear_stand_in.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr("swarmfs.scoring.inputs.why_not_cuml", lambda: None)
    monkeypatch.setattr(cuml_linear_stand_in, "FITS", fits := [])
    (X, y), masks = table(70, 14, n_classes), some_masks(14)[:2]
    falls_back = backend == "cuml" and estimator == "pls"
    with pytest.warns(UserWarning, match="cuML has no pls model") if falls_back else nullcontext():
        theirs = SubsetScorer(X, y, estimator, cv=3, backend=backend, n_jobs=1)
        selector = keeping_all(estimator, X, y, backend=backend, cv=2)
    np.testing.assert_allclose(
        theirs(masks), SubsetScorer(X, y, estimator, cv=3, backend="numba")(masks), atol=1e-3
    )
    np.testing.assert_allclose(selector.predict(X), keeping_all(estimator, X, y).predict(X), atol=1e-3)
    assert bool(fits) == (backend == "cuml" and not falls_back)


@both_models
@pytest.mark.parametrize("resample", [None, "smote"])
def test_text_columns_gaps_groups_and_constraints(estimator, resample):
    X, y = tables.patients()
    selector = SwarmSelector(estimator, max_features=2, keep=["height"], resample=resample, **QUICK)
    selector.fit(X, y, groups=np.arange(80) // 2)
    assert selector.get_feature_names_out().tolist() == ["ward", "height"]
    assert selector.score(X, y) == 1


def test_a_text_column_is_its_dummies_in_regression():
    X, y = table(90, 3)
    frame = pd.DataFrame(X).assign(site=np.array(list("abc"))[np.arange(90) % 3]).rename(columns=str)
    y = y + np.arange(90) % 3
    expected = cross_val_score(Ridge(), np.c_[scale(X), np.eye(3)[np.arange(90) % 3]], y, cv=CV).mean()
    assert SubsetScorer(frame, y, Linear(1.0), cv=CV)([np.ones(4, bool)])[0] == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize(("estimator", "n_classes"), [("linear", 0), ("linear", 2), ("pls", 0), ("pls", 3)])
def test_a_large_sparse_table_scores_and_predicts_as_its_dense_columns_do(estimator, n_classes):
    X, y = table(500, 6, n_classes)
    X[np.random.default_rng(0).random(X.shape) < 0.3] = 0
    wide = sparse.hstack([X, sparse.csr_array((500, 40_000))], "csr")
    masks = some_masks(6)
    scores = SubsetScorer(wide, y, estimator, cv=CV)(np.pad(masks, ((0, 0), (0, 40_000))))
    np.testing.assert_allclose(scores, SubsetScorer(X, y, estimator, cv=CV)(masks), atol=1e-5)
    selector = SwarmSelector(estimator, n_features_to_select=6, **QUICK).fit(wide, y)
    np.testing.assert_allclose(selector.predict(wide), keeping_all(estimator, X, y).predict(X), atol=1e-4)


def words(n_classes, n_rows=400, n_columns=600):
    """Of the three masks, the dense kernels take only the first."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((n_rows, n_columns), density=0.01, format="csr", rng=rng)
    y = X @ rng.normal(size=n_columns) + rng.normal(size=n_rows) / 4
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y, some_masks(n_columns)


@pytest.fixture
def sparse_fits(monkeypatch):
    """The size of each subset that is fitted from its stored cells."""
    sizes, fit = [], SparseFitter.__call__
    monkeypatch.setattr(
        SparseFitter, "__call__", lambda own, *args: sizes.append(own.size) or fit(own, *args)
    )
    return sizes


@pytest.mark.parametrize("stays_sparse", [False, True])
@pytest.mark.parametrize(
    ("estimator", "n_classes", "scoring"),
    [(Linear(30.0), 0, "r2"), (Linear(3.0, "balanced"), 2, "neg_log_loss"), (PLS(3), 2, "balanced_accuracy")],
)
def test_large_sparse_subsets_score_and_predict_as_dense_ones_do(
    monkeypatch, sparse_fits, estimator, n_classes, scoring, stays_sparse
):
    X, y, masks = words(n_classes)
    monkeypatch.setattr("swarmfs.data.preparation.DENSE_CELLS", 0 if stays_sparse else 10**9)
    settings = {"cv": 2, "scoring": scoring, "backend": "numba"}
    scores, expected = (SubsetScorer(each, y, estimator, **settings)(masks) for each in (X, X.toarray()))
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert sorted(sparse_fits) == [300, 300, 600, 600]
    fitted, expected = (keeping_all(estimator, each, y, **settings) for each in (X, X.toarray()))
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(getattr(fitted, name), getattr(expected, name), atol=2e-3)


def test_a_sparse_subsets_score_depends_on_neither_its_batch_nor_the_device(cuda, sparse_fits):
    X, y, masks = words(2, 1200)
    scorer = SubsetScorer(X, y, "linear", scoring="neg_log_loss", cv=2)
    training_sets = [scorer._data.with_seed(seed, np.arange(50 * seed, 1200)) for seed in (0, 1)]
    swarms, bits = [(each, each.folds) for each in training_sets], pack(np.array([masks[::2], masks[::-2]]))
    together = Scorer(scorer._criterion, swarms, cuda).on_host(bits)
    assert sparse_fits == [600] * 4
    for s, p in np.ndindex(2, 2):
        alone = Scorer(scorer._criterion, [swarms[s]], Cpu(2))
        assert alone.on_host(bits[s : s + 1, p : p + 1]) == together[s, p]


@both_models
def test_every_algorithm_finds_the_strongest_column(estimator):
    X, y = table(60, 12)
    for algorithm in BY_NAME:
        selector = SwarmSelector(estimator, **QUICK | {"algorithm": algorithm, "n_particles": 24}).fit(
            X, y + X[:, 5] * 5 / X[:, 5].std()
        )
        assert selector.support_[5], algorithm


@both_models
@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_seed_gives_the_same_search_on_both_devices(cuda, estimator, n_classes):
    X, y = table(40, 10, n_classes)
    settings = QUICK | {"n_particles": 4, "max_iter": 3, "cv": 2}
    on_cpu, on_gpu = (
        SwarmSelector(estimator, **settings | {"backend": each}).fit(X, y) for each in ("numba", cuda)
    )
    assert on_cpu.support_.tolist() == on_gpu.support_.tolist()
    assert on_cpu.search_score_ == on_gpu.search_score_


@both_models
def test_a_checkpoint_resumes_the_same_search(monkeypatch, tmp_path, estimator):
    X, y = table(60, 14, 2)
    whole = outcome(SwarmSelector(estimator, **QUICK).fit(X, y))
    selector = SwarmSelector(estimator, checkpoint=tmp_path / "run", **QUICK)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="interrupted"):
        watch_generations(patch, lambda count: count == 4 and signal.raise_signal(signal.SIGINT))
        selector.fit(X, y)
    calls = watch_generations(monkeypatch)
    np.testing.assert_equal(outcome(selector.fit(X, y)), whole)
    assert 0 < len(calls) < QUICK["max_iter"]


@both_models
def test_dask_gives_the_same_search(estimator):
    distributed = pytest.importorskip("distributed")
    X, y = tables.classes(60, 14, shares=(0.8, 0.2))
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with distributed.Client(processes=False, n_workers=1, set_as_default=False, **local) as client:
        spread = outcome(SwarmSelector(estimator, client=client, **QUICK).fit(X, y))
    np.testing.assert_equal(spread, outcome(SwarmSelector(estimator, **QUICK).fit(X, y)))


@both_models
def test_50_000_columns_need_no_square_matrix(estimator):
    X, y = table(40, 50_000, 2)
    scorer, masks = SubsetScorer(X, y, estimator, n_jobs=1), np.arange(50_000) < np.array([[3], [50_000]])
    scorer(masks[:1])
    tracemalloc.start()
    scores = scorer(masks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes and scores[0] > 0.75 and 0 < scores[1] < 0.75


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_sparse_table_too_large_to_make_dense_is_fitted_on_all_its_columns(n_classes):
    X, y = table(1500, 3, n_classes)
    X = sparse.hstack([scale(X), sparse.csr_array((1500, 50_000))], "csr", dtype=np.float32)
    tracemalloc.start()
    fitted = fit_linear(
        X, y, n_classes, Linear(1.0).kernel_settings(np.arange(2) if n_classes else None), None
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = (LogisticRegression(tol=1e-8) if n_classes else Ridge()).fit(X[:, :3].toarray(), y)
    np.testing.assert_allclose(fitted.coef_[..., :3], expected.coef_, atol=1e-3)
    assert peak < 50e6


@both_models
def test_nested_evaluation_of_noise_is_at_chance(estimator):
    X, y = np.random.default_rng(0).normal(size=(80, 300)), np.arange(80) % 2
    assert nested_evaluate(SwarmSelector(estimator, max_features=5, **QUICK), X, y, cv=3).score < 0.65


@pytest.mark.parametrize(
    ("estimator", "n_classes", "message"),
    [
        (Linear(-1), 0, "alpha must be"),
        (Linear("best"), 2, "alpha must be"),
        (Linear(float("nan")), 2, "alpha must be"),
        (PLS(0), 0, "n_components must be"),
        (PLS(2.5), 0, "n_components must be"),
        (Linear(class_weight="balanced"), 0, "does not apply to regression"),
        (PLS(class_weight="even"), 2, "class_weight must be"),
        (Linear(class_weight={"ill": 2}), 2, "names 'ill'"),
        (Linear(class_weight={0: -1}), 2, "0 or more"),
    ],
)
def test_bad_settings_are_refused(estimator, n_classes, message):
    with pytest.raises(ValueError, match=message):
        SubsetScorer(*table(n_classes=n_classes), estimator)
