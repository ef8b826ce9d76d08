"""Consensus for one model: its kernels, what it finds, and that its inner scoring does not leak."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit

from swarmfs import Forest, SubsetScorer, SwarmSelector, nested_evaluate
from swarmfs.algorithms.consensus import Consensus, SampledSwarm, chances
from swarmfs.data.device_table import DeviceTable
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.packing import unpack
from swarmfs.search.loop import Budget, search
from swarmfs.search.space import Space
from swarmfs.selector.consensus.effort import allowance_ns
from swarmfs.selector.consensus.size import choose_size
from swarmfs.selector.consensus.start import find_starts


def planted(n_rows, n_columns, seed=0, shift=1.5):
    """Columns 0, 1 and 2 carry the class."""
    y = np.arange(n_rows) % 2
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    X[:, :3] += shift * y[:, None]
    return X, y


def quick(**settings):
    return SwarmSelector(**{"estimator": "knn", "max_iter": 30, "random_state": 0} | settings)


def run_swarms(device, n_particles, max_iter, error, sizes=(5.0, 20.0)):
    """Returns the final odds and every generation's masks."""
    seen = []

    def objective(bits, typical_size, generation):
        seen.append(unpack(device.get(bits), 70))
        return device.put(error(seen[-1]).astype(float))

    rule = SampledSwarm(np.tile(1 / np.arange(5.0, 75.0), (2, 1)), np.array(sizes))
    results = search(objective, Space.build(70), rule, [1, 2], device, budget=Budget(n_particles, max_iter))
    return np.array([result.state["odds"].ravel()[:70] for result in results]), np.array(seen)


def test_masks_follow_the_probabilities_and_equal_errors_teach_nothing(device):
    odds, seen = run_swarms(device, 100, 40, lambda masks: np.zeros(masks.shape[:2]))
    np.testing.assert_allclose(seen.mean(axis=(0, 2)), chances(odds), atol=0.01)
    np.testing.assert_allclose(seen.sum(axis=3).mean(axis=(0, 2)), [5, 20], rtol=0.03)
    np.testing.assert_allclose(odds / odds[:, :1], np.tile(5 / np.arange(5.0, 75.0), (2, 1)))


def test_one_update_matches_the_plain_formula(device):
    def error(masks):
        return masks @ (np.arange(70) % 3)

    before, _ = run_swarms(Cpu(), 20, 1, lambda masks: np.zeros(masks.shape[:2]))
    after, seen = run_swarms(device, 20, 1, error)
    for masks, size in zip(seen.swapaxes(0, 1), (5, 20), strict=True):
        odds, before = before[0], before[1:]
        for generation in masks:
            errors, chance = error(generation), chances(odds)
            merits = np.sign(errors - errors[:, None]).sum(axis=1) / 19
            learned = odds * np.exp(
                np.arcsinh(0.45 * merits @ generation / np.sqrt(20 * chance * (1 - chance) + 1))
            )
            odds = learned * size / chances(learned).sum()
        np.testing.assert_allclose(after[0], learned, rtol=1e-3)
        after = after[1:]


def test_the_twins_draw_the_same_masks(cuda):
    runs = [run_swarms(device, 70, 5, lambda masks: masks @ np.arange(70)) for device in (Cpu(2), cuda)]
    for on_cpu, on_cuda in zip(*runs, strict=True):
        np.testing.assert_array_equal(on_cpu, on_cuda)


