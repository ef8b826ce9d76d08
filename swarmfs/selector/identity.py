"""What must be the same for a checkpoint to be resumed."""

from typing import Any

from swarmfs.scoring.problem import Problem
from swarmfs.search.fingerprint import fingerprint

# These change where and how fast a search runs, and never what it finds.
_FREE = ("backend", "n_jobs", "client", "checkpoint", "verbose", "max_time", "callback")


def data_of(problem: Problem) -> dict[str, Any]:
    features, target = problem.features, problem.target
    return {
        "X": (features.numbers, features.names, features.categories),
        "y": (target.values, target.classes),
        "groups": problem.groups,
    }


def identify(problem: Problem, parameters: dict[str, Any], seed: int) -> dict[str, Any]:
    settings = {name: value for name, value in parameters.items() if name not in _FREE}
    settings |= data_of(problem) | {
        "cv": problem.splitter.cv,
        "estimator": problem.model,
        "backend": problem.backend if problem.backend in ("sklearn", "cuml") else "kernels",
        "random_state": None if parameters["random_state"] is None else seed,
    }
    return {name: fingerprint(value) for name, value in settings.items()}
