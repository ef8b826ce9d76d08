import csv
import io
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.random import RandomState
from scipy import stats
from sklearn.model_selection import KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from swarmfs import KNN, SwarmSelector, compare
from swarmfs.algorithms import QPSO
from swarmfs.assessment.comparison.significance import (
    Splits,
    fewest_pairs,
    holm,
    rank_tests,
    ranks,
    resampled_tests,
)
from swarmfs.data.folds import ForwardFolds

QUICK = {"max_iter": 8, "n_particles": 8, "random_state": 0, "backend": "numba"}


def table(seed, n_rows=80, n_columns=12):
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


@pytest.fixture(scope="module")
def study():
    return compare({f"set {i}": table(i) for i in range(6)}, ["bba", QPSO()], 15, **QUICK)


def test_random_search_is_added_once(study):
    assert study.algorithms == ["bba", "qpso", "random"]
    assert compare({"a": table(0)}, ["random", "ga"], 1, **QUICK).algorithms == ["random", "ga"]


def test_a_run_does_not_depend_on_its_company(study):
    alone, among = compare({"x": table(3)}, "qpso", 1, **QUICK).runs["x", "qpso"], study.runs["set 3", "qpso"]
    for name in ("search_scores", "held_out_scores", "masks", "n_evaluations", "curves"):
        np.testing.assert_array_equal(getattr(alone, name), getattr(among, name)[:1])
    assert len(np.unique(among.masks, axis=0)) > 5


@pytest.mark.parametrize("cv", [0.2, KFold(3, shuffle=True), ShuffleSplit(2, random_state=RandomState(0))])
def test_runs_are_paired(cv):
    result = compare({"a": table(0)}, {"one": "qpso", "two": "qpso"}, 4, cv=cv, **QUICK)
    np.testing.assert_array_equal(*result.values("search_score")[0, :2])
    assert result.over_runs["a"].pairs[0].holm_p_value == 1
    assert np.ptp(result.baselines["a"]) > 0


def test_a_run_is_a_fit_and_its_held_out_score_is_scikit_learns():
    X, y = table(1)
    split = PredefinedSplit(np.where(np.arange(80) < 60, -1, 0))
    result = compare({"a": (X, y)}, ["wbsca"], 3, held_out=split, **QUICK)
    runs = result.runs["a", "wbsca"]
    for run, seed in enumerate(result.seeds):
        fit = SwarmSelector.wbsca(**QUICK | {"random_state": seed}).fit(X[:60], y[:60])
        assert fit.support_.tolist() == runs.masks[run].tolist()
        assert fit.search_score_ == runs.search_scores[run]
        np.testing.assert_array_equal(fit.history_["best"], runs.curves[run])
        model = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(fit.transform(X[:60]), y[:60])
        assert runs.held_out_scores[run] == pytest.approx(model.score(fit.transform(X[60:]), y[60:]))


def test_a_run_is_scored_by_the_calibrated_model_that_a_fit_gives():
    (X, y), settings = (
        table(1),
        QUICK | {"estimator": KNN(class_weight="balanced"), "scoring": "neg_brier_score"},
    )
    result = compare({"a": (X, y)}, ["wbsca"], 1, held_out=[(np.arange(60), np.arange(60, 80))], **settings)
    fit = SwarmSelector.wbsca(**settings | {"random_state": result.seeds[0]}).fit(X[:60], y[:60])
    assert result.runs["a", "wbsca"].held_out_scores == pytest.approx([fit.score(X[60:], y[60:])])


def test_noise_scores_well_only_in_the_search_and_groups_stay_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 5)
    X, y = rng.normal(size=(100, 20))[groups], rng.permutation(100)[groups] % 2
    result = compare({"noise": (X, y, groups)}, ["qpso"], 15, **QUICK)
    assert result.mean("held_out_score").max() < 0.6
    assert result.mean("search_score").min() > 0.7


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(2), ForwardFolds(2, np.arange(100)), [(range(40), range(40, 70))]]
)
def test_a_time_series_holds_out_its_end(cv):
    X, y = table(2, 100)
    options = QUICK | {"cv": cv}
    last = compare({"a": (X, y)}, "ga", 2, held_out=[(range(80), range(80, 100))], **options)
    assert compare({"a": (X, y)}, "ga", 2, **options).per_run() == last.per_run()


def test_without_held_out_rows_everything_says_optimistic():
    result = compare({"a": table(0)}, ["ga"], 2, held_out=None, **QUICK)
    assert result.measures[0] == "search_score" and result.over_datasets is None
    assert "held" not in (result.to_markdown() + result.to_csv() + result.to_latex()).lower()
    on_scores = [True, False, False, True, False, True, True]
    assert ["optimistic" in table.title for table in result.tables()] == on_scores


