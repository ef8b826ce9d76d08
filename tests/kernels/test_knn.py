"""Both k-NN twins against the plain reference, bit for bit."""

import os
import platform
import subprocess
import sys
import time
import tracemalloc
from _thread import interrupt_main
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from swarmfs.kernels.balancing import BalancedModel, Balancing
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.jobs import Job, Jobs
from swarmfs.kernels.knn.model import open_knn
from swarmfs.kernels.knn.sparse import SparseKnn
from swarmfs.kernels.knn.vectors import CAN_SCREEN, LANES
from swarmfs.kernels.knn.votes import Voters
from swarmfs.kernels.packing import pack
from tests.support import reference_knn
from tests.support.reference_knn import make_values


def make_problem(seed, n_classes, discrete, n_rows=70, n_columns=37):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 3, (n_columns, n_rows)) if discrete else rng.normal(size=(n_columns, n_rows))
    values = (values * rng.uniform(0.5, 2, (n_columns, 1))).astype(np.float32)
    targets = rng.integers(0, n_classes, n_rows).astype(np.int32) if n_classes else rng.normal(size=n_rows)
    rows, some = np.arange(n_rows), np.sort(rng.permutation(n_rows)[: n_rows - 9])
    groups = rng.integers(0, 8, n_rows)
    swarms = [
        [Job(rows, rows, rows % 5, rows % 5), Job(rows[:17], rows[17:]), Job(rows[:3], rows[5:8])],
        [Job(some, some, some, some), Job(some[::3], rows, groups[some[::3]], groups)],
    ]
    masks = rng.random((2, 3, n_columns)) < np.array([0.05, 0.3, 0.9])[:, None]
    masks[..., 2] = True
    return values, targets, swarms, masks


def check(device, values, targets, swarms, masks, n_classes, k, by_distance, weights=None, path=None):
    model = open_knn(device, values, targets, n_classes, k, by_distance, weights, path)
    predictor = model.bind(Jobs.stack(swarms))
    bits = device.put(pack(masks))
    answers = device.get(predictor(bits, masks.sum(axis=2).mean()))
    shares = device.get(predictor(bits, 10, probabilities=True)) if n_classes else answers
    for s, jobs in enumerate(swarms):
        for p, mask in enumerate(masks[s]):
            for j, job in enumerate(jobs):
                expected = reference_knn.predict(
                    values, targets, n_classes, k, by_distance, mask, job, weights
                )
                np.testing.assert_array_equal(shares[s, p, j, : len(expected)], expected)
                if n_classes:
                    np.testing.assert_array_equal(answers[s, p, j, : len(expected)], expected.argmax(1))


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize(
    ("n_classes", "k", "by_distance"),
    [(2, 5, False), (2, 2, False), (7, 5, False), (3, 5, True), (0, 5, True), (4, 2, False)],
)
def test_twins_match_the_reference(device, n_classes, k, by_distance, discrete):
    check(device, *make_problem(n_classes, n_classes, discrete), n_classes, k, by_distance)


@pytest.mark.parametrize("kind", ["normal", "discrete", "near ties", "outliers"])
@pytest.mark.parametrize("density", [0.01, 0.1, 0.6])
@pytest.mark.parametrize("by_distance", [False, True])
def test_the_sparse_kernel_matches_the_reference(kind, density, by_distance):
    rng = np.random.default_rng(0)
    _, targets, swarms, masks = make_problem(0, 0, False)
    stored, background = rng.random((37, 70)) < density, rng.choice(np.float32([0, 0.8, -0.3]), 37)
    values = np.where(stored, make_values(kind, 37, 70, rng), background[:, None])
    weights = rng.choice([0, 1, 1, 2.0], 70)
    cells = sparse.csr_array((values[stored], np.nonzero(stored)), values.shape)
    model = SparseKnn(Cpu(), cells, Voters.checked(targets, 0, 5, by_distance, weights))
    for s, p, j in np.ndindex(2, 3, 2):
        found = model.predict(Jobs.stack(swarms), s, j, masks[s, p], background, False)
        expected = reference_knn.predict(
            values, targets, 0, 5, by_distance, masks[s, p], swarms[s][j], weights
        )
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("n_classes", "by_distance"), [(3, False), (3, True), (0, False)])
def test_row_weights_match_the_reference(device, n_classes, by_distance):
    weights = np.random.default_rng(0).choice([0, 0.1, 0.2, 0.3, 7e5], 70)
    check(device, *make_problem(0, n_classes, True), n_classes, 5, by_distance, weights)


