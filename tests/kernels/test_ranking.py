"""What the rankings of columns ask of a device, against plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.forest.binning import apply_edges, fit_edges
from swarmfs.kernels.packing import pack, pack_on_device
from swarmfs.kernels.ranking.orders import rank
from swarmfs.kernels.ranking.sums import sum_groups


def test_a_groups_rows_are_added_in_the_order_given(device):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(70, 50)) * 10 ** rng.uniform(-6, 6, (70, 50))).astype(np.float32)
    groups = [rng.permutation(50)[:n] for n in (50, 1, 0, 17)]
    factors = [rng.normal(size=len(rows)) for rows in groups]
    expected = np.zeros((2, len(groups), len(values)))
    for g, (rows, own) in enumerate(zip(groups, factors, strict=True)):
        for cells, factor in zip(values[:, rows].T.astype(float), own.astype(np.float32), strict=True):
            expected[:, g] += factor * cells, cells * cells
    with device.active():
        found = sum_groups(device, device.put(values), groups, factors)
        assert_array_equal([device.get(own) for own in found], expected)
    assert_array_equal(sum_groups(Cpu(), sparse.csr_array(values), groups, factors), expected)


def test_ties_go_to_the_earlier_entry(device):
    with device.active():
        ranks = rank(device.put(np.array([[0.0, 2, -0.0, 2, 0], [1, 1, 1, 1, 3]])), device.xp)
        assert device.get(ranks).tolist() == [[2, 0, 3, 1, 4], [1, 2, 3, 4, 0]]


@pytest.mark.parametrize(
    ("n_rows", "block_values"), [(1, 1 << 22), (64, 1 << 22), (65, 1 << 22), (700, 1 << 16), (99, 999)]
)
def test_bins_depend_on_neither_the_device_nor_padding(device, n_rows, block_values, monkeypatch):
    monkeypatch.setattr("swarmfs.kernels.forest.binning._BLOCK_VALUES", block_values)
    noise = np.random.default_rng(1).normal(size=(70, n_rows))
    kinds = noise[:66], noise[66].round(1), np.exp(5 * noise[67]), noise[68].clip(0), 0 * noise[69]
    values = np.vstack(kinds, dtype=np.float32)
    edges = fit_edges(values)
    with device.active():
        own = fit_edges(device.put(np.pad(values, ((0, 0), (0, 3)), constant_values=np.inf)), device)
        assert_array_equal(device.get(own), edges)
        bins = device.get(apply_edges(device.put(values), own, device))
    assert_array_equal(bins, (values[:, :, None] > edges[:, None]).sum(axis=2))


def test_arrays_that_travel_together_arrive_as_they_were(device):
    masks = np.random.default_rng(2).random((3, 70)) < 0.5
    arrays = masks, np.arange(6.0).reshape(2, 3).T, np.zeros((2, 0), np.int32), np.arange(5, dtype=np.uint64)
    with device.active():
        moved = device.put_all(*arrays)
        for array, own in zip(arrays, moved, strict=True):
            assert_array_equal(device.get(own), array, strict=True)
        assert_array_equal(device.get(pack_on_device(moved[0], device.xp)), pack(masks), strict=True)