@pytest.mark.parametrize("max_rows", [None, 20])
def test_a_whole_fit_is_the_same_on_both_devices(cuda, max_rows):
    X, y = planted(40, 24)
    selector = quick(algorithm=Consensus(sizes=(5,), max_rows=max_rows), cv=2, max_iter=3, n_particles=8)
    on_cpu = vars(selector.set_params(backend="numba").fit(X, y)).copy()
    selector.set_params(backend=cuda).fit(X, y)
    assert (on_cpu["backend_"], selector.backend_) == ("numba", "cuda")
    for name in ("ranking_", "support_", "history_", "search_score_", "size_curve_"):
        np.testing.assert_equal(getattr(selector, name), on_cpu[name])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cv": "loo"},
        {"cv": 0.3},
        {"cv": TimeSeriesSplit(3)},
        {"cv": [(np.arange(100), np.arange(100, 160))]},
        {"scoring": "roc_auc"},
        {"algorithm": Consensus(max_rows=48)},
        {"estimator": Forest(15), "max_iter": 8, "n_particles": 16},
        {"estimator": LogisticRegression(), "max_iter": 3, "n_particles": 8, "cv": 2, "n_jobs": 1},
    ],
    ids=str,
)
def test_finds_planted_columns(settings):
    X, y = planted(160, 150)
    selector = quick(**settings).fit(X, y)
    assert sorted(selector.ranking_) == list(range(1, 151))
    assert set(np.argsort(selector.ranking_)[:5]) >= {0, 1, 2}
    np.testing.assert_array_equal(selector.support_, selector.ranking_ <= selector.support_.sum())
    assert selector.support_.sum() <= 25


def test_finds_an_xor_pair_among_many_columns():
    X = np.random.default_rng(0).normal(size=(300, 600))
    selector = quick().fit(X, X[:, 7] * X[:, 450] > 0)
    assert selector.get_support(indices=True).tolist() == [7, 450]


def test_finds_an_exactly_rule_among_noise():
    X = np.random.default_rng(0).integers(0, 2, (800, 30))
    selector = quick(max_iter=50).fit(X, X[:, 3:27:4].sum(axis=1) == 3)
    assert selector.get_support(indices=True).tolist() == list(range(3, 27, 4))


def test_finds_curved_effects_in_regression():
    X = np.random.default_rng(0).normal(size=(250, 80))
    selector = quick().fit(X, X[:, 1] + X[:, 5] ** 2)
    assert selector.get_support(indices=True).tolist() == [1, 5]


@pytest.mark.parametrize("max_features", [None, 2])
def test_narrow_tables_get_every_mask(max_features):
    X, y = planted(60, 7, shift=0.8)
    masks = (np.arange(1, 128)[:, None] >> np.arange(7) & 1).astype(bool)
    masks = masks[masks.sum(axis=1) <= (max_features or 7)]
    selector = SwarmSelector("knn", size_penalty=0, max_features=max_features, random_state=0).fit(X, y)
    assert selector.n_evaluations_ == len(masks)
    assert selector.search_score_ == pytest.approx(SubsetScorer(X, y, random_state=0)(masks).max())


def test_constraints_hold_for_every_subset_of_the_front():
    X, y = planted(80, 60)
    selector = quick(keep=[50], feature_groups=[[0, 10, 11]], min_features=5, max_features=12).fit(X, y)
    for size, (mask, _) in selector.front_.items():
        assert 5 <= size == mask.sum() <= 12 and mask[50] and mask[0] == mask[10] == mask[11]
    assert selector.support_[[0, 1, 2]].all() and selector.ranking_[50] == 1


def test_a_panel_of_a_fixed_size_holds_no_two_copies():
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(200, 3))
    copies = np.repeat(signals, [10, 1, 1], axis=1) + 0.02 * rng.normal(size=(200, 12))
    X = np.c_[copies, rng.normal(size=(200, 60))]
    support = quick(estimator="knn", n_features_to_select=3, max_iter=5).fit(X, signals @ [3, 1, 1]).support_
    assert support[:10].sum() == 1 and support[10:12].all()


