import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.feature_selection import SelectFpr, SelectKBest
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from swarmfs import KNN, Forest, SwarmSelector, nested_evaluate
from swarmfs.assessment.stability import nogueira_stability
from swarmfs.selector.auto.strategy import ByModelChoice
from tests.support.tables import QUICK, classes, patients, values

ROWS = np.arange(90)


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (classes(n_columns=20), {}),
        (classes(n_columns=20), {"algorithm": "qpso", "scoring": "roc_auc", "estimator": Forest(4)}),
        (classes(n_columns=3), {"estimator": SVC(), "scoring": "roc_auc", "cv": 0.3}),
        (classes(n_columns=3), {"scoring": metrics.make_scorer(metrics.cohen_kappa_score), "cv": 2}),
        (values(n_columns=20), {"scoring": "neg_mean_absolute_error"}),
        (patients(), {}),
    ],
    ids=["default", "forest", "wrapped", "scorer", "values", "text"],
)
def test_each_fold_is_a_fit_that_never_saw_its_test_rows(table, settings):
    (X, y), selector = table, SwarmSelector(**QUICK | settings)
    report, rows = nested_evaluate(selector, X, y, cv=KFold(2)), getattr(X, "iloc", X)
    assert not hasattr(selector, "support_")
    for i, (train, test) in enumerate(KFold(2).split(X)):
        alone = clone(selector).set_params(random_state=report.seeds[i]).fit(rows[train], y[train])
        assert_array_equal(report.masks[i], alone.support_)
        assert report.scores[i] == pytest.approx(alone.score(rows[test], y[test]))


@pytest.mark.parametrize("table", [classes, values])
def test_a_folds_test_labels_leave_the_defaults_selection_identical(table, monkeypatch):
    """The other folds train on those labels, and all three are searched in one batch."""
    (X, y), batches, select = table(n_columns=60), [], ByModelChoice.select
    monkeypatch.setattr(ByModelChoice, "select", lambda *args: batches.append(select(*args)) or batches[-1])
    changed = np.where(ROWS // 30 == 1, y.max() + y.min() - y, y)  # the test rows of the middle fold
    reports = [
        nested_evaluate(SwarmSelector(**QUICK), X, own, KFold(3), rivals=False) for own in (y, changed)
    ]
    before, after = ([(each.mask, each.ranking, each.size_curve) for each in batch] for batch in batches)
    assert len(before) == len(after) == 3 and before[0][2] != after[0][2]
    np.testing.assert_equal(before[1], after[1])
    assert_array_equal(*(report.predictions[30:60] for report in reports))


@pytest.mark.parametrize("table", [classes, values])
def test_the_baseline_is_the_model_on_all_columns(table):
    X, y = table(n_columns=30)
    model = KNeighborsClassifier() if table is classes else KNeighborsRegressor()
    cv = StratifiedKFold(3) if table is classes else KFold(3)
    report = nested_evaluate(SwarmSelector("knn", keep=[0, 1], max_features=2, **QUICK), X, y, cv=cv)
    expected = cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=cv, scoring=report.scoring)
    assert_allclose(report.baseline_scores, expected)
    assert report.score > report.baseline_score and report.verdict in repr(report)


def test_another_selector_is_scored_as_its_pipeline():
    X, y = classes(shift=2)
    pipeline = make_pipeline(SelectKBest(k=2), StandardScaler(), KNeighborsClassifier())
    expected = cross_val_score(pipeline, X, y, scoring="balanced_accuracy")
    report = nested_evaluate(SelectKBest(k=2), X, y, StratifiedKFold(5))
    assert_allclose([report.scores.mean(), report.std], [expected.mean(), expected.std(ddof=1)])
    assert_array_equal(report.frequency, np.arange(8) < 2)
    assert report.stability == 1


@pytest.mark.parametrize(
    "scoring",
    ["roc_auc", "f1", metrics.make_scorer(metrics.roc_auc_score, response_method="decision_function")],
    ids=["auc", "f1", "scorer"],
)
def test_leave_one_out_is_pooled(scoring):
    X, y = classes(16, 2)
    method, metric = (
        ("predict", metrics.f1_score) if scoring == "f1" else ("decision_function", metrics.roc_auc_score)
    )
    expected = metric(y, cross_val_predict(SVC(), X, y, cv=LeaveOneOut(), method=method))
    report = nested_evaluate(
        SwarmSelector(SVC(), scoring=scoring, keep=[0, 1], cv=0.4, **QUICK), X, y, cv="loo"
    )
    assert_allclose(report.scores, [expected])
    assert len(report.masks) == 16 and np.isnan(report.std)


