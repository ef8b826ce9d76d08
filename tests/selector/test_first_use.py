"""What the default compiles ahead is what it then needs."""

import pickle

import pytest
from numba.core.dispatcher import Dispatcher

from swarmfs import SwarmSelector
from swarmfs.kernels.bits.repair import repair
from swarmfs.kernels.bits.sampling import learn_odds, sample_masks
from swarmfs.kernels.forest import cpu as forest
from swarmfs.kernels.knn import cpu as knn
from swarmfs.selector.auto import first_use
from tests.support.tables import classes, values


@pytest.mark.parametrize("table", [classes(60, 30), values(60, 30)], ids=["classes", "values"])
def test_the_other_process_runs_the_variants_that_the_fit_uses(table, monkeypatch):
    calls, ahead = set(), set()

    def watched(kernel: Dispatcher):
        return lambda *args: calls.add((kernel, *map(kernel.typeof_pyval, args))) or kernel(*args)

    def run_here(here, elsewhere):
        for task in pickle.loads(pickle.dumps(elsewhere)):
            task()
        ahead.update(calls)
        calls.clear()

    for twin in (repair, learn_odds, sample_masks):
        monkeypatch.setattr(twin, "_on_cpu", watched(twin._on_cpu))
    monkeypatch.setattr(forest, "_grow_trees", watched(forest._grow_trees))
    monkeypatch.setattr(knn, "search_kernel", lambda k, make=knn.search_kernel: watched(make(k)))
    monkeypatch.setattr(first_use, "compile_together", run_here)
    SwarmSelector(backend="numba", n_jobs=2, max_iter=1, max_features=3, random_state=0).fit(*table)
    assert calls == ahead and len(ahead) == 6
