"""Models that scikit-learn's interface runs: a user's estimator, or a built-in model's equivalent."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.preprocessing import scale

from swarmfs.data.features import take
from swarmfs.data.fit_params import FitParams
from swarmfs.data.passed_target import Passed
from swarmfs.data.stack import Stack
from swarmfs.data.target import Target
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.blas import one_thread
from swarmfs.kernels.device import Device
from swarmfs.kernels.jobs import LoadedModel
from swarmfs.models.base import FIT_NS, Model, Request, Response
from swarmfs.models.boosters import ValidationOrder, booster_library
from swarmfs.models.built_in import BuiltInModel
from swarmfs.models.fitted import PreparedEstimator
from swarmfs.models.fold_fitting import FoldFitter, Workload
from swarmfs.models.importances import read_importances
from swarmfs.models.outputs import responses_of
from swarmfs.models.part_inputs import column_names, unread_columns
from swarmfs.models.parts import all_parts, innermost_models
from swarmfs.models.row_weights import require_weights, takes_groups
from swarmfs.models.trainer import Trainer
from swarmfs.models.workers import Workers
from swarmfs.models.wrapped import append_rows, refuse_unreadable_cells

_FITS_A_SEARCH = 2000
_TRIAL_ROWS = 256  # enough to learn whether an estimator has importances


@dataclass
class LibraryModel(Model):
    """Fitted once for each mask and fold, by another library."""

    source: Any  # what the user gave as `estimator`

    library = "sklearn"
    trainer_class: ClassVar[type[Trainer]] = Trainer

    def cost_ns(self, n_queries: float, n_references: float, size: float, n_classes: int) -> float:
        return FIT_NS

    def search_seconds(self, usual_seconds: float) -> float:
        return _FITS_A_SEARCH * FIT_NS / 1e9

    def estimator(self, target: Target, n_rows: int) -> Any:
        """An estimator for all the columns, to be copied and fitted on at least `n_rows`."""
        return self.source

    @abstractmethod
    def workload(self, stack: Stack, request: Request) -> Workload:
        """What a worker process needs to fit the stack's rows."""

    def load(self, stack: Stack, device: Device, request: Request) -> LoadedModel:
        workload = self.workload(stack, request)
        return FoldFitter(workload, Workers(workload, getattr(device, "threads", 1)))