def test_the_templates_constraints_and_task_apply():
    X, _ = table(0)
    template = SwarmSelector(n_features_to_select=3, keep=[7], patience=2, **QUICK)
    result = compare({"a": (X, X[:, 0] * 2)}, ["consensus", "cso"], 2, template)
    assert result.scorings == {"a": "r2"} and (result.values("size") == 3).all()
    assert all(runs.masks[:, 7].all() for runs in result.runs.values())
    assert not hasattr(template, "support_")


@pytest.mark.parametrize(
    ("settings", "limit"),
    [({"n_particles": 9, "max_iter": 5}, 54), ({"max_iter": 2, "max_evaluations": 203}, 203)],
)
def test_every_algorithm_gets_the_same_evaluations(settings, limit):
    result = compare({"a": table(0)}, ["cso", "ga", "bhho"], 2, random_state=0, **settings)
    assert (result.values("n_evaluations") == limit).all()
    for runs in result.runs.values():
        assert runs.evaluation_totals[-1] == limit and len(runs.evaluation_totals) == runs.curves.shape[1]
    assert result.to_dict()["evaluation_totals"]["a"]["cso"][-1] == limit


def test_consensus_shares_the_same_evaluations_among_its_swarms():
    runs = compare({"a": table(0)}, "consensus", 2, random_state=0, max_iter=30).runs["a", "consensus"]
    assert (runs.n_evaluations <= 620).all() and (runs.n_evaluations > 500).all()
    assert runs.evaluation_totals[-1] in runs.n_evaluations and np.isfinite(runs.costs).all()


def test_equal_generations_halve_only_cso():
    options = {"datasets": {"a": table(0)}, "algorithms": ["cso", "bda"], "n_runs": 2} | QUICK
    equal, unequal = compare(**options), compare(**options, equal_evaluations=False)
    assert unequal.mean("n_evaluations").tolist() == [[8 + 8 * 4, 72, 72]]
    np.testing.assert_array_equal(equal.runs["a", "bda"].curves, unequal.runs["a", "bda"].curves)


def test_a_repeated_mask_counts_even_where_its_score_is_remembered():
    result = compare({"a": table(0, 80, 3)}, "ga", 1, estimator=KNeighborsClassifier(), **QUICK)
    assert (result.values("n_evaluations") == 72).all() and result.runs["a", "ga"].n_scored <= 7


def test_costs_are_those_that_the_search_minimised(study):
    X, _ = table(0)
    losses = compare({"a": (X, 50 * X[:, 0])}, "ga", 2, scoring="neg_mean_squared_error", **QUICK)
    for runs in (*study.runs.values(), *losses.runs.values()):
        assert runs.costs == pytest.approx(runs.curves[:, -1])
    costs, record = study.runs["set 1", "qpso"].costs, study.summary()[4]
    figures = [record[f"cost_{word}"] for word in ("best", "mean", "worst")]
    assert figures == pytest.approx([costs.min(), costs.mean(), costs.max()]) and np.ptp(costs) > 0
    assert study.table("cost").rows[5][::3] == ["set 1", f"{costs.max():.4f}"]
    assert all(f"{costs.max():.4f}" in text for text in (study.to_markdown(), study.to_latex()))


def test_run_times_cover_the_search_and_outlive_a_checkpoint(tmp_path):
    options = QUICK | {"checkpoint": tmp_path / "saved", "callback": lambda now: time.sleep(0.002)}
    first, again = (compare({"a": table(0)}, "ga", 2, **options) for _ in range(2))
    assert (first.seconds_per_run >= 9 * 0.002).all()
    assert first.to_dict() == again.to_dict()
    assert first.to_dict()["summary"][0]["seconds_per_run"] == first.runs["a", "ga"].seconds / 2
    assert "seconds_per_run" in first.to_csv() and "Run time" in first.to_latex()


def test_a_checkpoint_of_the_first_release_resumes_with_its_own_budgets(tmp_path):
    """It was interrupted in cso's fourth generation. The figures are that release's, from an unbroken run."""
    released = Path(__file__).parent / "released"
    path = shutil.copy(released / "comparison.checkpoint", tmp_path)
    result = compare({"a": table(0)}, ["ga", "cso"], 2, cv=3, checkpoint=path, **QUICK)
    expected = json.loads((released / "comparison.json").read_text("utf-8"))
    assert [{key: run[key] for key in expected[0]} for run in result.to_dict()["runs"]] == expected
    assert result.mean("n_evaluations").tolist() == [[72, 40, 72]]


@pytest.mark.parametrize(("n_algorithms", "fewest"), [(2, 6), (3, 7), (4, 8), (7, 10)])
def test_the_fewest_pairs_that_can_pass_holm(n_algorithms, fewest):
    def least_p(n_pairs):
        always_in_order = np.outer(np.arange(1, n_pairs + 1), np.arange(n_algorithms))
        return min(pair.holm_p_value for pair in rank_tests(always_in_order, "abcdefg"[:n_algorithms]).pairs)

    assert fewest_pairs(n_algorithms) == fewest and least_p(fewest) < 0.05 <= least_p(fewest - 1)


