"""Settings that name or number columns follow the subset.

Each case is a function that writes the model by hand for a given list of columns. The model for all the
columns, scored on a subset, must equal the one written for that subset.
"""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from swarmfs import SubsetScorer, SwarmSelector
from swarmfs.kernels.blas import one_thread

NAMES = ["site", "age", "ward", "dose", "mass"]
CATEGORIES, SIGNS, GROUPS = (
    ["site", "ward"],
    {"age": -1, "dose": 1},
    [["site", "age"], ["ward", "dose", "mass"]],
)
SUBSETS = [["age", "dose", "mass"], ["age", "ward", "mass"], ["site", "ward"], ["mass"]]


def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(0, 5 if name in CATEGORIES else 40, 160) for name in NAMES})
    return X, 9 * (X.site % 2) + 9 * (X.ward == 2) + X.age * X.mass / 40 - X.dose / 2 + rng.normal(size=160)


def among(wanted, columns):
    return [name for name in wanted if name in columns]


def at(wanted, columns):
    return [columns.index(name) for name in among(wanted, columns)]


def signs(columns):
    return [SIGNS.get(name, 0) for name in columns]


def named_signs(columns):
    return {name: SIGNS[name] for name in among(SIGNS, columns)}


def groups(columns, form=at):
    return [group for group in (form(each, columns) for each in GROUPS) if group]


def hist(**settings):
    return HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=5, **settings)


def lightgbm(**settings):
    return LGBMRegressor(
        n_estimators=4, min_child_samples=5, min_data_per_group=5, verbose=-1, n_jobs=1, **settings
    )


def xgboost(**settings):
    return XGBRegressor(n_estimators=4, random_state=0, n_jobs=1, **settings)


def catboost(**settings):
    return CatBoostRegressor(iterations=3, verbose=0, allow_writing_files=False, thread_count=1, **settings)


def encoded(columns, encoder):
    return make_column_transformer((encoder, among(CATEGORIES, columns)), remainder="passthrough")


def after_dummies(columns):
    numbers = [name for name in columns if name not in CATEGORIES]
    constraints = [0] * 5 * len(among(CATEGORIES, columns)) + signs(numbers)
    return make_pipeline(
        encoded(columns, OneHotEncoder(sparse_output=False)), hist(monotonic_cst=constraints)
    )


def ridge(columns):
    return make_pipeline(encoded(columns, OneHotEncoder()), Ridge())


CASES = {
    "by position": lambda c: hist(categorical_features=at(CATEGORIES, c), interaction_cst=groups(c)),
    "by name": lambda c: hist(categorical_features=among(CATEGORIES, c), monotonic_cst=named_signs(c)),
    "by mask": lambda c: hist(categorical_features=np.isin(c, CATEGORIES), monotonic_cst=np.array(signs(c))),
    "tree": lambda c: DecisionTreeRegressor(max_depth=3, monotonic_cst=signs(c), random_state=0),
    "kernel": lambda c: GaussianProcessRegressor(
        RBF([3.0 + 9 * NAMES.index(name) for name in c]) + WhiteKernel(), optimizer=None
    ),
    "after an imputer": lambda c: make_pipeline(
        SimpleImputer(), FunctionTransformer(np.sqrt), hist(monotonic_cst=signs(c))
    ),
    "after reordering": lambda c: make_pipeline(
        encoded(c, OrdinalEncoder()), hist(categorical_features=list(range(len(among(CATEGORIES, c)))))
    ),
    "after dummies": after_dummies,
    "inside a transformer": lambda c: make_pipeline(
        encoded(c, OneHotEncoder(
            categories=[{"site": [0, 1], "ward": [2]}[name] for name in among(CATEGORIES, c)],
            handle_unknown="ignore",
        )),
        Ridge(),
    ),
    "second transformer": lambda c: make_pipeline(
        StandardScaler(), make_column_transformer(("drop", at(["dose"], c)), remainder="passthrough"), Ridge()
    ),
    "in a union": lambda c: make_pipeline(make_union(encoded(c, OneHotEncoder()), StandardScaler()), Ridge()),
    "in wrappers": lambda c: TransformedTargetRegressor(
        GridSearchCV(VotingRegressor([("a", ridge(c)), ("b", hist(monotonic_cst=signs(c)))]), {}, cv=2),
        transformer=StandardScaler(),
    ),
    "lightgbm": lambda c: lightgbm(
        categorical_feature=at(CATEGORIES, c), monotone_constraints=signs(c),
        interaction_constraints=groups(c),
    ),
    "lightgbm's text": lambda c: lightgbm(
        cat_column=",".join(map(str, at(CATEGORIES, c))), mc=",".join(map(str, signs(c))),
        interaction_constraints=str(groups(c)).replace(" ", "")[1:-1],
    ),
    "xgboost": lambda c: xgboost(
        monotone_constraints=named_signs(c), interaction_constraints=groups(c, among)
    ),
    "xgboost's text": lambda c: xgboost(
        monotone_constraints=f"({','.join(map(str, signs(c)))})", interaction_constraints=str(groups(c)),
        feature_types=["c" if name in CATEGORIES else "q" for name in c], enable_categorical=True,
    ),
    "catboost": lambda c: catboost(cat_features=at(CATEGORIES, c), monotone_constraints=signs(c)),
    "catboost's signs": lambda c: catboost(monotone_constraints=f"({','.join(map(str, signs(c)))})"),
    "catboost by name": lambda c: make_pipeline(
        catboost(cat_features=among(CATEGORIES, c), feature_weights=dict.fromkeys(among(["age"], c), 0.1))
    ),
    "catboost's text": lambda c: catboost(
        monotone_constraints=",".join(f"{c.index(name)}:{SIGNS[name]}" for name in among(SIGNS, c)) or None
    ),
}  # fmt: skip


