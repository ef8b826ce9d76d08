"""What the default moves between the host and a GPU, and that its steps give the CPU's results there."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from swarmfs import SwarmSelector
from swarmfs.data.device_table import DeviceTable
from swarmfs.kernels.cpu import Cpu
from swarmfs.selector.auto.regression import rank_by_regression
from swarmfs.selector.consensus.ranking import make_split_sets
from swarmfs.selector.executor import Executor
from tests.support.emulator import Emulator, count_traffic
from tests.support.tables import classes, patients, values

SHORT = {"max_iter": 1, "n_particles": 8, "cv": 2, "max_features": 2, "random_state": 0}
needs_emulator = pytest.mark.skipif(shutil.which("g++") is None, reason="needs g++")


def xor():
    """Columns 7 and 8 matter only together."""
    X = np.random.default_rng(0).normal(size=(400, 150))
    return X, X[:, 7] * X[:, 8] > 0


def split_sets_on(device, X, y, **settings):
    procedure, data = SwarmSelector(**SHORT | settings).prepare(X, y)
    strategy, table = procedure.plan(data), DeviceTable([data, data.with_seed(1, data.rows[5:])], device)
    with device.active():
        found = make_split_sets(table, strategy.space, strategy.judges[0].ranker.effort, correlates=True)
        regressed = None if data.target.n_classes else rank_by_regression(table, found[1], strategy.space)
    return [each.starts for each in found], regressed


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (xor(), {"keep": [7]}),
        (classes(60, 30, shares=(0.3, 0.3, 0.2, 0.2)), {"feature_groups": [[2, 3]]}),
        (values(400, 20), {}),
        (patients(), {}),
    ],
    ids=["pairs", "four classes", "values", "text"],
)
def test_the_first_rankings_are_the_same_on_both_devices(cuda, table, settings):
    on_cpu, on_gpu = (split_sets_on(device, *table, **settings) for device in (Cpu(), cuda))
    np.testing.assert_equal(on_gpu, on_cpu)
    if "keep" in settings:  # column 8 is then bit 7
        assert all(start.paired.tolist() == [7] for starts in on_gpu[0] for start in starts)


@needs_emulator
def test_a_table_that_would_crowd_the_gpu_is_ranked_on_the_cpu():
    with count_traffic() as traffic:
        crowded = split_sets_on(Emulator(memory_bytes=10_000), *values())
    assert not traffic
    np.testing.assert_equal(crowded, split_sets_on(Cpu(), *values()))


@needs_emulator
def test_a_batch_uploads_its_table_once_and_waits_no_more_than_one_fit(monkeypatch):
    device, tables, counts = Emulator(), [], []
    procedure, data = SwarmSelector(backend=device, **SHORT).prepare(*classes(20, 8))
    training_sets = [data.with_seed(seed) for seed in range(3)]

    def put(array, put=device.put):
        if type(array) is np.ndarray and array.dtype == np.float32 and len(array) == 8:
            tables.append(array.shape)
        return put(array)

    monkeypatch.setattr(device, "put", put)
    procedure = replace(procedure, settings=replace(procedure.settings, scores_front=False))
    for batch in (training_sets[:1], training_sets):
        with count_traffic() as traffic:
            list(procedure.select(batch, Executor(procedure.backend, 0)))
        counts.append(traffic)
    one, three = counts
    assert tables == [(8, 20), (8, 60)]
    assert three["reads"] <= one["reads"] <= 33 and three["uploads"] <= one["uploads"] <= 90
    assert three["launches"] <= one["launches"] + 4 <= 90  # a training set's bins take two
    assert three["array operations"] <= 600


def test_more_generations_of_the_default_move_no_more_arrays(cuda, monkeypatch):
    moves, by_search = [], []
    for name in ("put", "get"):
        move = getattr(cuda, name)
        monkeypatch.setattr(cuda, name, lambda array, move=move: moves.append(array) or move(array))

    def counted(executor, *args, search=Executor.search, **settings):
        moves.clear()
        results = search(executor, *args, **settings)
        by_search.append(len(moves))
        return results

    monkeypatch.setattr(Executor, "search", counted)
    for max_iter in (1, 3):
        SwarmSelector(backend=cuda, **SHORT | {"max_iter": max_iter}).fit(*classes(40, 60))
    ridge, knn, longer_ridge, longer_knn = by_search
    assert 0 < longer_ridge <= ridge and 0 < longer_knn <= knn
