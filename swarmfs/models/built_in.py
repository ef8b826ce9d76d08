"""What the built-in models share: settings, and the route from a table to their kernels."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from swarmfs.kernels.memory import require_host_bytes
from swarmfs.models.base import Model, Request, Response
from swarmfs.models.flags import Flag

if TYPE_CHECKING:
    from swarmfs.data.stack import Stack
    from swarmfs.data.target import Target
    from swarmfs.data.training_set import TrainingSet
    from swarmfs.kernels.device import Array, Device
    from swarmfs.kernels.jobs import LoadedModel


@dataclass
class BuiltInModel(Model):
    """A model with batched kernels. A subclass is a dataclass whose fields are the user's settings."""

    flags: ClassVar[tuple[Flag, ...]] = ()

    @abstractmethod
    def check_settings(self, target: Target) -> None:
        """Refuse bad settings."""

    def encode(self, values: Array, learned_from: Array, device: Device) -> Array:
        """Prepared `values` as the kernels read them. Only `learned_from` may shape the encoding.

        All three arrays are on `device`.
        """
        return values

    @abstractmethod
    def open(self, device: Device, encoded: Array, target: Target) -> LoadedModel:
        """The kernels, loaded with `encoded` [columns, rows] and the target of those rows.

        `encoded` may be on the host or on the device.
        """

    @abstractmethod
    def describe(self, target: Target) -> str:
        """The model in a methods paragraph, without an article: "random forest classifier (100 trees)"."""

    @abstractmethod
    def in_sklearn(self, target: Target) -> Any:
        """scikit-learn's estimator with these settings. It will be fitted on class indices."""

    def in_cuml(self, target: Target, n_rows: int) -> Any:
        """The same from cuML, to be fitted on at least `n_rows`; None if cuML has no such model."""
        return None

    @property
    def responses(self) -> tuple[Response, ...]:
        return "predictions", "probabilities"

    def check(self, data: TrainingSet, request: Request) -> None:
        self.check_settings(data.target)
        if not data.features.is_sparse:
            require_host_bytes(4 * data.features.n_columns * len(data.rows), "The prepared table")

    def load(self, stack: Stack, device: Device, request: Request) -> LoadedModel:
        from swarmfs.models.loading import load_kernels

        return load_kernels(self, stack, device)

    def fit(self, training_set: TrainingSet, columns: np.ndarray, device: Device) -> Any:
        from swarmfs.models.fitted import PreparedEstimator

        values, target = training_set.for_final_fit(columns)
        estimator, keeps_sparse = self.fit_prepared(training_set, columns, values, target, device)
        preparation = training_set.preparation.only(columns)
        return PreparedEstimator(preparation, estimator, target.classes, keeps_sparse)

    def fit_prepared(
        self, training_set: TrainingSet, columns: np.ndarray, values: Any, target: Target, device: Device
    ) -> tuple[Any, bool]:
        """An estimator of prepared columns and class indices, and whether it takes sparse rows.

        `values` [columns, rows] and `target` are the training set's, resampled. By default the estimator
        keeps those rows, and runs the kernels on them for each prediction.
        """
        from scipy import sparse

        from swarmfs.data.features import as_dense
        from swarmfs.data.resampling import with_seed
        from swarmfs.models.fitted import KernelEstimator
        from swarmfs.models.sparse_windows import WINDOW_CELLS

        seed = training_set.model_seed
        if sparse.issparse(values) and values.shape[0] * values.shape[1] > WINDOW_CELLS:
            weights = {} if target.weights is None else {"sample_weight": target.weights}
            return with_seed(self.in_sklearn(target), seed).fit(values.T, target.values, **weights), True
        values = learned_from = as_dense(values)
        if training_set.resampler:
            learned_from = as_dense(training_set.values[training_set.preparation.expand(columns)])
        return KernelEstimator(self, values, learned_from, target, seed, device), False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as scikit-learn's `clone` and `GridSearchCV` ask for them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(
                f"Invalid parameter {unknown.pop()!r} for {type(self).__name__}, "
                f"whose parameters are {list(self.get_params())}"
            )
        vars(self).update(params)
        return self