@pytest.mark.parametrize(("labels", "positive"), [((0, 1), 1), ((1, 2), 2), (("well", "ill"), "ill")])
def test_sensitivity_is_the_recall_of_the_positive_class(labels, positive):
    X, y = classes()
    y = np.array(labels)[y]
    report = nested_evaluate(
        SwarmSelector("knn", keep=[0], max_features=1, scoring="roc_auc"), X, y, cv=StratifiedKFold(3)
    )
    predicted = cross_val_predict(KNeighborsClassifier(), X[:, :1], y, cv=StratifiedKFold(3))
    assert_array_equal(report.confusion, metrics.confusion_matrix(y, predicted))
    assert report.sensitivity == (predicted == y)[y == positive].mean()
    assert report.specificity == (predicted == y)[y != positive].mean()
    assert f"{report.sensitivity:.3f} (share of '{positive}'" in repr(report)


def test_repeated_training_rows_count_once():
    (X, y), selector = classes(n_columns=20), SwarmSelector(**QUICK)
    once, twice = (nested_evaluate(selector, X, y, [(np.tile(ROWS[:60], n), ROWS[60:])]) for n in (1, 2))
    assert_array_equal(once.masks, twice.masks)


def test_the_selectors_own_list_of_splits_is_cut_to_each_training_set():
    X, y = classes(n_columns=20, shift=3)
    assert nested_evaluate(SwarmSelector(cv=KFold(4).split(X), **QUICK), X, y, cv=3).score > 0.9


def test_names_stay_text_in_a_terminal_and_a_page():
    X, y = classes(n_columns=2)
    frame = pd.DataFrame(X, columns=["<script>", "\x1b[2Jred"])
    report = pickle.loads(pickle.dumps(nested_evaluate(SwarmSelector(min_features=2), frame, y)))
    assert "&lt;script&gt;" in report._repr_html_() and "<script>" not in report._repr_html_()
    assert "\x1b" not in repr(report) and "did not help" in repr(report)


def test_ctrl_c_gives_no_score():
    def interrupt(snapshot):
        if snapshot.generation:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nested_evaluate(SwarmSelector(callback=interrupt, **QUICK), *classes(n_columns=20))


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_give_a_held_out_score_is_refused():
    X, y = classes()
    for selector, cv, message in (
        (SVC(), 3, "selector must be"),
        (SelectFpr(alpha=0), 3, "selected no columns"),
        (SwarmSelector(), [(ROWS[:60], ROWS[50:])], "not held out"),
        (SwarmSelector(), [(ROWS[:60], ROWS[60:]), (ROWS[y == 0], ROWS[y == 1])], "one target value"),
    ):
        with pytest.raises(ValueError, match=message):
            nested_evaluate(selector, X, y, cv)


def test_stability_by_hand():
    assert nogueira_stability([[1, 1, 0, 0], [1, 0, 1, 0]]) == 0
    assert nogueira_stability([[1, 1, 0, 0], [0, 0, 1, 1]]) == -1
    assert nogueira_stability([[1, 0, 0], [1, 0, 0], [1, 1, 0]]) == pytest.approx(1 - (1 / 9) / (20 / 81))
    assert np.isnan(nogueira_stability([[1, 0]]))


@pytest.mark.parametrize(
    ("model", "rows_a_group"),
    [(KNN(class_weight="auto"), 1), (make_pipeline(DecisionTreeClassifier(class_weight="balanced")), 2)],
)
def test_leaving_one_out_does_not_tip_ties_toward_the_right_class(model, rows_a_group):
    scores, groups = [], np.arange(18 * rows_a_group) // rows_a_group
    selector = SwarmSelector(model, keep=[0, 1], cv=2, find_groups=False, **QUICK)
    for seed in range(8):
        X = np.random.default_rng(seed).integers(0, 2, (18, 2))[groups]
        scores.append(nested_evaluate(selector, X, groups % 3, groups=groups, cv="loo", rivals=False).score)
    assert np.mean(scores) < 1 / 3 + 0.02
