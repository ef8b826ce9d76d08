"""Coefficients, thresholds, probabilities and the saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from swarmfs import KNN, PLS, Forest, Linear, SwarmSelector, load
from tests.support.tables import QUICK, classes, patients, values


def fitted(model, X, y, **settings):
    return SwarmSelector(model, **QUICK | {"min_features": 1.0} | settings).fit(X, y)


@pytest.mark.parametrize("settings", [{}, {"resample": "smote"}, {"min_sensitivity": 0.9}])
def test_a_reader_can_compute_a_probability_by_hand(settings):
    X, y = patients()
    X["height"] = 170 + 10 * X.height
    selector = fitted("linear", X, y, **settings)
    cells = X.assign(
        weight=X.weight.fillna(X.weight.median()), blood=X.blood.astype(object).fillna("(missing)")
    )
    terms = pd.get_dummies(cells, prefix_sep="=")[selector.coef_names_].to_numpy(float)
    assert_allclose(
        expit(terms @ selector.coef_[0] + selector.intercept_), selector.predict_proba(X)[:, 1], atol=1e-5
    )


def test_coefficients_are_shaped_as_in_sklearn():
    X, y = values()
    for model in ("linear", "pls"):
        selector = fitted(model, 5 * X + 3, y)
        assert_allclose(
            (5 * X + 3) @ selector.coef_.ravel() + selector.intercept_, selector.predict(5 * X + 3), rtol=1e-5
        )
    X, y = classes(shares=(0.5, 0.3, 0.2))
    selector = fitted(Linear(class_weight="balanced"), X, y)
    assert_allclose(
        softmax(X @ selector.coef_.T + selector.intercept_, axis=1), selector.predict_proba(X), atol=1e-5
    )
    assert not hasattr(fitted("knn", X, y), "coef_")


MODELS = ["linear", "pls", KNN(4), KNN(15, class_weight="auto"), Forest(10), Forest(20, class_weight="auto")]


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_predict_is_positive_from_the_threshold_up(model, positive):
    X, y = classes(600, 3, (0.8, 0.2))
    selector = fitted(model, X[:203], y[:203], pos_label=positive)
    assert_array_equal(
        selector.predict(X) == positive, selector.predict_proba(X)[:, positive] >= selector.threshold_
    )


@pytest.mark.parametrize("model", ["linear", Forest(50)], ids=str)
def test_the_wanted_sensitivity_is_reached_on_new_rows(model):
    X, y = classes(4000, 3, (0.8, 0.2), shift=0.8)
    selector = fitted(model, X[:1000], y[:1000], min_sensitivity=0.9)
    assert 0.87 < selector.predict(X[1000:])[y[1000:] == 1].mean() < 0.97


@pytest.mark.parametrize(
    ("model", "resample"),
    [("linear", None), ("linear", "smote"), (Linear(class_weight="balanced"), None), (KNN(15), "smote"),
     ("pls", None), (Forest(50, min_samples_leaf=5, class_weight="balanced"), None),
     (LogisticRegression(), "smote")],
    ids=str,
)  # fmt: skip
def test_probabilities_are_calibrated(model, resample):
    X, y = classes(5000, 3, (0.9, 0.1), shift=0.8)
    probabilities = fitted(model, X[:1000], y[:1000], resample=resample).predict_proba(X[1000:])[:, 1]
    for half in np.array_split(np.argsort(probabilities), 2):
        assert probabilities[half].mean() == pytest.approx(y[1000:][half].mean(), abs=0.04)


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        ({"min_sensitivity": 90}, classes, "share"),
        ({"min_sensitivity": 0.9}, values, "two classes"),
        ({"pos_label": 7}, classes, "the classes are 0 and 1"),
    ],
)
def test_bad_settings_are_refused(settings, table, message):
    with pytest.raises(ValueError, match=message):
        SwarmSelector(**settings).fit(*table())


@pytest.mark.parametrize(
    "settings", [{}, {"resample": "smote", "min_sensitivity": 0.8}], ids=["plain", "decided"]
)
@pytest.mark.parametrize("model", [*MODELS, Forest(5, class_weight={"ill": 3}), PLS(2)], ids=str)
def test_a_saved_model_predicts_alike_from_columns_in_any_order(model, settings, tmp_path):
    X, y = patients()
    selector = fitted(model, X, y, min_features=None, keep=["ward", "weight"], max_features=3, **settings)
    selector.save(tmp_path / "m")
    loaded, new = load(tmp_path / "m"), patients(seed=5)[0].replace({"ward": {"er": "unseen"}})
    for table in (new, new.iloc[:, ::-1], selector.transform(new)):
        assert_array_equal(loaded.predict_proba(table), selector.predict_proba(new))
        assert_array_equal(loaded.predict(table), selector.predict(new))
    assert (loaded.threshold_, loaded.model_, loaded.score(X, y)) == (
        selector.threshold_,
        selector.model_,
        selector.score(X, y),
    )
    with pytest.raises(ValueError, match="lacks the model's column 'ward'"):
        loaded.predict(new.drop(columns="ward"))


@pytest.mark.parametrize("model", ["knn", "linear", Forest(5)], ids=str)
def test_a_saved_regression_takes_arrays_whole_or_reduced(model, tmp_path):
    X, y = values()
    X = sparse.csr_array(X)
    selector = SwarmSelector(model, max_features=3, **QUICK).fit(X, y, sample_weight=np.arange(90) % 3)
    selector.save(tmp_path / "m")
    for table in (X, selector.transform(X)):
        assert_array_equal(load(tmp_path / "m").predict(table), selector.predict(X))


@pytest.mark.parametrize("model", ["linear", "knn", "forest"])
def test_the_first_model_files_still_predict_as_they_did(model):
    folder = Path(__file__).with_name("released")
    expected = json.loads((folder / "model-probabilities.json").read_text())[model]
    found = load(folder / f"{model}.swarmfs").predict_proba(pd.read_csv(folder / "table.csv").head(20))
    assert_allclose(found[:, 0], expected, atol=1e-9)


def test_a_linear_models_file_does_not_grow_with_the_rows(tmp_path):
    for n_rows in (50, 5000):
        fitted("linear", *values(n_rows)).save(tmp_path / str(n_rows))
    assert abs((tmp_path / "50").stat().st_size - (tmp_path / "5000").stat().st_size) < 100


def test_other_units_are_pointed_out(tmp_path, recwarn):
    X, y = values()
    X = pd.DataFrame(5 + X[:, :2], columns=["glucose", "age"])
    fitted("linear", X, y).save(tmp_path / "m")
    load(tmp_path / "m").predict(X[:30])
    assert not recwarn
    for factor in (18, 1 / 18):
        with pytest.warns(UserWarning, match="'glucose' lie far"):
            load(tmp_path / "m").predict(X.assign(glucose=factor * X.glucose)[:3])


def test_a_users_estimator_needs_trust(tmp_path):
    X, y = classes()
    selector = fitted(LogisticRegression(), X, y)
    selector.save(tmp_path / "m")
    with pytest.raises(ValueError, match="can run any code"):
        load(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m", trusted=True).predict(X), selector.predict(X))


def test_damaged_and_newer_files_are_refused(tmp_path):
    (X, y), path = classes(), tmp_path / "m"
    (selector := fitted("knn", X, y)).save(path)
    sound, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(0, len(sound), 40):
        for damaged in (sound[:place], sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert_array_equal(load(path).predict(X), selector.predict(X))  # such as a changed date
            except ValueError as error:
                assert "damaged" in str(error)
    header = json.dumps({"format": "swarmfs model", "version": 2}).encode()
    np.savez(tmp_path / "new.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(ValueError, match="needs a newer swarmfs"):
        load(tmp_path / "new.npz")


@pytest.mark.filterwarnings("ignore:Some classes")
@pytest.mark.parametrize("n_columns", [4, 60])
def test_three_rows_against_three(n_columns):
    X, y = np.random.default_rng(0).normal(size=(6, n_columns)), np.repeat([0, 1], 3)
    X[:, 2] += 80 * y
    selector = SwarmSelector("knn", max_iter=20, random_state=0).fit(X, y)
    assert selector.support_[2] and selector.search_score_ == 1


@pytest.mark.parametrize("backend", ["numba", "sklearn"])
def test_the_description_names_the_class_shares_only_where_they_decide(backend):
    for min_sensitivity in (None, 0.9):
        selector = SwarmSelector("linear", min_sensitivity=min_sensitivity, backend=backend, keep=[0, 1])
        words = selector.fit(
            *(each[:, :2] if each.ndim == 2 else each for each in classes())
        ).describe_model()
        assert ("class shares" in words) == (min_sensitivity is None)