def by_hand(model, X, y, scorer, **params):
    ((train, test),) = scorer.splits_
    with one_thread():
        return r2_score(y[test], model.fit(X.iloc[train], y[train], **params).predict(X.iloc[test]))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("ignore:.*categorical_feature|.*cat_column")
def test_a_subset_is_fitted_as_if_the_model_were_written_for_it(case):
    (X, y), write = table(), CASES[case]
    scorer = SubsetScorer(X, y, write(NAMES), cv=0.3, n_jobs=1)
    expected = [by_hand(write(columns), X[columns], y, scorer) for columns in SUBSETS]
    assert_allclose(scorer([np.isin(NAMES, columns) for columns in SUBSETS]), expected, rtol=1e-6)


@pytest.mark.parametrize("prefix", ["", "lgbmregressor__"])
def test_a_fit_parameter_that_numbers_columns_follows_too(prefix):
    X, y = table()
    model = make_pipeline(lightgbm()) if prefix else lightgbm()
    scorer = SubsetScorer(X, y, model, params={prefix + "categorical_feature": [0, 2]}, cv=0.3, n_jobs=1)
    for columns in SUBSETS:
        expected = by_hand(lightgbm(), X[columns], y, scorer, categorical_feature=at(CATEGORIES, columns))
        assert scorer(np.isin(NAMES, columns)) == pytest.approx(expected)


def test_the_final_model_has_the_subsets_settings_and_the_users_keeps_its_own():
    (X, y), model = table(), CASES["by position"](NAMES)
    selector = SwarmSelector(model, keep=[1, 2], max_features=2, cv=2, n_jobs=1).fit(X.to_numpy(), y)
    assert selector.estimator_.is_categorical_.tolist() == [False, True]
    assert model.categorical_features == [0, 2]


def test_columns_in_no_group_keep_their_meaning():
    X, y = table()
    scorer = SubsetScorer(
        X, y, xgboost(interaction_constraints="[[0]]", monotone_constraints=(0, -1)), cv=0.3
    )
    apart = xgboost(interaction_constraints="[[0], [1]]", monotone_constraints=(-1, 0))
    assert scorer([0, 1, 0, 0, 1]) == pytest.approx(by_hand(apart, X[["age", "mass"]], y, scorer))
    selector = SwarmSelector(lightgbm(interaction_constraints=[[0, 2]]), cv=2, n_jobs=1).fit(X, y)
    assert set(selector.get_feature_names_out()) <= set(CATEGORIES)


def test_columns_that_a_wrapped_pipeline_leaves_out_are_not_selected():
    X, y = table()
    pipeline = make_pipeline(make_column_transformer((StandardScaler(), ["site"])), Ridge())
    selector = SwarmSelector(TransformedTargetRegressor(pipeline), cv=2, n_jobs=1).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["site"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (hist(categorical_features=["town"]), "categorical_features names column 'town'"),
        (hist(interaction_cst=[[0, 9]]), "interaction_cst names column 9"),
        (hist(monotonic_cst=[1, 0]), "monotonic_cst has 2 entries for 5 columns"),
        (
            make_pipeline(FunctionTransformer(lambda X: np.c_[X, X]), hist(monotonic_cst=[0] * 10)),
            "get_feature_names_out",
        ),
        (GridSearchCV(hist(), {"categorical_features": [None, [0]]}), "cannot follow a subset"),
    ],
)
def test_a_setting_that_cannot_follow_is_refused_at_once(model, message):
    with pytest.raises(ValueError, match=message):
        SubsetScorer(*table(), model)
