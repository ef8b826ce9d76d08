"""The CPU as a device: serial numba kernels under a thread pool."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from swarmfs.kernels.memory import free_host_bytes

# Waking a thread takes tens of microseconds, so less work than this stays on the caller's thread.
_SHARE_NS = 60_000
# Python sees Ctrl-C only between kernel calls.
_LONGEST_CALL_NS = 50_000_000


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="swarmfs")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pools but not their threads


class Cpu:
    """We split the work, since numba's `parallel=True` can kill a process under threads or after a fork."""

    name = "numba"
    xp: Any = np

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def put(self, array: Any) -> Any:
        return np.ascontiguousarray(array)

    def put_all(self, *arrays: Any) -> list[Any]:
        return [np.ascontiguousarray(array) for array in arrays]

    def get(self, array: Any) -> np.ndarray:
        return array

    def free_bytes(self) -> int:
        return free_host_bytes()

    def run(self, kernel: Callable[..., Any], n_items: int, item_ns: float, *args: Any) -> None:
        """Call `kernel(start, stop, *args)` over `range(n_items)`. `item_ns` is a rough cost of one item."""
        total_ns = n_items * item_ns
        if total_ns < (2 * _SHARE_NS if self.threads > 1 and n_items > 1 else _LONGEST_CALL_NS):
            kernel(0, n_items, *args)
            return
        threads = min(self.threads, n_items, int(total_ns / _SHARE_NS))
        # Several chunks a thread even out the load, once they are long enough to pay for the calls.
        rounds = max(1, min(8, int(total_ns / threads / (8 * _SHARE_NS))))
        n_chunks = min(n_items, threads * max(rounds, int(total_ns / threads / _LONGEST_CALL_NS)))
        chunks = deque((n_items * i // n_chunks, n_items * (i + 1) // n_chunks) for i in range(n_chunks))

        def drain() -> None:
            while True:
                try:
                    start, stop = chunks.popleft()
                except IndexError:
                    return
                kernel(start, stop, *args)

        helpers = [_pool(self.threads - 1).submit(drain) for _ in range(threads - 1)]
        try:
            drain()
        finally:
            chunks.clear()
            for future in helpers:
                if not future.cancel():
                    future.result()

    def run_haltable(self, kernel: Callable[..., Any], n_items: int, item_ns: float) -> None:
        """The same where a single item may be too long to wait for after Ctrl-C.

        `kernel(start, stop, halt)` must return soon once `halt[0]` is set. Its results are then not used.
        """
        halt = np.zeros(1, np.int32)
        if item_ns < _LONGEST_CALL_NS:
            self.run(kernel, n_items, item_ns, halt)
            return
        with ThreadPoolExecutor(1) as beside:  # leaves this thread free to see Ctrl-C
            try:
                work = beside.submit(self.run, kernel, n_items, item_ns, halt)
                while not work.done():  # on Windows, Ctrl-C does not end a wait
                    wait([work], _LONGEST_CALL_NS / 1e9)
            finally:
                halt[0] = 1
        work.result()
