import json
import os
import signal
import sys
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from swarmfs import SwarmSelector, nested_evaluate
from swarmfs.cli import main
from swarmfs.data.features import Features
from swarmfs.kernels import device
from swarmfs.search.cluster import Cluster
from swarmfs.selector import dask_executor as remote
from tests.support import jobs
from tests.support.jobs import JOBS, SETTINGS, outcome, table, watch_generations
from tests.support.models import watched_knn

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")


@pytest.fixture(scope="module")
def client():
    import dask

    with (
        dask.config.set({"distributed.scheduler.active-memory-manager.interval": "20ms"}),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}, silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


@pytest.fixture(autouse=True)
def short_legs(monkeypatch):
    monkeypatch.setattr(remote, "LEG_SECONDS", 0.002)
    monkeypatch.setattr(remote, "_STATE_BYTES_A_SECOND", np.inf)


def watch_tasks(monkeypatch, action=lambda count, place: None, in_step=False):
    """Calls `action` after each task of work is submitted. Returns the tasks' (function, worker).

    `in_step` lets each task finish first, so that no worker falls behind.
    """
    tasks, submit = [], Cluster.submit

    def watched(self, place, function, *args):
        future = submit(self, place, function, *args)
        if function in (remote._run_leg, remote._score_masks):
            tasks.append((function, place))
            if in_step:
                future.result()
            action(len(tasks), place)
        return future

    monkeypatch.setattr(Cluster, "submit", watched)
    return tasks


@pytest.fixture(autouse=True)
def long_generations(monkeypatch):
    """These small jobs stand for large ones."""
    monkeypatch.setattr("swarmfs.selector.dask_executor._WORTH_SENDING_NS", 0)


def test_one_quick_swarm_is_sent_whole(client, monkeypatch):
    monkeypatch.undo()
    expected, tasks = jobs.qpso(), watch_tasks(monkeypatch)
    np.testing.assert_equal(jobs.qpso(client=client), expected)
    assert {kind for kind, _ in tasks} == {remote._run_leg}


@pytest.mark.parametrize("job", JOBS)
def test_results_equal_the_single_process_ones(job, client, monkeypatch):
    expected = job()
    here, tasks = watch_generations(monkeypatch), watch_tasks(monkeypatch)
    np.testing.assert_equal(job(client=client), expected)
    kind = remote._score_masks if job in (jobs.exhaustive, jobs.qpso) else remote._run_leg
    assert not here and set(tasks) == {(kind, worker) for worker in client.nthreads()}


class Signing(GaussianNB):
    """Leaves a line with its process id for each fit."""

    def __init__(self, log=None):
        super().__init__()
        self.log = log

    def fit(self, X, y):
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)
        return super().fit(X, y)


def test_a_slow_estimator_is_spread_by_masks(client, tmp_path):
    settings = SETTINGS | {"algorithm": "ga", "max_iter": 4, "cv": 2, "estimator": GaussianNB()}
    expected = SwarmSelector(n_jobs=1, **settings).fit(*table())
    settings["estimator"] = Signing(tmp_path / "log")
    fit = SwarmSelector(client=client, **settings).fit(*table())
    np.testing.assert_equal(outcome(fit), outcome(expected))
    fits = Counter(map(int, (tmp_path / "log").read_text().split()))
    assert fits.pop(os.getpid()) == 1 and fits.keys() == set(client.run(os.getpid).values())
    assert fits.total() == 2 * fit.n_evaluations_ and min(fits.values()) > fits.total() / 3


def count_arrivals():
    def arrive(self, state):
        Features.n_arrivals += 1
        vars(self).update(state)

    Features.n_arrivals, Features.__setstate__ = 0, arrive


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("job", [jobs.nested, jobs.qpso])
def test_the_table_reaches_each_worker_once_and_leaves_afterwards(job, client, monkeypatch):
    client.run(count_arrivals)
    tasks = watch_tasks(monkeypatch)
    job(client=client)
    assert len(tasks) > 4 and list(client.run(lambda: Features.n_arrivals).values()) == [1, 1]
    wait_until(lambda: not any(client.has_what().values()))


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        jobs.consensus(client=client, scoring=lambda estimator, X, y: 1 / 0)
    wait_until(lambda: not any(client.has_what().values()))


