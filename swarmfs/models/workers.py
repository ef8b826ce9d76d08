"""Worker processes for models that are fitted one at a time.

joblib starts the processes and deals out the tasks. By itself it would send the table anew in each
generation, which for 50,000 x 280 cells costs 0.3 s, against 0.02 s for naming a file written once.
"""

import os
import pickle
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import joblib
from sklearn.utils.parallel import Parallel, delayed

from swarmfs.kernels.blas import one_thread

_START_SECONDS = 1.5  # about what starting the workers costs
_SHARE_SECONDS = 0.05  # about what handing them one generation's tasks costs
_BATCHES_A_PROCESS = 4  # so that none is left waiting for one slow batch
_HOME_PROCESS = os.getpid()  # a forked child inherits joblib's pool, but would wait on it for ever


@lru_cache(maxsize=1)
def _load(path: Path) -> Any:
    return joblib.load(path, mmap_mode="r")


def _run(function: Callable[..., Any], path: Path, task: tuple[Any, ...]) -> Any:
    return function(_load(path), *task)


class Workers:
    """Runs `function(data, *task)` for many tasks, on one thread each.

    `data` is written to a file once and memory-mapped by every worker. Work stays in this process until
    there has been enough of it to pay for workers; the clock decides only where a task runs.
    """

    _started = False  # joblib keeps its workers, so only the first use pays

    def __init__(self, data: Any, n_processes: int) -> None:
        self.data, self.n_processes = data, n_processes
        self._seconds, self._n_done = 0.0, 0
        self._path: Path | None = None

    def map(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        results: list[Any] = []
        with one_thread():
            while len(results) < len(tasks) and not self._worth_sharing(len(tasks) - len(results)):
                start = time.perf_counter()
                results.append(function(self.data, *tasks[len(results)]))
                self._seconds, self._n_done = self._seconds + time.perf_counter() - start, self._n_done + 1
        return results + self._share(function, tasks[len(results) :])

    def _worth_sharing(self, n_left: int) -> bool:
        if self.n_processes == 1 or n_left == 1 or not self._n_done or os.getpid() != _HOME_PROCESS:
            return False
        ahead = n_left * self._seconds / self._n_done
        return ahead > _SHARE_SECONDS and (Workers._started or self._seconds + ahead > 3 * _START_SECONDS)

    def _share(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        if not tasks:
            return []
        if self._path is None:
            folder = tempfile.mkdtemp(prefix="swarmfs-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._path = Path(folder) / "data"
            try:
                joblib.dump(self.data, self._path)
            except (pickle.PicklingError, TypeError):  # it holds a lock or a connection, so it stays here
                self.n_processes = 1
                return self.map(function, tasks)
        Workers._started = True
        batch_size = -(-len(tasks) // (_BATCHES_A_PROCESS * self.n_processes))
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            return Parallel(self.n_processes, batch_size=batch_size)(
                delayed(_run)(function, self._path, task) for task in tasks
            )
