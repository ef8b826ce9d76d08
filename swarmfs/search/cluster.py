"""A Dask cluster, as far as a search needs one."""

import pickle
import warnings
from collections.abc import Callable
from typing import Any

Place = str | None  # a worker's address; None leaves the choice to the scheduler


def _load(pickled: bytes, *earlier: Any) -> Any:
    return pickle.loads(pickled)


def _keep(data: Any, *earlier: Any) -> Any:
    return data


class Cluster:
    """Sends tasks to chosen workers of a Dask client."""

    def __init__(self, client: Any) -> None:
        if not (hasattr(client, "submit") and hasattr(client, "nthreads")):
            raise ValueError(f"client must be None or a dask.distributed.Client, not {client!r}")
        if client.status != "running" or client.asynchronous:
            state = "asynchronous" if client.status == "running" else client.status
            raise ValueError(f"client must be a running, synchronous Dask client, and this one is {state}")
        self.client = client

    def places(self) -> list[Place]:
        """An entry for each thread of the workers that are alive now, the workers taking turns."""
        threads = sorted(
            (i, worker) for worker, count in self.client.nthreads().items() for i in range(count)
        )
        return [worker for _, worker in threads] or [None]

    def submit(self, place: Place, function: Callable[..., Any], *args: Any) -> Any:
        """Run `function` on the worker at `place`, or on another if that one dies.

        Without a place, Dask would queue every task on the first worker that has the table.
        """
        # Each copy waits for the one before. If they were queued together, an idle worker would take one.
        copies: dict[int, Any] = {}
        for i, arg in enumerate(args):
            if isinstance(arg, Shared):
                copies[i] = arg.at(place, *copies.values())
        args = tuple(copies.get(i, arg) for i, arg in enumerate(args))
        where = {"workers": [place], "allow_other_workers": True} if place else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a table or a search's state
            return self.client.submit(function, *args, pure=False, **where)

    def next_done(self, futures: list[Any]) -> Any:
        from distributed import wait

        with self.client.as_current():
            done = wait(futures, return_when="FIRST_COMPLETED").done
        return next(future for future in futures if future in done)  # the oldest, so that none is passed over


class Shared:
    """Pass this to `submit` in place of `data`, which then goes to each worker once.

    It is a task's result and not scattered, because Dask can make it again if its worker dies. Each worker
    holds it under a key of its own, since Dask deletes spare replicas of one key every few seconds.
    """

    def __init__(self, cluster: Cluster, data: Any) -> None:
        self._cluster, self._data = cluster, data
        self._source: Any = None
        self._copies: dict[Place, Any] = {}

    def at(self, place: Place, *earlier: Any) -> Any:
        import cloudpickle

        if self._source is None:
            self._source = self._cluster.submit(place, _load, cloudpickle.dumps(self._data), *earlier)
        if place not in self._copies:
            self._copies[place] = self._cluster.submit(place, _keep, self._source, *earlier)
        return self._copies[place]

    def release(self) -> None:
        """Free the workers' memory now, even if a traceback still refers to this object."""
        for future in filter(None, (self._source, *self._copies.values())):
            future.release()
        self._source, self._copies = None, {}
