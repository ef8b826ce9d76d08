"""The default search: its settings, and the swarm that it runs many times over."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from swarmfs.algorithms.base import Algorithm, Scored
from swarmfs.algorithms.swarm import Swarm
from swarmfs.kernels.bits.sampling import MOST_CHANCE, SIZE_UNIT, learn_odds, sample_masks
from swarmfs.kernels.device import Array
from swarmfs.kernels.metrics.tally import sum_in_order

_SCALING_STEPS = 8


@dataclass(frozen=True)
class Consensus:
    """Rank the columns by many small swarms on parts of the rows, and cut the ranking where unseen rows say.

    It needs the data, so it runs in `SwarmSelector` and not in `minimize`. By default each setting follows
    from the table's shape and the model's cost.

    Parameters
    ----------
    sizes : tuple of int, optional
        Each fold gets a swarm for each of these mask sizes; under `estimator="auto"`, one for each judge.
    n_repeats : int, optional
        How many times the rows are dealt into folds.
    max_rows : int, optional
        The most training rows that a generation is scored on.

    Examples
    --------
    >>> from swarmfs import SwarmSelector
    >>> thorough = SwarmSelector(algorithm=Consensus(sizes=(20, 200), n_repeats=8))
    """

    sizes: tuple[int, ...] | None = None
    n_repeats: int | None = None
    max_rows: int | None = None

    def __post_init__(self) -> None:
        if self.sizes is not None:
            object.__setattr__(self, "sizes", tuple(self.sizes))
        counts = {"n_repeats": [self.n_repeats], "max_rows": [self.max_rows]}
        for name, values in (counts | {"sizes": [None] if self.sizes is None else self.sizes or [0]}).items():
            if not all(value is None or (isinstance(value, Integral) and value >= 1) for value in values):
                raise ValueError(
                    f"Consensus: {name} takes whole numbers of 1 or more, not {getattr(self, name)!r}"
                )


@dataclass(frozen=True, eq=False)
class SampledSwarm(Algorithm):
    """Keeps a probability for each bit, draws masks from them, and moves them toward the better masks.

    The expected size is held, so a bit gains only by helping in many random companies. Only the order of one
    generation's errors counts, which lets each generation be scored on other rows.
    """

    priors: np.ndarray = field(repr=False)  # positive weights, [swarms, bits]
    sizes: np.ndarray = field(repr=False)  # the expected number of free columns, [swarms]
    rate: float = 0.45

    default_particles = 64
    default_max_iter = 150
    outputs = ("odds",)
    bytes_per_pair = 2.0

    def for_swarms(self, chosen: slice) -> "SampledSwarm":
        return SampledSwarm(self.priors[chosen], self.sizes[chosen], self.rate)

    def start(self, swarm: Swarm) -> Array:
        weights, odds = np.zeros(32 * swarm.n_words, np.int64), np.zeros((swarm.n_swarms, 32 * swarm.n_words))
        weights[: swarm.n_bits], odds[:, : swarm.n_bits] = swarm.space.weights, self.priors
        device, xp = swarm.device, swarm.xp
        odds, weights, sizes = device.put_all(odds, weights, self.sizes)
        for _ in range(_SCALING_STEPS):  # chances are capped, so one step would fall short of the size
            odds *= (sizes / sum_in_order(device, chances(odds, xp) * weights))[:, None]
        swarm.state.update(
            odds=odds.reshape(swarm.n_swarms, -1, 32),
            scales=xp.ones(swarm.n_swarms),
            weights=weights.reshape(-1, 32),
            sizes=sizes * SIZE_UNIT,
        )
        return self.propose(swarm)

    def propose(self, swarm: Swarm) -> Array:
        bits, state = swarm.zero_bits(), swarm.state
        sample_masks(
            swarm.device, swarm.best.size, 40 + 5.0 * swarm.n_particles * self.sizes[0] / swarm.n_words,
            bits, state["odds"], state["scales"], swarm.seeds, swarm.next_stream(),
            swarm.n_particles, swarm.n_words,
        )  # fmt: skip
        return bits

    def receive(self, swarm: Swarm, scored: Scored) -> None:
        xp, state = swarm.xp, swarm.state
        errors = xp.fmin(scored.errors, np.inf)  # NaN is worst
        beats = errors[:, :, None] < errors[:, None, :]
        merits = beats.sum(axis=2, dtype=np.int64) - beats.sum(axis=1, dtype=np.int64)
        sizes = xp.empty((swarm.n_swarms, swarm.n_words), np.int64)
        learn_odds(
            swarm.device, sizes.size, 150.0,
            state["odds"], sizes, state["scales"], scored.bits, merits, state["weights"], self.rate,
            swarm.n_particles, swarm.n_words,
        )  # fmt: skip
        state["scales"] = state["sizes"] / sizes.sum(axis=1)


def chances(odds: Array, xp: Any = np) -> Array:
    return xp.minimum(odds / (1 + odds), MOST_CHANCE)
