"""Searches on a Dask cluster: whole swarms as tasks, or one generation's masks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swarmfs.scoring.problem import Problem
from swarmfs.search.checkpoint import Saved
from swarmfs.search.cluster import Cluster
from swarmfs.search.ledger import read_results
from swarmfs.search.loop import SearchResult, search
from swarmfs.search.progress import Progress
from swarmfs.selector.objective import Recipe

# A task runs this long and hands its state back. That is all that a dead worker or Ctrl-C can lose.
LEG_SECONDS = 5.0


def _score_masks(
    problem: Problem, recipe: Recipe, bits: np.ndarray, typical_size: float, generation: int
) -> Any:
    objective = recipe.on_worker(problem)
    with objective.device.active():
        return objective.device.get(objective(objective.device.put(bits), typical_size, generation))


def spread_masks(
    cluster: Cluster, problem: Any, recipe: Recipe
) -> Callable[[np.ndarray, float, int], np.ndarray]:
    """An objective on the host that has the workers score its masks. `problem` is a shared future."""
    shared, n_slots = cluster.share(recipe), cluster.n_slots

    def objective(bits: np.ndarray, typical_size: float, generation: int) -> np.ndarray:
        parts = map(np.ascontiguousarray, np.array_split(bits, min(n_slots, bits.shape[1]), axis=1))
        futures = [
            cluster.submit(_score_masks, problem, shared, part, typical_size, generation) for part in parts
        ]
        return np.concatenate(cluster.client.gather(futures), axis=1)

    return objective


class _Baton:
    """A checkpoint slot in memory, which carries a search from one task to the next."""

    def __init__(self, saved: Saved | None) -> None:
        self.saved = saved

    def open(self, identity: Any) -> Saved | None:
        self._identity = identity
        return self.saved

    def update(self, state: Callable[[], dict[str, np.ndarray]], seconds: float, force: bool = False) -> None:
        if force:
            self.saved = Saved(self._identity, False, seconds, state())

    def finish(self, summary: dict[str, np.ndarray]) -> None:
        self.saved = Saved(self._identity, True, 0.0, summary)


def _run_leg(problem: Problem, task: tuple[Recipe, dict[str, Any]], baton: Any, seconds: float) -> Saved:
    recipe, settings = task
    objective, budget, baton = recipe.on_worker(problem), settings["budget"], _Baton(baton.saved)
    until = (baton.saved.seconds if baton.saved else 0.0) + seconds
    leg = replace(budget, max_time=min(until, budget.max_time or until))
    search(objective, device=objective.device, checkpoint=baton, **settings | {"budget": leg})
    return baton.saved


def _results(saved: Saved, settings: dict[str, Any], unfinished: str) -> list[SearchResult]:
    summary = {name.removeprefix("ledger/"): array for name, array in saved.arrays.items()}
    return read_results(summary, settings["space"], "max_iter" if saved.finished else unfinished)


def search_parts(
    cluster: Cluster,
    problem: Any,
    tasks: Sequence[tuple[Recipe, dict[str, Any]]],
    slots: Sequence[Any],
    bar: Progress,
) -> list[SearchResult]:
    """Run each (recipe, search settings) to its end, leg by leg."""
    shared, max_time = [cluster.share(task) for task in tasks], tasks[0][1]["budget"].max_time or np.inf
    states: list[Any] = [slot and slot.peek() for slot in slots]
    running, reported, unfinished = {}, [0] * len(tasks), "max_time"

    def go_on(i: int) -> None:
        if states[i] is None or not (states[i].finished or states[i].seconds >= max_time):
            running[cluster.submit(_run_leg, problem, shared[i], _Baton(states[i]), LEG_SECONDS)] = i

    try:
        for i in range(len(tasks)):
            go_on(i)
        while running:
            i = running.pop(future := cluster.next_done(list(running)))
            states[i] = future.result()
            go_on(i)
            if slots[i] is not None:
                slots[i].put(states[i])
            history = states[i].arrays["history" if states[i].finished else "ledger/history"]
            bar.advance(len(history) - 1 - reported[i], float(history[-1, :, 0].min()))
            reported[i] = len(history) - 1
    except KeyboardInterrupt:
        if any(state is None for state in states):
            raise
        unfinished = "interrupted"
    finally:
        cluster.client.cancel(list(running))
    return [
        result
        for state, task in zip(states, tasks, strict=True)
        for result in _results(state, task[1], unfinished)
    ]