@pytest.mark.parametrize("weighted", [False, True])
def test_balanced_decisions_need_no_probabilities(device, weighted):
    values, targets, swarms, masks = make_problem(0, 4, True)
    weights = np.random.default_rng(0).choice([0, 1, 2, 5.0], 70) if weighted else None
    model = open_knn(device, values, targets, 4, 5, False, weights)
    predictor = BalancedModel(device, model, Balancing(targets, weights, 4, True)).bind(Jobs.stack(swarms))
    assert predictor.bytes_per_mask() == model.bind(Jobs.stack(swarms)).bytes_per_mask()
    found = device.get(predictor(device.put(pack(masks)), 10))
    for s, p, j in np.ndindex(2, 3, 2):
        job = swarms[s][j]
        shares = reference_knn.predict(values, targets, 4, 5, False, masks[s, p], job, weights)
        for q, own in enumerate(shares):
            rows = (
                job.references
                if job.query_ids is None or job.query_ids is job.queries  # leave-one-out keeps all totals
                else job.references[job.reference_ids != job.query_ids[q]]
            )
            totals = np.bincount(targets[rows], weights[rows] if weighted else None, 4)
            assert found[s, p, j, q] == (own / np.maximum(totals, 1)).round(12).argmax()


def test_balancing_many_classes_takes_no_table_of_rows_by_classes():
    rows, values = np.arange(2000), np.random.default_rng(0).normal(size=(2, 2000))
    targets, bits = (rows % 1000).astype(np.int32), pack(np.ones((1, 1, 2), bool))
    model = open_knn(Cpu(1), values, targets, 1000, 5, False, path="tiles")
    balanced = BalancedModel(Cpu(1), model, Balancing(targets, None, 1000, True))
    jobs = Jobs.stack([[Job(rows, rows, rows, rows)]])
    balanced.bind(jobs)(bits, 2)  # compiles
    tracemalloc.start()
    try:
        balanced.bind(jobs)(bits, 2)
        assert tracemalloc.get_traced_memory()[1] < 2000 * 1000
    finally:
        tracemalloc.stop()


def test_jobs_whose_references_all_weigh_nothing(device):
    check(device, *make_problem(0, 3, True), 3, 5, False, np.zeros(70))


