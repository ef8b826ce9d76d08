"""Running a batch of swarms: here or on a cluster, with progress and checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from swarmfs.algorithms import Algorithm
from swarmfs.algorithms.consensus import SampledSwarm
from swarmfs.kernels.cpu import Cpu
from swarmfs.scoring.folds import Folds
from swarmfs.scoring.problem import Problem
from swarmfs.scoring.sample import Sample
from swarmfs.search.checkpoint import Checkpoint
from swarmfs.search.cluster import Cluster
from swarmfs.search.loop import Budget, Callback, SearchResult, search
from swarmfs.search.progress import ProgressBar
from swarmfs.search.seeds import root_seed
from swarmfs.search.space import Space
from swarmfs.selector import remote
from swarmfs.selector.identity import identify
from swarmfs.selector.objective import Objective, Recipe


@dataclass(frozen=True)
class Swarms:
    """Swarms that can share every launch."""

    members: Sequence[tuple[Sample, Folds]]
    seeds: Sequence[int]
    space: Space
    algorithm: Algorithm
    budget: Budget
    size_penalty: float = 0.0
    row_limit: int | None = None  # set for swarms whose scores change by generation
    callback: Callback | None = None

    def part(self, chosen: slice) -> "Swarms":
        rule = (
            self.algorithm.for_swarms(chosen) if isinstance(self.algorithm, SampledSwarm) else self.algorithm
        )
        return replace(self, members=self.members[chosen], seeds=self.seeds[chosen], algorithm=rule)

    def recipe(self) -> Recipe:
        return Recipe.of(self.members, self.seeds, self.row_limit)

    def settings(self) -> dict[str, Any]:
        """What `search` takes besides its objective and device."""
        sample, fixed = self.members[0][0], self.row_limit is None
        return {
            "space": self.space,
            "algorithm": self.algorithm,
            "seeds": self.seeds,
            "budget": self.budget,
            "size_penalty": self.size_penalty,
            "cache": fixed and _is_slow(sample),
            "front": fixed,
        }


def _is_slow(sample: Sample) -> bool:
    """Whether a look-up in the score cache is cheap beside scoring a mask."""
    return sample.problem.metric.scorer is not None or sample.effort_ns(sample.folds, 10) > 50_000


@dataclass
class Runner:
    problem: Problem
    seed: int
    verbose: bool = False
    checkpoint: Checkpoint | None = None
    cluster: Cluster | None = None
    label: str = "Searching"
    n_batches: int = 0
    _shared: tuple[Problem, Any] | None = None

    @property
    def backend(self) -> str:
        return self.problem.engine.name

    @property
    def _shared_problem(self) -> Any:
        assert self.cluster is not None
        if self._shared is None or self._shared[0] is not self.problem:
            self._shared = self.problem, self.cluster.share(self.problem)
        return self._shared[1]

    def search(self, swarms: Swarms) -> list[SearchResult]:
        self.n_batches += 1
        name, n_swarms, cluster = f"batch {self.n_batches}", len(swarms.seeds), self.cluster
        # Whole swarms make the best tasks. Few swarms, a slow model or a callback call for batches of masks.
        by_swarm = cluster is not None and n_swarms >= cluster.n_slots and swarms.callback is None
        by_swarm = by_swarm and not self.problem.engine.fits_singly
        n_parts = cluster.n_slots if cluster is not None and by_swarm else 1
        if self.checkpoint is not None:
            n_parts = self.checkpoint.remember(name, n_parts)  # a resumed search may have other workers
        edges = [n_swarms * i // n_parts for i in range(n_parts + 1)]
        parts = [swarms.part(slice(*ends)) for ends in pairwise(edges)]
        slots = [self.checkpoint and self.checkpoint.slot(f"{name}, part {i}") for i in range(n_parts)]
        n_generations = swarms.budget.max_iter or swarms.algorithm.default_max_iter
        with ProgressBar(n_parts * n_generations, self.label, self.verbose) as bar:
            if cluster is not None and by_swarm:
                tasks = [(part.recipe(), part.settings()) for part in parts]
                return remote.search_parts(cluster, self._shared_problem, tasks, slots, bar)
            results = [self._search_here(part, slot, bar) for part, slot in zip(parts, slots, strict=True)]
        return [result for part in results for result in part]

    def _search_here(self, swarms: Swarms, slot: Any, bar: ProgressBar) -> list[SearchResult]:
        objective: Any
        if self.cluster is None:
            objective = Objective(swarms.members, swarms.seeds, swarms.row_limit)
            device = objective.device
        else:
            objective, device = (
                remote.spread_masks(self.cluster, self._shared_problem, swarms.recipe()),
                Cpu(),
            )
        progress = bar if self.verbose else None
        return search(
            objective, device=device, callback=swarms.callback, progress=progress, checkpoint=slot,
            **swarms.settings(),
        )  # fmt: skip


@contextmanager
def open_runner(problem: Problem, parameters: dict[str, Any], purpose: dict[str, Any]) -> Iterator[Runner]:
    """`parameters` are a selector's. `purpose` holds whatever else a resumed checkpoint must agree on."""
    seed = root_seed(parameters["random_state"])
    runner = Runner(problem, seed, bool(parameters["verbose"]))
    if parameters["client"] is not None:
        runner.cluster = Cluster(parameters["client"])
    with ExitStack() as stack:
        if parameters["checkpoint"] is not None:
            identity = identify(problem, parameters | purpose, seed)
            runner.checkpoint = stack.enter_context(Checkpoint(parameters["checkpoint"], identity))
            runner.seed = runner.checkpoint.remember("seed", seed)
        yield runner
