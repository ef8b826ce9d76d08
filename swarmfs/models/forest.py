"""The built-in random forest."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from swarmfs.models import class_weights
from swarmfs.models.base import Request
from swarmfs.models.built_in import BuiltInModel
from swarmfs.models.class_weights import ClassWeight, WeighsClasses
from swarmfs.models.flags import CLASS_WEIGHT, Flag, at_least, count_or_share

if TYPE_CHECKING:
    from swarmfs.data.target import Target
    from swarmfs.data.training_set import TrainingSet
    from swarmfs.kernels.device import Array, Device
    from swarmfs.kernels.jobs import LoadedModel


@dataclass
class Forest(WeighsClasses, BuiltInModel):
    """A random forest on binned columns, for classes or values. Parameters are as in scikit-learn.

    Parameters
    ----------
    n_estimators : int
    max_depth : int or None
    min_samples_leaf : int
    max_features : "auto", "sqrt", "log2", int, float or None
        Columns tried at each split, out of the subset. "auto" is "sqrt" for classes and all for regression.
    class_weight : None, "auto", "balanced" or a dict from label to weight
        A row's chance of being drawn for a tree follows its class's weight, times its own weight if rows have
        any. "auto" leaves the probabilities alone, and under a class-balanced metric predicts the class
        whose probability most exceeds its share of the training rows.

    Examples
    --------
    >>> from swarmfs import Forest, SwarmSelector
    >>> selector = SwarmSelector(Forest(50, min_samples_leaf=3))
    """

    n_estimators: int = 100
    _: KW_ONLY
    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_features: str | int | float | None = "auto"
    class_weight: ClassWeight = None

    name = "forest"
    flags = (
        Flag("n_estimators", "trees (default: 100)", at_least(1)),
        Flag("max_depth", "depth of a tree (default: no limit)", at_least(1)),
        Flag("min_samples_leaf", "rows in a leaf (default: 1)", at_least(1)),
        Flag(
            "columns_per_split",
            "a count, a share, sqrt, log2 or all (default: sqrt; all for regression)",
            lambda text: None if text == "all" else count_or_share(1, "sqrt", "log2", "all")(text),
            setting="max_features",
        ),
        CLASS_WEIGHT,
    )

    def _parameters(self, classes: np.ndarray | None) -> dict[str, Any]:
        """As other libraries take them, for targets that are class indices."""
        parameters = self.get_params()
        if self.max_features == "auto":
            parameters["max_features"] = 1.0 if classes is None else "sqrt"
        if by_class := class_weights.given_weights(self.class_weight, classes):
            parameters["class_weight"] = dict(enumerate(by_class))
        elif self.class_weight != "balanced":
            del parameters["class_weight"]
        # cuML takes any NumPy number for a share.
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in parameters.items()
        }

    def _settings(self, classes: np.ndarray | None) -> Any:
        from swarmfs.kernels.forest.model import ForestSettings

        parameters = self._parameters(classes)
        if isinstance(parameters.get("class_weight"), dict):
            parameters["class_weight"] = tuple(parameters["class_weight"].values())
        return ForestSettings(**parameters)

    def check_settings(self, target: Target) -> None:
        class_weights.check(self.class_weight, target)
        self._settings(target.classes)

    def adapted(self, training_set: TrainingSet, request: Request) -> Self:
        return replace(self, class_weight=class_weights.resolve(self.class_weight, request))

    def encode(self, values: Array, learned_from: Array, device: Device) -> Array:
        from swarmfs.kernels.forest.binning import apply_edges, fit_edges

        return apply_edges(values, fit_edges(learned_from, device), device)

    def open(self, device: Device, encoded: Array, target: Target) -> LoadedModel:
        from swarmfs.kernels.balancing import BalancedModel, Balancing
        from swarmfs.kernels.forest.model import open_forest

        settings = self._settings(target.classes)
        model = open_forest(device, encoded, target.values, target.n_classes, settings, target.weights)
        if not self.decides_by_shares:
            return model
        balancing = Balancing(target.values, target.weights, target.n_classes, decisions_only=True)
        return BalancedModel(device, model, balancing)

    def describe(self, target: Target) -> str:
        per_split = "all" if self.max_features is None else self.max_features
        settings = [
            f"{self.n_estimators:,} tree{'s' * (self.n_estimators > 1)}",
            self.max_depth and f"depth at most {self.max_depth}",
            self.min_samples_leaf > 1 and f"at least {self.min_samples_leaf} samples a leaf",
            per_split != "auto" and f"features tried at each split: {per_split}",
            class_weights.describe(self.class_weight),
        ]
        details = ", ".join(str(setting) for setting in settings if setting)
        return f"random forest {'classifier' if target.n_classes else 'regressor'} ({details})"

    def in_sklearn(self, target: Target) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        from swarmfs.models.weighted_sklearn import BalancedDecisions

        kind = RandomForestClassifier if target.n_classes else RandomForestRegressor
        forest = kind(**self._parameters(target.classes))
        return BalancedDecisions(forest) if self.decides_by_shares else forest

    def in_cuml(self, target: Target, n_rows: int) -> Any:
        from cuml.ensemble import RandomForestClassifier, RandomForestRegressor

        if self.decides_by_shares:
            return None
        kind = RandomForestClassifier if target.n_classes else RandomForestRegressor
        n_bins = min(128, n_rows)  # more bins than rows draw a warning
        return kind(**self._parameters(target.classes), n_bins=n_bins)

    def search_seconds(self, usual_seconds: float) -> float:
        """A forest is far slower than k-NN, so that a useful search needs about a minute."""
        return 30 + 2 * usual_seconds

    def cost_ns(self, n_queries: float, n_references: float, size: float, n_classes: int) -> float:
        tries = (
            size
            if self.max_features is None or (self.max_features == "auto" and not n_classes)
            else size**0.5
        )
        depth = min(np.log2(n_references + 1), self.max_depth or np.inf)
        return float(self.n_estimators * n_references * depth * (tries + 2) * (1 if n_classes == 2 else 3))