class UserEstimator(LibraryModel):
    """A user's estimator or pipeline, on the user's own table."""

    reads_raw_table = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.source).__name__

    @property
    def responses(self) -> tuple[Response, ...]:
        return tuple(responses_of(self.source))

    @property
    def is_classifier(self) -> bool:  # type: ignore[override]
        return hasattr(self.source, "__sklearn_tags__") and is_classifier(self.source)

    def check(self, data: TrainingSet, request: Request) -> None:
        methods = {"probabilities": ["predict_proba"], "confidence": ["decision_function", "predict_proba"]}
        needed = methods.get(request.response, ["predict"]) if request.scorer is None else ["fit"]
        if not any(hasattr(self.source, method) for method in needed):
            raise ValueError(f"scoring={request.name!r} needs {' or '.join(needed)}, which {self.name} lacks")
        if data.target.weights is not None:
            require_weights(self.source)
        if data.resampler and (by_row := data.dataset.fit_params.by_row):
            raise ValueError(f"resample makes new rows, which have no {next(iter(by_row))}")
        trainer = self._trainer(data, data.target, len(data.rows))
        if self.library == "sklearn":
            refuse_unreadable_cells(trainer, data.features, data.target)

    def unusable_columns(self, training_set: TrainingSet) -> np.ndarray:
        # It sees the gaps unfilled, and they may be all that an otherwise constant column has to say.
        features, rows = training_set.features, training_set.rows
        unusable = training_set.preparation.constant.copy()
        gaps = features.count_gaps(rows, np.flatnonzero(unusable))
        unusable[unusable] = (gaps == 0) | (gaps == len(rows))
        return unusable | unread_columns(self.source, features)

    def importances(self, training_set: TrainingSet, train: np.ndarray, device: Device) -> np.ndarray | None:
        """One fit on all the columns. On many rows that can be slow, so a few rows show first if it helps."""
        few = train[:: max(1, len(train) // _TRIAL_ROWS)]
        is_promising = (
            len(few) == len(train)
            or self.has_tree_importances
            or self._fitted_importances(training_set, few) is not None
        )
        found = self._fitted_importances(training_set, train) if is_promising else None
        if found is None and isinstance(target := training_set.target, Passed):
            return _correlations(training_set, train, target.as_numbers(train))
        return found

    @property
    def has_tree_importances(self) -> bool:  # type: ignore[override]
        models = innermost_models(self.source)
        return all(hasattr(type(model), "feature_importances_") for model in models)

    def _fitted_importances(self, training_set: TrainingSet, rows: np.ndarray) -> np.ndarray | None:
        target, features = training_set.target, training_set.features
        trainer = self._trainer(training_set, target, len(rows))
        table, columns = self._final_table(take(features.native, rows)), np.arange(features.n_columns)
        with one_thread():
            try:
                fitted = trainer.fit(
                    table, self._answers(target)[rows], rows, columns, training_set.model_seed
                )
            except Exception:  # it may still manage subsets; if not, the search will say why
                return None
            return read_importances(fitted, table, trainer.names)

    def workload(self, stack: Stack, request: Request) -> Workload:
        features, target = stack.features, stack.target
        restored = [block.training_set.preparation.restore(block.values) for block in stack.blocks]
        return Workload(
            self._trainer(stack.training_sets[0], target, stack.fewest_training_rows),
            append_rows(features.native, restored), self._answers(target), target.weights, target.classes,
            request, features.names, features.n_columns,
        )  # fmt: skip

    def fit(self, training_set: TrainingSet, columns: np.ndarray, device: Device) -> Any:
        made, preparation = training_set.resample(training_set.rows), training_set.preparation
        table = take(training_set.features.native, made.rows, columns)
        if n_made := len(made.target.values):
            values = made.values[preparation.expand(columns)]
            table = append_rows(table, [preparation.only(columns).restore(values)])
        target = Target.joined([training_set.target, made.target])
        rows = np.append(made.rows, training_set.features.n_rows + np.arange(n_made))
        trainer = self._trainer(training_set, target, len(training_set.rows))
        with one_thread():
            table, y = self._final_table(table), self._answers(target)[rows]
            return trainer.fit(table, y, rows, columns, training_set.model_seed)

    def _final_table(self, table: Any) -> Any:
        return table

    def _answers(self, target: Target) -> np.ndarray:
        """What the estimator is given as `y`."""
        return target.labels(target.values)

    def _trainer(self, training_set: TrainingSet, target: Target, n_rows: int) -> Trainer:
        """`target` is that of the whole table, followed by any synthetic rows."""
        features, order = training_set.features, None
        if any(map(booster_library, all_parts(self.source))):
            order = ValidationOrder.of(training_set, len(target.values) - features.n_rows)
        params, groups = training_set.dataset.fit_params, training_set.dataset.groups
        if groups is not None and not training_set.resampler and takes_groups(self.source, params.routed):
            params = replace(params, by_row=params.by_row | {"groups": groups})
        return self.trainer_class(
            self.estimator(target, n_rows), features.native, self._answers(training_set.target),
            column_names(features.names, features.n_columns), target.weights,
            params, order,
        )  # fmt: skip


def _correlations(training_set: TrainingSet, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each column's strongest correlation with an output, up to a common factor."""
    weights = np.zeros((len(training_set.rows), outputs.shape[1]), np.float32)
    weights[training_set.position[rows]] = np.nan_to_num(scale(outputs))
    with one_thread():
        strongest = np.abs(training_set.values @ weights).max(axis=1)
    return np.maximum.reduceat(strongest, training_set.preparation.starts[:-1])


class Equivalent(LibraryModel):
    """scikit-learn's form of a built-in model, on prepared columns."""

    source: BuiltInModel

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.source.name

    @property
    def responses(self) -> tuple[Response, ...]:
        return self.source.responses

    def check(self, data: TrainingSet, request: Request) -> None:
        self.source.check(data, request)
        if data.target.weights is not None:
            require_weights(self.adapted(data, request).estimator(data.target, len(data.rows)))

    def adapted(self, training_set: TrainingSet, request: Request) -> Self:
        return replace(self, source=self.source.adapted(training_set, request))

    def describe(self, target: Target) -> str:
        return self.source.describe(target)

    def estimator(self, target: Target, n_rows: int) -> Any:
        return self.source.in_sklearn(target)

    def workload(self, stack: Stack, request: Request) -> Workload:
        features, target, parts = stack.features, stack.target, [block.values.T for block in stack.blocks]
        table = sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
        indices = None if target.classes is None else np.arange(target.n_classes)
        return Workload(
            self._trainer(table, target, stack.fewest_training_rows), table, target.values, target.weights,
            indices, request, features.names, features.n_columns, stack.training_sets[0].preparation.owners,
            target.classes,
        )  # fmt: skip

    def fit(self, training_set: TrainingSet, columns: np.ndarray, device: Device) -> Any:
        values, target = training_set.for_final_fit(columns)
        trainer = self._trainer(values.T, target, len(training_set.rows))
        prepared, rows = map(np.arange, values.shape)
        with one_thread():
            estimator = trainer.fit(values.T, target.values, rows, prepared, training_set.model_seed)
        preparation = training_set.preparation.only(columns)
        return PreparedEstimator(preparation, estimator, target.classes, sparse.issparse(values))

    def _trainer(self, table: Any, target: Target, n_rows: int) -> Trainer:
        estimator, names = self.estimator(target, n_rows), column_names(None, table.shape[1])
        return self.trainer_class(estimator, table, target.values, names, target.weights, FitParams(), None)
