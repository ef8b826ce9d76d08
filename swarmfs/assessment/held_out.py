"""From a training set to predictions for rows that it never saw, for nested evaluation and `compare`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from swarmfs.assessment.predictions import Predictions
from swarmfs.data.features import take
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Device
from swarmfs.models.base import Model
from swarmfs.scoring.metrics import Metric
from swarmfs.selector.executor import Executor
from swarmfs.selector.final_model import fit_final
from swarmfs.selector.procedure import Procedure
from swarmfs.selector.selection import FoldMask, Selection


def select_whole(
    procedure: Procedure, training_sets: Iterable[TrainingSet], executor: Executor
) -> Iterator[Selection]:
    """A selection on each training set. An interrupted one would be scored as if it were complete."""
    for selection in procedure.select(training_sets, executor):
        if selection.stopped == "interrupted":
            raise KeyboardInterrupt
        yield selection


class Choice(NamedTuple):
    """The model and the columns that were chosen on one training set."""

    training_set: TrainingSet
    model: Model
    mask: np.ndarray
    fold_masks: Sequence[FoldMask] = ()

    @classmethod
    def of(cls, found: Selection) -> Self:
        return cls(found.training_set, found.model, found.mask, found.fold_masks.get(found.size, ()))


def predict_held_out(
    choice: Choice, test: np.ndarray, metric: Metric, device: Device,
    *, alone: bool = True, min_sensitivity: float | None = None, for_score: bool = False,
) -> Predictions:  # fmt: skip
    """What the model that `fit` would give says about the rows `test`. See `Predictions.of_fold`."""
    training_set, model, mask, fold_masks = choice
    columns = np.flatnonzero(mask)
    if for_score and metric.response == "predictions" and min_sensitivity is None:
        fitted = model.fit(training_set, columns, device)  # calibration would change no decision
    else:
        fitted = fit_final(model, training_set, mask, device, min_sensitivity, fold_masks)
    table = take(training_set.features.native, test, columns)
    return Predictions.of_fold(metric, training_set.target, fitted, table, test, alone, for_score)
