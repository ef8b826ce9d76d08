"""Keeping the class counts from giving away a held-out row's class.

When a fold holds out one class alone, only that class is short in training. A model that balances the classes
then weighs it more, and every tie goes to the right answer. On noise that gained up to 13 points.
"""

from typing import Any

import numpy as np

from swarmfs.assessment.held_out import Choice
from swarmfs.data.folds import Folds
from swarmfs.data.target import Target


def tests_one_class_a_fold(target: Target, folds: Folds) -> bool:
    """As leave-one-out does, and leave-one-group-out where a group has one class."""
    return bool(target.n_classes and folds.pooled and not any(map(target.varies, folds.tests)))


def rebalanced(choice: Choice, test: np.ndarray) -> Choice:
    """If the model weighs classes, every other class loses as many training rows as `test` took from its own.

    The columns and the model were chosen before this, so they do not depend on the held-out class.
    """
    estimator: Any = getattr(choice.model, "source", choice.model)
    if all(value is None for name, value in estimator.get_params().items() if "class_weight" in name):
        return choice
    data = choice.training_set
    classes, dropped = data.target.values[data.order], [test[:0]]
    for label in np.setdiff1d(classes, data.target.values[test]):
        rows = data.order[classes == label]
        dropped.append(rows[: min(len(test), len(rows) // 2)])
    kept = data.rows[~np.isin(data.rows, np.concatenate(dropped))]
    return choice._replace(training_set=data.with_seed(data.seed, kept))
