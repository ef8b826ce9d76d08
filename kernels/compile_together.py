"""Compiling kernels on two cores. numba compiles one function at a time, so that takes a second process.

The other process leaves its kernels in numba's disk cache. Whatever it fails to do is compiled here later.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numba.core import event

from swarmfs.kernels.jobs import Job, Jobs, LoadedModel

N_ROWS = 128  # of the one-column table that the models are loaded with


def compile_together(here: Sequence[LoadedModel], elsewhere: Sequence[LoadedModel]) -> None:
    """Run some models once. If they need compiling, a second process meanwhile runs the others."""
    other = _OtherProcess(elsewhere)
    try:
        with event.install_listener("numba:compile", other):
            _run_once(here)
        if other.process:  # two processes that cache one kernel at the same time can mix up its files
            other.process.wait()
    finally:
        if other.process:
            other.process.kill()
            other.process.wait()


def _run_once(models: Sequence[LoadedModel]) -> None:
    jobs = Jobs.stack([[Job(np.arange(1), np.arange(1, N_ROWS))]])
    for model in models:
        model.bind(jobs)(np.ones((1, 1, 1), np.uint32), 1.0)


class _OtherProcess(event.Listener):
    """Starts when numba begins to compile, which it does only if its cache lacks a kernel."""

    def __init__(self, models: Sequence[LoadedModel]) -> None:
        self.models = models
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, event: event.Event) -> None:
        if self.process or getattr(sys, "frozen", False):  # a bundled program's executable is not Python
            return
        with suppress(OSError), tempfile.TemporaryFile() as models:
            pickle.dump(self.models, models)
            models.seek(0)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},  # the same swarmfs
                stdin=models,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def on_end(self, event: event.Event) -> None:
        pass


if __name__ == "__main__":
    _run_once(pickle.load(sys.stdin.buffer))
