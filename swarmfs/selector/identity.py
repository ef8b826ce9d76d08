"""What must be the same for a checkpoint to be resumed."""

import hashlib
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from swarmfs.scoring.features import blocks
from swarmfs.scoring.problem import Problem

# These change where and how fast a search runs, and never what it finds.
_FREE = ("backend", "n_jobs", "client", "checkpoint", "verbose", "max_time", "callback")


def identify(problem: Problem, parameters: dict[str, Any], seed: int) -> dict[str, Any]:
    features, target = problem.features, problem.target
    settings = {name: value for name, value in parameters.items() if name not in _FREE}
    settings |= {
        "X": (features.numbers, features.names, features.categories),
        "y": (target.values, target.classes),
        "groups": problem.groups,
        "cv": problem.splitter.cv,
        "estimator": problem.model,
        "backend": problem.backend if problem.backend in ("sklearn", "cuml") else "kernels",
        "random_state": None if parameters["random_state"] is None else seed,
    }
    return {
        name: hashlib.sha256(repr(_plain(value)).encode()).hexdigest()[:24]
        for name, value in settings.items()
    }


def _plain(value: Any) -> Any:
    """A form whose repr is complete, and the same in every process: no addresses, and nothing abridged."""
    if isinstance(value, Problem):
        return identify(value, {"random_state": None}, 0)
    if sparse.issparse(value):
        return value.shape, *map(_plain, (value.data, value.indices, value.indptr))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim:
        digest = hashlib.sha256()
        for block in blocks(len(value), value[:1].size):
            digest.update(np.ascontiguousarray(value[block], np.float64).data)
        return value.shape, digest.hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return sorted((repr(_plain(key)), _plain(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(_plain(item)) for item in value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.random.RandomState):
        return _plain(value.get_state())
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "get_params"):
        return type(value).__qualname__, _plain(value.get_params(deep=False))
    if is_dataclass(value):
        return type(value).__qualname__, [_plain(getattr(value, field.name)) for field in fields(value)]
    if hasattr(value, "to_numpy"):
        return _plain(value.to_numpy())
    if hasattr(value, "func"):  # functools.partial
        return _plain((value.func, value.args, value.keywords))
    return (type(value).__qualname__, _plain(vars(value))) if hasattr(value, "__dict__") else value
