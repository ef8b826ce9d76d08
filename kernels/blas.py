"""Keeping BLAS and OpenMP to one thread, so that `n_jobs` alone says how many cores are used."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries is slow, so it is redone only after an import."""
    return ThreadpoolController()


_locks: dict[int, threading.Lock] = {}  # by process, since a fork may copy a lock while it is held


@contextmanager
def one_thread() -> Iterator[None]:
    """A library that is on one thread already is left alone.

    Its limit may be another thread's, and hold for the whole process. Restoring that would make it permanent.
    """
    with ExitStack() as limit:
        with _locks.setdefault(os.getpid(), threading.Lock()):
            found = _controller(len(sys.modules))
            wide = [library.filepath for library in found.lib_controllers if library.num_threads != 1]
            limit.enter_context(found.select(filepath=wide).limit(limits=1))
        yield
