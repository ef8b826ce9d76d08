"""What the rest of swarmfs asks of a model.

`swarmfs --help` imports this file and the built-in models' files. So that it stays quick, they import
scikit-learn, pandas and numba only inside functions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

import numpy as np

if TYPE_CHECKING:
    from swarmfs.data.stack import Stack
    from swarmfs.data.target import Target
    from swarmfs.data.training_set import TrainingSet
    from swarmfs.kernels.device import Array, Device
    from swarmfs.kernels.jobs import LoadedModel

# "confidence" is the decision function where an estimator has one, else its probabilities.
Response = Literal["predictions", "probabilities", "confidence"]

FIT_NS = 5e6  # a round figure for one fit of a scikit-learn estimator on a small table


@dataclass(frozen=True)
class Request:
    """What a metric needs from a model."""

    name: str  # of the metric
    response: Response = "predictions"
    scorer: Callable[..., float] | None = None  # a scikit-learn scorer, which is given the fitted estimator
    balances_classes: bool = False  # whether a rare class counts as much as a common one


class Model(ABC):
    """Predicts from any subset of a table's columns."""

    name: str
    library: str | None = None  # "sklearn" or "cuml", which fit one subset at a time; None for our kernels
    reads_raw_table = False  # it takes the user's table as it is, not prepared columns
    is_classifier = False  # it is a user's classifier, whatever the target holds
    has_tree_importances = False  # it is made of trees that say how much each column gained
    honours_exclusions = False  # it reads a job's exclusion ids, so that one job can serve all folds

    @property
    @abstractmethod
    def responses(self) -> tuple[Response, ...]:
        """What it can say about a row, when the target is classes."""

    @abstractmethod
    def check(self, data: TrainingSet, request: Request) -> None:
        """Refuse bad settings, and data or a metric that it cannot serve."""

    def adapted(self, training_set: TrainingSet, request: Request) -> Self:
        """The model with those settings fixed that follow from the metric or from the number of rows."""
        return self

    def unusable_columns(self, training_set: TrainingSet) -> np.ndarray:
        """A mask of the columns from which it can learn nothing."""
        return training_set.preparation.constant

    def importances(self, training_set: TrainingSet, train: np.ndarray, device: Device) -> np.ndarray | None:
        """How much it relies on each column when fitted on the rows `train`, if it can say."""
        return None

    @abstractmethod
    def cost_ns(self, n_queries: float, n_references: float, size: float, n_classes: int) -> float:
        """Roughly one core's time for one job and mask. Budgets follow this, not the clock or device."""

    def search_seconds(self, usual_seconds: float) -> float:
        """One core's time for a default search, given the time that a quick model gets on this table."""
        return usual_seconds

    @abstractmethod
    def load(self, stack: Stack, device: Device, request: Request) -> LoadedModel:
        """Ready to score masks on the stack's rows. A mask has a bit for each of the table's columns."""

    @abstractmethod
    def fit(self, training_set: TrainingSet, columns: np.ndarray, device: Device) -> Any:
        """An estimator fitted on all the training rows. It predicts from a table of just these columns."""


class Kernels(Protocol):
    """The part of a built-in model that works on prepared arrays."""

    def encode(self, values: Array, learned_from: Array, device: Device) -> Array: ...

    def open(self, device: Device, encoded: Array, target: Target) -> LoadedModel: ...
