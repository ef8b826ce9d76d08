"""Compiling kernels on two cores. numba compiles one function at a time, so that takes a second process.

The other process leaves its kernels in numba's disk cache. Whatever it fails to do is compiled here later.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress

from numba.core import event

Task = Callable[[], object]


def compile_together(here: Sequence[Task], elsewhere: Sequence[Task]) -> None:
    """Run some small tasks. If their kernels need compiling, a second process meanwhile runs the others."""
    other = _OtherProcess(elsewhere)
    try:
        with event.install_listener("numba:compile", other):
            for task in here:
                task()
        if other.process:  # two processes that cache one kernel at the same time can mix up its files
            other.process.wait()
    finally:
        if other.process:
            other.process.kill()
            other.process.wait()


class _OtherProcess(event.Listener):
    """Starts when numba begins to compile, which it does only if its cache lacks a kernel."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, event: event.Event) -> None:
        if self.process or getattr(sys, "frozen", False):  # a bundled program's executable is not Python
            return
        with suppress(OSError), tempfile.TemporaryFile() as pickled:
            pickle.dump(self.tasks, pickled)
            pickled.seek(0)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},  # the same swarmfs
                stdin=pickled,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def on_end(self, event: event.Event) -> None:
        pass


if __name__ == "__main__":
    for task in pickle.load(sys.stdin.buffer):
        task()
