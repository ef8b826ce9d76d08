"""The built-in k-nearest-neighbours model."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from swarmfs.models import class_weights
from swarmfs.models.base import Request
from swarmfs.models.built_in import BuiltInModel
from swarmfs.models.class_weights import ClassWeight, WeighsClasses
from swarmfs.models.flags import CLASS_WEIGHT, Flag, at_least, one_of

if TYPE_CHECKING:
    from swarmfs.data.stack import Stack
    from swarmfs.data.target import Target
    from swarmfs.data.training_set import TrainingSet
    from swarmfs.kernels.balancing import Balancing
    from swarmfs.kernels.cpu import Cpu
    from swarmfs.kernels.device import Array, Device
    from swarmfs.kernels.jobs import LoadedModel

# The cost of a job, fitted by hand to timings of the CPU kernel on one AVX-512 core.
_PADDING_ROWS = 8  # rows come in tiles of 16, so half a tile is wasted on average
_RANKING_COLUMNS = 25  # keeping the nearest rows costs as much as this many more columns
_CELLS_A_NS = 100


@dataclass
class KNN(WeighsClasses, BuiltInModel):
    """Euclidean k-NN on standardised columns, for classes or values.

    Parameters
    ----------
    n_neighbors : int
    weights : "uniform" or "distance"
        With "distance", a neighbour counts by the inverse of its distance.
    class_weight : None, "auto", "balanced" or a dict from label to weight
        A neighbour counts by its class's weight, times its row's weight if rows have any. "balanced" gives
        each class of the training rows the same total. "auto" leaves the probabilities alone, and under a
        class-balanced metric predicts the class whose probability most exceeds its share of those rows.

    Examples
    --------
    >>> from swarmfs import KNN, SwarmSelector
    >>> selector = SwarmSelector(KNN(n_neighbors=3))
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: str = "uniform"
    class_weight: ClassWeight = None

    name = "knn"
    honours_exclusions = True
    flags = (
        Flag("n_neighbors", "neighbours (default: 5)", at_least(1), "K"),
        Flag("weights", "uniform (the default) or distance", one_of("uniform", "distance"), "HOW"),
        CLASS_WEIGHT,
    )

    def check_settings(self, target: Target) -> None:
        if not isinstance(self.n_neighbors, Integral) or self.n_neighbors < 1:
            raise ValueError(f"n_neighbors must be a whole number of 1 or more, not {self.n_neighbors!r}")
        if self.weights not in ("uniform", "distance"):
            raise ValueError(f"weights must be 'uniform' or 'distance', not {self.weights!r}")
        class_weights.check(self.class_weight, target)

    def adapted(self, training_set: TrainingSet, request: Request) -> Self:
        n_neighbors = min(int(self.n_neighbors), training_set.most_useful_neighbours)
        return replace(
            self, n_neighbors=n_neighbors, class_weight=class_weights.resolve(self.class_weight, request)
        )

    def open(self, device: Device, encoded: Array, target: Target) -> LoadedModel:
        from swarmfs.kernels.balancing import BalancedModel
        from swarmfs.kernels.knn.model import open_knn

        model = open_knn(device, encoded, *self._vote(target))
        return BalancedModel(device, model, balancing) if (balancing := self._balancing(target)) else model

    def open_sparse(self, device: Cpu, values: Any, target: Target) -> Any:
        """The same model on CSR `values`, which stay sparse."""
        from swarmfs.kernels.knn.sparse import SparseKnn
        from swarmfs.kernels.knn.votes import Voters

        return SparseKnn(device, values, Voters.checked(*self._vote(target)), self._balancing(target))

    def _vote(self, target: Target) -> tuple[np.ndarray, int, int, bool, np.ndarray | None]:
        k, weights = min(int(self.n_neighbors), len(target.values)), target.weights
        if by_class := class_weights.given_weights(self.class_weight, target.classes):
            weights = np.array(by_class)[target.values] * (1 if weights is None else weights)
        return target.values, target.n_classes, k, self.weights == "distance", weights

    def _balancing(self, target: Target) -> Balancing | None:
        from swarmfs.kernels.balancing import Balancing

        if self.class_weight != "balanced" and not self.decides_by_shares:
            return None
        return Balancing(target.values, target.weights, target.n_classes, self.decides_by_shares)

    def load(self, stack: Stack, device: Device, request: Request) -> LoadedModel:
        from swarmfs.models.sparse_neighbours import SparseNeighbours

        dense = super().load(stack, device, request)
        # The sparse kernel runs on the host, and a GPU that holds the whole table is quicker without it.
        whole_on_gpu = device.name == "cuda" and isinstance(stack.blocks[0].values, np.ndarray)
        if stack.features.is_sparse and not whole_on_gpu:
            return SparseNeighbours(dense, self.open_sparse, device, stack)
        return dense

    def fit_prepared(
        self, training_set: TrainingSet, columns: np.ndarray, values: Any, target: Target, device: Device
    ) -> tuple[Any, bool]:
        from swarmfs.models.fitted import KernelEstimator

        estimator = KernelEstimator(self, values, values, target, training_set.model_seed, device)
        return estimator, not isinstance(values, np.ndarray)

    def describe(self, target: Target) -> str:
        settings = [
            f"k = {self.n_neighbors}",
            "inverse-distance weights" * (self.weights == "distance"),
            class_weights.describe(self.class_weight),
            "Euclidean distance on standardised features",
        ]
        details = ", ".join(filter(None, settings))
        return f"k-nearest-neighbours {'classifier' if target.n_classes else 'regressor'} ({details})"

    def in_sklearn(self, target: Target) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        from swarmfs.models import weighted_sklearn as weighted

        settings: dict[str, Any] = {"n_neighbors": self.n_neighbors, "weights": self.weights}
        if self._votes_alike(target):
            return (KNeighborsClassifier if target.n_classes else KNeighborsRegressor)(**settings)
        if not target.n_classes:
            return weighted.WeightedNeighboursRegressor(**settings)
        by_class = class_weights.given_weights(self.class_weight, target.classes)
        class_weight = "balanced" if self.class_weight == "balanced" else by_class
        model = weighted.WeightedNeighboursClassifier(**settings, class_weight=class_weight)
        return weighted.BalancedDecisions(model) if self.decides_by_shares else model

    def in_cuml(self, target: Target, n_rows: int) -> Any:
        from cuml.neighbors import KNeighborsClassifier, KNeighborsRegressor

        if not self._votes_alike(target):
            return None
        kind = KNeighborsClassifier if target.n_classes else KNeighborsRegressor
        # "auto" treats small subsets differently.
        return kind(n_neighbors=int(self.n_neighbors), weights=self.weights, algorithm="brute")

    def _votes_alike(self, target: Target) -> bool:
        return target.weights is None and self.class_weight in (None, "auto")

    def cost_ns(self, n_queries: float, n_references: float, size: float, n_classes: int) -> float:
        return (
            (n_queries + _PADDING_ROWS)
            * (n_references + _PADDING_ROWS)
            * (size + _RANKING_COLUMNS)
            / _CELLS_A_NS
        )
