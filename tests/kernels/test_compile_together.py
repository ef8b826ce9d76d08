"""Sharing the first compilation with a second process."""

import subprocess
import sys
import time
from functools import partial

import numba
import pytest

from swarmfs.kernels.compile_together import compile_together


def compiles():
    numba.njit(lambda: 1)()


def test_the_other_process_starts_only_if_something_is_compiled_and_is_waited_for(tmp_path):
    compile_together([lambda: None], [partial(open, tmp_path / "cached", "w")])
    compile_together([compiles, compiles], [partial(open, tmp_path / "compiled", "w")])
    assert [path.name for path in tmp_path.iterdir()] == ["compiled"]


def test_a_failure_of_the_other_process_is_silent(capfd, monkeypatch, tmp_path):
    compile_together([compiles], [partial(int, "not a number")])
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    compile_together([compiles], [])
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_stops_the_other_process(monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[0])

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compile_together([compiles, interrupt], [partial(time.sleep, 30)])
    assert started[0].returncode not in (None, 0)