@pytest.mark.parametrize("job", [jobs.consensus, jobs.qpso])
def test_ctrl_c_keeps_the_best_and_the_job_goes_on_without_the_cluster(job, client, tmp_path, monkeypatch):
    calls = watch_generations(monkeypatch)
    expected, n_masks = job(max_iter=60), sum(shape[0] * shape[1] for shape in calls)
    watch_tasks(
        monkeypatch, lambda count, place: count == 8 and signal.raise_signal(signal.SIGINT), in_step=True
    )
    with pytest.warns(UserWarning, match="interrupted"):
        stopped = job(client=client, checkpoint=tmp_path / "c", max_iter=60)
    assert stopped["support"].any() and len(stopped["history"]) < 61
    calls.clear()
    np.testing.assert_equal(job(checkpoint=tmp_path / "c", max_iter=60), expected)
    assert 0 < sum(shape[0] * shape[1] for shape in calls) < n_masks


@pytest.mark.parametrize("n_places", [0, 1, 3])
def test_resuming_with_another_number_of_workers(n_places, client, tmp_path, monkeypatch):
    expected, path = jobs.consensus(), tmp_path / "c"
    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "places", lambda self: (list(client.nthreads()) * 2)[:n_places])
        stopped = jobs.consensus(client=client if n_places else None, checkpoint=path, max_time=1e-6)
    assert stopped["counts"][1] == "max_time" and len(stopped["history"]) == 1
    np.testing.assert_equal(jobs.consensus(client=client, checkpoint=path), expected)
    tasks = watch_tasks(monkeypatch)
    np.testing.assert_equal(jobs.consensus(client=client, checkpoint=path), expected)
    assert not tasks


def test_the_progress_bar_fills(client, capsys):
    jobs.consensus(client=client, verbose=True, patience=3)
    assert "100%" in capsys.readouterr().err.splitlines()[-1]


def test_a_worker_that_runs_out_of_memory_gets_smaller_parts(client):
    def cramped_on_workers(masks, here=os.getpid()):  # noqa: B008
        if len(masks) > 2 and os.getpid() != here:
            raise MemoryError

    found = jobs.consensus(client=client, estimator=watched_knn(cramped_on_workers))
    np.testing.assert_equal(found, jobs.consensus())


def test_a_callback_runs_here(client):
    seen = []
    stopped = jobs.consensus(client=client, callback=lambda now: seen.append(now) or now.generation == 3)
    assert [now.generation for now in seen] == [0, 1, 2, 3] and stopped["counts"][1] == "callback"


def pretend_to_have_one_gpu():
    """A CPU under the GPU's name, since the emulator would take a minute to compile on each worker."""

    def open_gpu(index):
        assert index == 0
        gpu = device.Cpu()
        gpu.name = "cuda"
        return gpu

    device.real_open_gpu, device.open_gpu = device.open_gpu, open_gpu


def test_a_client_without_a_gpu_drives_gpu_workers(client, monkeypatch, tmp_path, capsys):
    def no_gpu(index):
        raise device.NoGpuError("there is none")

    monkeypatch.setattr(device, "open_gpu", no_gpu)
    selector = SwarmSelector(**SETTINGS | {"backend": "cuda", "client": client})
    X, y = table()
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    client.run(pretend_to_have_one_gpu)
    try:
        fit, report = selector.fit(*table()), nested_evaluate(selector, *table(), cv=2)
        flags = ["--backend", "cuda", "--scheduler", client.scheduler.address, "--max-iter", "2", "--json"]
        assert main(["select", str(tmp_path / "t.csv"), "--target", "y", *flags]) == 0
    finally:
        client.run(lambda: setattr(device, "open_gpu", device.real_open_gpu))
    assert fit.backend_ == report.backend == json.loads(capsys.readouterr().out)["backend"] == "cuda"
    np.testing.assert_equal(outcome(fit), outcome(SwarmSelector(**SETTINGS).fit(*table())))


def test_a_bad_client_is_refused(client):
    with pytest.raises(ValueError, match="client must be None or a"):
        jobs.qpso(client=2)
    with distributed.Client(client.cluster, set_as_default=False) as closed:
        pass
    with pytest.raises(ValueError, match="closed"):
        jobs.qpso(client=closed)


@pytest.mark.parametrize("job", [jobs.nested, jobs.qpso])
def test_killing_a_worker_loses_nothing(job, client, monkeypatch):
    """The first worker, from which the other got the table, dies with a task in hand."""
    expected = job()
    client.wait_for_workers(2, timeout=60)
    victim, pid = min(client.run(os.getpid).items())
    killed = []

    def kill(count, place):
        if count > 2 and place == victim and not killed:
            killed.append(os.kill(pid, signal.SIGKILL))

    watch_tasks(monkeypatch, kill)
    np.testing.assert_equal(job(client=client), expected)
    assert killed
    wait_until(lambda: victim not in client.nthreads())
