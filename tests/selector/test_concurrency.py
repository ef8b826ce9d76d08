import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

from swarmfs import Forest, SubsetScorer, SwarmSelector
from swarmfs.kernels.blas import one_thread
from swarmfs.models import workers
from tests.support import jobs
from tests.support.jobs import SETTINGS, table

WITH_ESTIMATOR = partial(jobs.qpso, estimator=GaussianNB(), cv=2, max_iter=3)
MIXED = [
    jobs.consensus,
    jobs.qpso,
    jobs.nested,
    partial(jobs.qpso, estimator=Forest(3), cv=2),
    WITH_ESTIMATOR,
]


@pytest.fixture(scope="module")
def expected():
    yield [job(n_jobs=1) for job in MIXED]
    get_reusable_executor().shutdown()


def test_fits_from_several_threads(expected):
    with ThreadPoolExecutor(2 * len(MIXED)) as pool:
        found = list(pool.map(lambda job: job(n_jobs=2), MIXED * 2))
    np.testing.assert_equal(found, expected * 2)


def test_threads_may_share_a_scorer_and_a_fitted_selector():
    X, y = table(400)
    scorer, fit = SubsetScorer(X, y, backend="numba"), SwarmSelector(**SETTINGS).fit(X[:90], y[:90])
    batches = [np.random.default_rng(i).random((5 + i, 30)) < 0.4 for i in range(16)]
    parts = np.array_split(X, 16)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(scorer, batches)), list(map(scorer, batches)))
        np.testing.assert_equal(np.concatenate(list(pool.map(fit.predict, parts))), fit.predict(X))


def test_overlapping_fits_give_the_blas_its_threads_back():
    """The second limit begins while the first holds, and ends after it."""
    began, may_end = threading.Event(), threading.Event()
    before = [pool["num_threads"] for pool in threadpool_info()]

    def second():
        with one_thread():
            began.set()
            may_end.wait()

    other = threading.Thread(target=second)
    with one_thread():
        other.start()
        began.wait()
    may_end.set()
    other.join()
    assert [pool["num_threads"] for pool in threadpool_info()] == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads each thread's CPU time")
def test_a_fit_on_one_thread_leaves_the_blas_threads_asleep():
    """Once woken, each of them spins for a while. They are the only threads that the imports start."""
    code = """
import os, time, psutil, scipy.linalg
from sklearn.datasets import make_classification
from swarmfs import SwarmSelector

X, y = make_classification(600, 300, random_state=0)
blas = {thread.id for thread in psutil.Process().threads()} - {os.getpid()}
def spent():
    return sum(sum(thread[1:]) for thread in psutil.Process().threads() if thread.id in blas)
before = -1
while before < (before := spent()):
    time.sleep(0.1)
SwarmSelector(n_jobs=1, max_iter=1, backend="numba").fit(X, y)
assert spent() < before + 0.03
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def in_a_fork(call, daemon=False):
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(call()), daemon=daemon)
    child.start()
    try:
        return answers.get(timeout=40)
    finally:
        child.join(10)
        child.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.parametrize("daemon", [False, True])
def test_fits_after_a_fork(daemon, expected, monkeypatch):
    """The parent has used its threads and its worker processes, of which the child inherits neither."""
    monkeypatch.setattr(workers, "_SHARE_SECONDS", 0)
    monkeypatch.setattr(workers.Workers, "_started", True)
    for job in MIXED:
        job(n_jobs=2)
    np.testing.assert_equal(in_a_fork(lambda: [job(n_jobs=2) for job in MIXED], daemon), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_fork_while_another_thread_fits_an_estimator(expected):
    limit = workers.one_thread()
    with ThreadPoolExecutor(1) as other:
        other.submit(limit.__enter__).result()
        try:
            np.testing.assert_equal(in_a_fork(partial(WITH_ESTIMATOR, n_jobs=1)), expected[-1])
        finally:
            other.submit(limit.__exit__, None, None, None).result()


def test_inside_a_parallel_grid_search(expected):
    pipeline = make_pipeline(SwarmSelector(**SETTINGS), GaussianNB())
    grid = {"swarmselector__algorithm": ["consensus", "qpso"]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs, error_score="raise").fit(*table())
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(
        serial.cv_results_["mean_test_score"], parallel.cv_results_["mean_test_score"]
    )
