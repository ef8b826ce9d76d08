"""What `Linear` and `PLS` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from swarmfs.models import class_weights
from swarmfs.models.base import Kernels, Request, Response

if TYPE_CHECKING:
    from swarmfs.data.stack import Stack
    from swarmfs.data.target import Target
    from swarmfs.data.training_set import TrainingSet
    from swarmfs.kernels.device import Device
    from swarmfs.kernels.jobs import LoadedModel
    from swarmfs.kernels.linear.plan import LinearSettings


class LinearFamily(class_weights.WeighsClasses, ABC):
    """Mixed into a built-in model that runs on the linear kernels."""

    sums_squared_errors = True  # its predictors have `squared_errors`

    @abstractmethod
    def kernel_settings(self, classes: np.ndarray | None) -> LinearSettings:
        """Refuses bad settings."""

    def _class_settings(self, classes: np.ndarray | None) -> dict[str, Any]:
        given = class_weights.given_weights(self.class_weight, classes)
        weights = "balanced" if self.class_weight == "balanced" else given
        return {"class_weight": weights, "cut_at_shares": self.decides_by_shares}

    def _describe_classes(self) -> str:
        return f"; {words}" if (words := class_weights.describe(self.class_weight)) else ""

    @property
    def responses(self) -> tuple[Response, ...]:
        return "predictions", "probabilities"

    def check_settings(self, target: Target) -> None:
        class_weights.check(self.class_weight, target)
        self.kernel_settings(target.classes)

    def adapted(self, training_set: TrainingSet, request: Request) -> Self:
        adapted = copy(self)
        adapted.class_weight = class_weights.resolve(self.class_weight, request)
        return adapted

    def load(self, stack: Stack, device: Device, request: Request) -> LoadedModel:
        from swarmfs.models.loading import load_kernels

        dense = load_kernels(cast(Kernels, self), stack, device)
        if not stack.features.is_sparse:
            return dense
        from swarmfs.models.linear_sparse import SparseLinear

        return SparseLinear(dense, self.kernel_settings(stack.target.classes), device, stack)

    def open(self, device: Device, encoded: np.ndarray, target: Target) -> LoadedModel:
        from swarmfs.kernels.linear.model import open_linear

        settings = self.kernel_settings(target.classes)
        return open_linear(device, encoded, target.values, target.n_classes, settings, target.weights)

    def fit_prepared(
        self, training_set: TrainingSet, columns: np.ndarray, values: Any, target: Target, device: Device
    ) -> tuple[Any, bool]:
        from swarmfs.models.linear_fitting import fit_linear

        settings = self.kernel_settings(target.classes)
        background = training_set.preparation.background[columns] if training_set.features.is_sparse else None
        fitted = fit_linear(
            values.T, target.values, target.n_classes, settings, target.weights, background=background
        )
        return fitted, not isinstance(values, np.ndarray)

    def in_sklearn(self, target: Target) -> Any:
        from swarmfs.models.linear_fitting import LibraryLinear

        return LibraryLinear(self.kernel_settings(target.classes), target.n_classes)

    def cost_ns(self, n_queries: float, n_references: float, size: float, n_classes: int) -> float:
        from swarmfs.kernels.linear.costs import job_ns

        return job_ns(self._cost_settings(n_classes), n_queries, n_references, size, n_classes)

    def _cost_settings(self, n_classes: int) -> LinearSettings:
        plain = copy(self)
        plain.class_weight = None  # its labels are not known here
        return plain.kernel_settings(np.arange(n_classes) if n_classes else None)