def test_the_reader_is_told_when_no_p_value_could_pass(study):
    small = compare({"a": table(0)}, ["ga"], 5, **QUICK)
    for result, count, needed in (study, 6, 7), (small, 1, 6):
        for text in result.to_markdown(), result.to_latex(), result.to_dict()["tests"]["too_few_datasets"]:
            assert text.count(f"Too few data sets ({count})") == 1 and f"need at least {needed}" in text
    assert "Too few runs (5)" in small.to_markdown() and "Too few runs" not in study.to_markdown()


def test_the_test_within_a_table_allows_for_shared_rows(study):
    gaps = -np.diff(study.values()[0, :2], axis=0)[0]
    t = stats.ttest_1samp(gaps, 0).statistic / np.sqrt(1 + 15 * 16 / 64)
    assert study.over_splits["set 0"][0].p_value == pytest.approx(2 * stats.t.sf(abs(t), 14))
    assert "Nadeau" in study.to_markdown() and study.to_dict()["tests"]["over_splits"]["set 0"]


def test_runs_on_one_split_count_once():
    options = {"datasets": {"a": table(0)}, "algorithms": "ga", "n_runs": 5} | QUICK
    assert compare(held_out=KFold(3), **options).splits["a"].numbers.tolist() == [0, 1, 2, 0, 1]
    assert not compare(held_out=[(range(60), range(60, 80))], **options).over_splits
    scores = np.random.default_rng(0).normal(size=(4, 2))
    once, often = (
        resampled_tests(np.tile(scores, (n, 1)), "ab", Splits(np.tile(np.arange(4), n), 0.25)) for n in (1, 8)
    )
    assert once[0].p_value == pytest.approx(often[0].p_value)


def test_the_tests_are_scipys(study):
    means = study.mean().round(10)
    assert study.over_datasets.friedman_p_value == pytest.approx(stats.friedmanchisquare(*means.T).pvalue)
    np.testing.assert_array_equal(study.ranks, stats.rankdata(-means, axis=1))
    bba, _, random = study.values()[0]
    pair = study.over_runs["set 0"].pairs[1]
    assert (pair.first, pair.second) == ("bba", "random")
    assert pair.p_value == pytest.approx(stats.wilcoxon((bba - random).round(10)).pvalue)
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.filterwarnings("error")
def test_equal_scores_are_no_evidence_and_tiny_losses_are():
    tests = rank_tests(np.tile([0.3, 0.1 + 0.2, 0.3], (9, 1)), "abc")
    assert tests.friedman_p_value == 1 and {pair.p_value for pair in tests.pairs} == {1}
    assert ranks(np.array([[-1e-14, -2e-14]])).tolist() == [[1, 2]]


def test_json_and_csv_hold_the_figures(study):
    plain = json.loads(json.dumps(study.to_dict(), allow_nan=False))
    assert len(plain["runs"]) == 6 * 3 * 15 and len(plain["mean_curves"]["set 0"]["bba"]) == 9
    row = list(csv.DictReader(io.StringIO(study.to_csv())))[4]
    scores = study.runs["set 1", "qpso"].held_out_scores
    assert float(row["held_out_score_std"]) == pytest.approx(scores.std(ddof=1))
    assert f"{scores.mean():.4f} ± {scores.std(ddof=1):.4f}" in study.to_markdown()
    json.dumps(compare({"a": table(0)}, "random", 1, **QUICK).to_dict(), allow_nan=False)


def test_names_stay_text():
    result = compare({"=1+1": table(0)}, {"<b>|\n\x1b[2J \\input{x} 5% a_b": "ga"}, 2, **QUICK)
    assert r"\<b\>\|\\n\\x1b\[2J \\input{x} 5% a_b" in result.to_markdown()
    assert r"\textbackslash{}input\{x\} 5\% a\_b" in result.to_latex()
    assert list(csv.reader(io.StringIO(result.to_csv(per_run=True))))[1][0] == "'=1+1"
    assert "\x1b" not in result.to_markdown() + result.to_latex() + result.to_csv()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"datasets": table(0)}, "must be a dict"),
        ({"datasets": {"a": table(0), "b": (table(0)[0], [0, 1])}}, "data set 'b'"),
        ({"datasets": {"a": table(0), "b": table(0, 80, 4)}, "keep": [9]}, "data set 'b'"),
        ({"algorithms": []}, "empty"),
        ({"algorithms": ["qpos"]}, "Did you mean"),
        ({"algorithms": ["qpso", QPSO()]}, "two algorithms are called 'qpso'"),
        ({"max_evaluations": 0}, "max_evaluations"),
        ({"equal_evaluations": "no"}, "equal_evaluations"),
        ({"n_runs": 0}, "n_runs"),
        ({"held_out": 20}, "held_out"),
        ({"selector": "wbsca"}, "SwarmSelector"),
        ({"max_itr": 3}, "max_itr"),
    ],
)
def test_bad_input_is_refused_before_any_search(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"datasets": {"a": table(0)}, "algorithms": ["ga"], "callback": pytest.fail} | change)