@pytest.mark.parametrize(
    ("weights", "cause"), [([1.0], "70 rows but 1"), ([-1.0] * 70, "negative"), ([np.nan] * 70, "finite")]
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(ValueError, match=cause):
        open_knn(Cpu(1), *make_problem(0, 3, True)[:2], 3, 5, False, np.array(weights))


@pytest.mark.parametrize("discrete", [False, True])
def test_long_masks_on_few_folds_keep_the_order_of_ties(discrete):
    """The CPU then takes the rows fold by fold."""
    values, targets, _, _ = make_problem(0, 0, discrete, n_rows=301, n_columns=12)
    values, rng = np.tile(np.sign(values) if discrete else values, (8, 1)), np.random.default_rng(0)
    swarms = [
        [Job(rows, rows, *[rng.integers(0, 3, len(rows))] * 2)]
        for rows in (np.arange(301), np.arange(9, 299, 2))
    ]
    check(Cpu(1), values, targets, swarms, np.ones((2, 1, 96), bool), 0, 5, False)


@pytest.mark.parametrize("path", ["tiles", "tree"])
def test_cpu_slabs_change_nothing(path, monkeypatch):
    monkeypatch.setattr("swarmfs.kernels.knn.cpu._WORTH_SHARING_NS", 0)
    device, counts = Cpu(54), []
    monkeypatch.setattr(device, "run", lambda *work: (counts.append(work[1]), Cpu(2).run(*work)))
    check(device, *make_problem(0, 3, True, n_rows=400, n_columns=6), 3, 5, False, path=path)
    assert min(counts) > 18  # masks × jobs


@pytest.mark.parametrize("path", ["tiles", "tree", "screen"])
def test_ctrl_c_halts_a_long_mask_and_leaves_the_model_usable(path, monkeypatch):
    rng, rows, device = np.random.default_rng(0), np.arange(300), Cpu(1)
    values, targets = make_values("normal", 8, 300, rng), rng.normal(size=300)
    job, mask = Job(rows, rows, rows % 5, rows % 5), np.ones(8, bool)
    predictor = open_knn(device, values, targets, 0, 5, False, path=path).bind(Jobs.stack([[job]]))
    answers = np.full((1, 1, 1, 300), -7.0)

    def run_after_ctrl_c(kernel, n_items, item_ns, halt):
        interrupt_main()
        for _ in range(10_000):
            if not halt[0]:
                time.sleep(0.001)
        kernel(0, n_items, halt)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("swarmfs.kernels.cpu._LONGEST_CALL_NS", 1)
        patch.setattr(Voters, "blank_answers", lambda *_: answers)
        patch.setattr(device, "run", run_after_ctrl_c)
        predictor(pack(mask)[None, None], 8)
    assert (answers == -7).all()
    expected = reference_knn.predict(values, targets, 0, 5, False, mask, job)
    np.testing.assert_array_equal(predictor(pack(mask)[None, None], 8)[0, 0, 0], expected)


@pytest.mark.parametrize("kind", ["normal", "discrete", "near ties", "outliers", "tiny"])
@pytest.mark.parametrize(("n_classes", "by_distance"), [(3, False), (0, False), (0, True)])
def test_the_screen_matches_the_reference(kind, n_classes, by_distance):
    _, targets, swarms, masks = make_problem(0, n_classes, False, n_rows=150)
    values = make_values(kind, 37, 150, np.random.default_rng(0))
    check(Cpu(2), values, targets, swarms, masks, n_classes, 5, by_distance, path="screen")


def test_the_screen_allows_for_rounding_that_all_points_one_way():
    """One long row fixes the scale. Rounding then flatters the five farther references in every column."""
    values = np.zeros((64, 12), np.float32)
    values[0, 11], values[:, 1:6], values[:, 6:11] = 22_000, 100.49, 100.51
    values[:8, 6:11] = 100
    job = Job(np.arange(1), np.arange(1, 12))
    check(Cpu(1), values, np.arange(12.0), [[job]], np.ones((1, 1, 64), bool), 0, 5, False, path="screen")


@pytest.mark.parametrize(("kind", "settles"), [("normal", True), ("crowd", True), ("copies", False)])
def test_long_masks_on_many_rows_are_screened_while_that_works(kind, settles):
    rng, rows = np.random.default_rng(0), np.arange(1000)
    values, targets = make_values(kind, 70, 1000, rng), rng.normal(size=1000)
    if kind == "copies":
        values = values[:, rows // 20]
    if kind == "crowd":  # more near ties than a list holds, for queries that are few, as they share a fold
        values[:, :60:5] = 3 + 1e-6 * rng.normal(size=(70, 12))
        values[:, 1:3] = 3.1
    job = Job(rows, rows, rows % 5, rows % 5)
    model = open_knn(Cpu(1), values, targets, 0, 5, False)
    predictor, mask = model.bind(Jobs.stack([[job]])), np.ones(70, bool)
    for _ in range(2):
        found = predictor(pack(mask)[None, None], 70)[0, 0, 0]
    np.testing.assert_array_equal(found, reference_knn.predict(values, targets, 0, 5, False, mask, job))
    assert model.screened.tolist() == ([0, 0] if not CAN_SCREEN else [0, 2] if settles else [1, 0])


def test_a_full_pool_changes_nothing():
    values, targets, swarms, masks = make_problem(1, 3, True, n_rows=70, n_columns=30_000)
    check(Cpu(1), values, targets, [swarms[1][:1]], masks[:1, 2:], 3, 5, False)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_the_other_size_of_tile_gives_the_same_answers(tmp_path):
    """AVX-512 gets tiles of 16 rows, and other processors 8. LLVM heeds a feature's last mention."""
    other = {8: 16, 16: 8}[LANES]
    environment = os.environ | {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": "+avx512f,-avx512f,+avx2,+fma" if other == 16 else "+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    code = (
        f"from tests.kernels.test_knn import *; assert LANES == {other};"
        "check(Cpu(2), *make_problem(3, 3, True, 420), 3, 5, False, path='tree');"
        "test_one_swarm_may_have_no_mask_for_the_tree();"
        "test_long_masks_on_many_rows_are_screened_while_that_works('crowd', True)"
    )
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize(("n_classes", "k", "by_distance"), [(3, 5, False), (3, 5, True), (0, 5, False)])
def test_the_tree_matches_the_reference(n_classes, k, by_distance, discrete):
    values, targets, swarms, masks = make_problem(k, n_classes, discrete, n_rows=420, n_columns=9)
    check(Cpu(3), values - 1, targets, swarms, masks, n_classes, k, by_distance, path="tree")
    check(Cpu(3), values, targets, [swarms[0][:1]], masks[:1, :1], n_classes, k, by_distance, path="tree")


def test_one_swarm_may_have_no_mask_for_the_tree():
    values, targets, _, _ = make_problem(0, 2, False, n_rows=6000, n_columns=30)
    job, masks = Job(np.arange(6000), np.arange(6000)), np.arange(30) < np.array([[[1]], [[20]]])
    model = open_knn(Cpu(1), values, targets, 2, 5, False)
    together = model.bind(Jobs.stack([[job], [job]]))(pack(masks), 10)
    for own, mask in zip(together, masks, strict=True):
        expected = reference_knn.predict(
            values, targets, 2, 5, False, mask[0], job._replace(queries=np.arange(99))
        )
        np.testing.assert_array_equal(own[0, 0, :99], expected.argmax(1))
