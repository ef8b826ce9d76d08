"""A Dask cluster, as far as a search needs one."""

import pickle
import warnings
from collections.abc import Callable
from typing import Any


class Cluster:
    def __init__(self, client: Any) -> None:
        if not (hasattr(client, "submit") and hasattr(client, "nthreads")):
            raise ValueError(f"client must be None or a dask.distributed.Client, not {client!r}")
        self.client = client

    @property
    def n_slots(self) -> int:
        """How many tasks can run at once."""
        return max(1, sum(self.client.nthreads().values()))

    def share(self, data: Any) -> Any:
        """A future to pass to tasks in place of `data`, which then goes to each worker once.

        It is a task's result and not scattered, because Dask can make it again if its worker dies.
        """
        import cloudpickle

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.submit(pickle.loads, cloudpickle.dumps(data))

    def submit(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.client.submit(function, *args, pure=False)

    def next_done(self, futures: list[Any]) -> Any:
        from distributed import wait

        with self.client.as_current():
            return next(iter(wait(futures, return_when="FIRST_COMPLETED").done))
