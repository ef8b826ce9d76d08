"""A candidate is a model with a subset of one size. Each split makes its own subset, from its own rows."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from swarmfs.models.base import Model
from swarmfs.search.space import Space
from swarmfs.selector.consensus.panels import Panels, with_panels
from swarmfs.selector.consensus.size import Trial, packed_prefixes

LISTS_A_CONTENDER = 2
_LONGEST_OWN_LIST = 100  # beyond this many columns the rankings did alike, so only the merged one is tried


class Contender(NamedTuple):
    """A model that may be chosen."""

    model: Model
    stand_in: Model  # for the trials: the same, or a smaller forest
    judge: int  # whose ranking and panels it is tried on
    trial: Trial


class Orders(NamedTuple):
    """What a batch says about the bits. An array has a line for each split and each whole training set."""

    merged: np.ndarray
    own: tuple[np.ndarray, ...]  # each judge's ranking
    panels: tuple[Panels, ...]  # each judge's, from the top of the merged ranking


@dataclass(frozen=True)
class Candidates:
    """Each contender in turn: on the merged ranking at each size, then on its judge's ranking."""

    space: Space
    contenders: tuple[Contender, ...]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.concatenate(
            [each.trial.sizes + self._own_sizes(each.trial.sizes) for each in self.contenders]
        )

    @cached_property
    def lists(self) -> np.ndarray:
        """A number that the candidates of one contender and one ranking share."""
        lengths = [
            len(sizes)
            for each in self.contenders
            for sizes in (each.trial.sizes, self._own_sizes(each.trial.sizes))
        ]
        return np.repeat(np.arange(len(lengths)), lengths)

    @cached_property
    def owners(self) -> np.ndarray:
        """The place of each one's contender."""
        return self.lists // LISTS_A_CONTENDER

    def bits(self, orders: Orders) -> np.ndarray:
        """Their packed masks, [lines, candidates, words]."""

        @cache
        def both_lists(judge: int, sizes: tuple[int, ...]) -> list[np.ndarray]:
            merged = with_panels(self.space, orders.merged, orders.panels[judge], sizes)
            own_sizes = self._own_sizes(sizes)
            return (
                [merged, packed_prefixes(self.space, orders.own[judge], own_sizes)] if own_sizes else [merged]
            )

        return np.hstack(
            [bits for each in self.contenders for bits in both_lists(each.judge, each.trial.sizes)]
        )

    def _own_sizes(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return sizes[: bisect_right(sizes, self.space.n_kept + _LONGEST_OWN_LIST)]