def test_the_budget_counts_a_text_columns_dummies():
    X, y = planted(3000, 30)
    numbers = pd.DataFrame(X)
    text = numbers.assign(**{f"t{i}": (np.arange(3000) // (i + 1) % 40).astype(str) for i in range(3)})
    plans = [SwarmSelector("knn").prepare(table.rename(columns=str), y) for table in (numbers, text)]
    plain, with_dummies = (procedure.plan(data).effort for procedure, data in plans)
    assert with_dummies.max_rows < 0.7 * plain.max_rows


def test_a_start_for_many_classes_takes_little_memory():
    X, y = np.random.default_rng(0).normal(size=(1200, 300)), np.arange(1200) % 400
    procedure, data = quick(estimator="knn", task="classification", cv=2).prepare(X, y)
    space = procedure.plan(data).space
    tracemalloc.start()
    find_starts(DeviceTable([data], Cpu()), space, [(data, data.rows)])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * X.nbytes


def test_the_swarms_keep_a_patients_visits_together():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 100))[groups] + 0.1 * rng.normal(size=(300, 100)), groups % 2
    first_errors = [
        quick(max_iter=1, find_groups=False).fit(X, y, groups=g).history_["mean"][0] for g in (groups, None)
    ]
    assert first_errors[0] > 0.35 > 0.1 > first_errors[1]


def test_the_swarms_never_score_a_synthetic_row():
    pytest.importorskip("imblearn")
    X, y = np.random.default_rng(0).normal(size=(300, 30)), np.arange(300) % 10 == 0
    assert quick(resample="smote", max_iter=1).fit(X, y).history_["mean"][0] > 0.4


def test_noise_scores_at_chance_on_held_out_rows():
    scores = [
        nested_evaluate(quick(max_iter=10, random_state=seed), *planted(60, 2000, seed, shift=0)).score
        for seed in range(8)
    ]
    assert 0.43 < np.mean(scores) < 0.57


def test_effort_grows_no_faster_than_the_table():
    for shape in ((100, 50), (300, 500), (2000, 50)):
        prepared = [
            quick().prepare(*planted(shape[0] * rows, shape[1] * columns))
            for rows, columns in ((1, 1), (10, 1), (1, 10))
        ]
        allowances = [allowance_ns(procedure.criterion, data) for procedure, data in prepared]
        assert max(allowances) <= 10 * allowances[0]
    procedure, tall = SwarmSelector("knn").prepare(*planted(50_000, 30))
    assert procedure.plan(tall).effort.max_rows <= 2048


def test_a_lucky_spike_does_not_set_the_size_but_a_sure_one_does():
    procedure, data = quick().prepare(*planted(60, 100))
    sizes = np.array([1, 2, 4, 8, 12, 16, 25, 50, 100])
    curve = np.array([0.5, 0.86, 0.6, 0.8, 0.84, 0.85, 0.84, 0.7, 0.6])
    assert (
        choose_size(procedure.criterion, data, sizes, curve + np.linspace(-0.1, 0.1, 5)[:, None], 0.01) == 16
    )
    assert choose_size(procedure.criterion, data, sizes, np.tile(curve, (5, 1)), 0.01) == 2
    assert (
        choose_size(
            procedure.criterion, data, sizes, curve.clip(max=0.8) + np.linspace(-0.1, 0.1, 5)[:, None], 0.01
        )
        == 8
    )


@pytest.mark.parametrize("settings", [{"sizes": ()}, {"sizes": (0,)}, {"n_repeats": 1.5}, {"max_rows": -1}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Consensus(**settings)


def test_ctrl_c_with_a_slow_model_returns_without_scoring_every_size():
    def interrupt(snapshot):
        if snapshot.generation == 1:
            raise KeyboardInterrupt

    selector = quick(estimator=LogisticRegression(), n_particles=4, n_jobs=1, callback=interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        selector.fit(*planted(60, 100))
    assert selector.stopped_ == "interrupted" and not selector.size_curve_
    assert selector.support_[:3].all() and selector.search_score_ > 0.6


def test_a_boolean_target_keeps_its_labels():
    X, y = planted(40, 5, shift=4)
    np.testing.assert_array_equal(quick().fit(X, y == 1).predict(X), y == 1, strict=True)
