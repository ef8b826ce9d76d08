"""The control for every comparison."""

from dataclasses import dataclass

from swarmfs.algorithms.base import Algorithm
from swarmfs.algorithms.swarm import Swarm
from swarmfs.kernels.device import Array


@dataclass(frozen=True)
class RandomSearch(Algorithm):
    """Fresh fair-coin masks in every generation."""

    def propose(self, swarm: Swarm) -> Array:
        return swarm.coins()
