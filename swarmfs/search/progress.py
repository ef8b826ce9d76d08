"""The progress bar."""

import sys
from typing import Protocol, Self

from tqdm import tqdm


class Progress(Protocol):
    def advance(self, n_generations: int, best_cost: float) -> None:
        """More generations are done. Unless interrupted, a search reports `max_iter` of them in all."""


class ProgressBar:
    """A bar over `total` generations, on standard error. Several searches may share one."""

    def __init__(self, total: int, label: str = "Searching", enabled: bool = True) -> None:
        self._bar = None
        if enabled:
            self._bar = tqdm(
                total=total, desc=label, unit=" generations", file=sys.stderr, dynamic_ncols=True
            )

    def advance(self, n_generations: int, best_cost: float) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"best cost {best_cost:.4g}", refresh=False)
            self._bar.update(n_generations)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
