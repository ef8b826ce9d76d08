"""The runs of one algorithm on one table, and the all-columns scores that stand beside them."""

import numpy as np

from swarmfs.assessment.comparison.result import Runs
from swarmfs.assessment.comparison.timing import Stopwatch
from swarmfs.assessment.held_out import Choice, predict_held_out, select_whole
from swarmfs.data.folds import Split
from swarmfs.data.training_set import TrainingSet
from swarmfs.selector.executor import Executor
from swarmfs.selector.procedure import Procedure
from swarmfs.selector.selection import Selection
from swarmfs.selector.strategies import SelectionOfOneSwarm


def run_algorithm(
    procedure: Procedure, data: TrainingSet, splits: list[Split], seeds: list[int], executor: Executor
) -> Runs:
    found, unseen, stopwatch = [], [], Stopwatch(executor.checkpoint, executor.label)
    training_sets = map(data.with_seed, seeds, (train for train, _ in splits))
    selections = stopwatch.timed(select_whole(procedure, training_sets, executor))
    for selection, (_, test) in zip(selections, splits, strict=True):
        found.append((
            selection.score, _cost(procedure, selection), selection.mask.copy(), selection.n_evaluations,
            selection.history["best"], _evaluation_totals(selection),
        ))  # fmt: skip
        if len(test):
            unseen.append(_score(procedure, Choice.of(selection), test, executor))
    scores, costs, masks, n_scored, curves, totals = zip(*found, strict=True)
    longest = max(totals, key=len)
    return Runs(
        search_scores=np.array(scores),
        held_out_scores=np.array(unseen) if unseen else None,
        costs=np.array(costs),
        masks=np.array(masks),
        n_evaluations=np.array([own[-1] for own in totals]),
        n_scored=np.array(n_scored),
        curves=np.array([curve.take(np.arange(len(longest)), mode="clip") for curve in curves]),
        evaluation_totals=longest,
        # A checkpoint of format 1 holds no run times.
        seconds=np.nan if data.released_rules else stopwatch.seconds,
    )


def _score(procedure: Procedure, choice: Choice, test: np.ndarray, executor: Executor) -> float:
    return predict_held_out(choice, test, procedure.criterion.metric, executor.device, for_score=True).score


def _cost(procedure: Procedure, selection: Selection) -> float:
    """What a single swarm minimises. It is worked out from the score, so that consensus has one too."""
    best, unit = procedure.criterion.error_scale(selection.training_set)
    penalty = procedure.settings.size_penalty
    return float((1 - penalty) * ((best - selection.score) / unit) + penalty * selection.mask.mean())


def _evaluation_totals(selection: Selection) -> np.ndarray:
    """The evaluations used by the end of each generation. Those of many swarms are spread evenly."""
    if isinstance(selection, SelectionOfOneSwarm):
        return selection.evaluation_totals
    length = len(selection.history)
    return np.arange(1, length + 1) * selection.n_evaluations // length


def score_all_columns(
    procedure: Procedure, data: TrainingSet, splits: list[Split], seeds: list[int], executor: Executor
) -> np.ndarray:
    every_column, metric, scores = np.ones(data.features.n_columns, bool), procedure.criterion.metric, []
    for (train, test), seed in zip(splits, seeds, strict=True):
        training_set = data.with_seed(seed, train)
        choice = Choice(training_set, procedure.criterion.adapted(training_set).model, every_column)
        scores.append(_score(procedure, choice, test, executor))
    if np.isnan(scores).all():
        raise ValueError(f"{metric.name} is undefined on every run's held-out rows: hold out more")
    return np.array(scores)
