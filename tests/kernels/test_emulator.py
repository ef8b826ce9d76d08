"""The emulator must refuse what a GPU would, or a pass on it would say little."""

import shutil

import numpy as np
import pytest

from swarmfs.kernels.metrics.tally import weigh_hits
from tests.support.emulator import Emulator

pytestmark = pytest.mark.skipif(shutil.which("g++") is None, reason="needs g++")


def test_host_and_device_arrays_do_not_mix():
    device, host = Emulator(), np.ones(3)
    resident = device.put(host)
    assert device.get(device.xp.where(resident > 0, resident + 1, 0)).tolist() == [2, 2, 2]
    for mix in (lambda: resident + host, lambda: device.xp.concatenate([resident, host])):
        with pytest.raises(TypeError, match="host array"):
            mix()


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_scattered_minimum_is_refused_where_cupy_would_round_or_fail(dtype):
    xp = Emulator().xp
    with pytest.raises(TypeError, match="relied on"):
        xp.minimum.at(xp.ones(2, dtype), xp.arange(2), xp.zeros(2, dtype))


def test_a_launch_checks_its_arguments():
    device, labels = Emulator(), np.zeros((1, 1, 4), np.int32)
    with pytest.raises(AssertionError, match="on the host"):
        weigh_hits(device, labels, device.put(labels[0]), device.put(np.ones((1, 4), np.int64)))
    with pytest.raises(AssertionError, match="takes"):
        device.kernel("metrics/tally.cu", "sum_in_order")(1, 32, None, 0, 0, None)
