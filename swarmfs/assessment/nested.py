"""The score to publish: the whole selection, rerun inside each outer fold."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from swarmfs.assessment import lasso, leave_one_out
from swarmfs.assessment.held_out import Choice, predict_held_out, select_whole
from swarmfs.assessment.nested_report import NestedReport
from swarmfs.assessment.permutations import MOST_PERMUTATIONS, score_permutations
from swarmfs.assessment.predictions import Predictions
from swarmfs.assessment.uncertainty import Uncertainty
from swarmfs.data.features import take
from swarmfs.data.folds import DEFAULT_FOLDS, Folds, ForwardFolds, Splitter, read_cv
from swarmfs.data.row_order import neighbours_are_alike
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import count_threads
from swarmfs.search.space import Space
from swarmfs.seeds import derive
from swarmfs.selector.estimator import SwarmSelector
from swarmfs.selector.executor import Executor
from swarmfs.selector.procedure import Procedure
from swarmfs.selector.running import as_begun, open_executor

_ALIKE_NEIGHBOURS = (
    "Neighbouring rows are much more alike than a sort explains, as if they were in order of time, place or "
    "batch. If new rows will not come from among these, the score on blocks of consecutive rows is the one "
    "to expect; give the time or the groups to settle it."
)


def nested_evaluate(
    selector: Any, X: Any, y: Any, cv: Any = 5, groups: Any = None, *,
    sample_weight: Any = None, params: dict[str, Any] | None = None,
    n_permutations: int = 0, rivals: bool = True, checkpoint: Any = None,
) -> NestedReport:  # fmt: skip
    """Estimate how well the selected columns will predict new rows.

    Each outer fold's training rows get a selection of their own, and its test rows are seen by nothing until
    they are scored. The same model on all columns is scored beside it.

    Parameters
    ----------
    selector : SwarmSelector
        Its settings are used; it is not fitted or changed. Any other scikit-learn selector is scored with
        k-NN and the default metric.
    cv : int, float, "loo", splitter or list of (train, test)
        The outer folds. The selector's own `cv` splits each training set further. If that is in time order,
        a number or a share gives outer folds in time order too.
    groups : array, optional
        Rows of one group are never split, in outer or inner folds.
    sample_weight : array, optional
        How much each row counts, in training and in the score.
    params : dict, optional
        Further arguments for the `fit` of an estimator of your own.
    n_permutations : int
        Repeat everything on this many shuffled targets, for an exact `p_value`.
    rivals : bool
        Also score the lasso on the same folds and, with `keep`, the kept columns alone.
    checkpoint : path, optional
        By default, the selector's own checkpoint path with ".nested" added.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> nested_evaluate(SwarmSelector(random_state=0), *load_iris(return_X_y=True)).beats_chance
    True
    """
    ours = isinstance(selector, SwarmSelector)
    if not ours and not hasattr(selector, "get_support"):
        raise ValueError(
            f"selector must be a SwarmSelector or another scikit-learn selector, not {selector!r}"
        )
    settings = selector if ours else SwarmSelector("knn", random_state=0)
    procedure, data = settings.prepare(X, y, groups, sample_weight, params=params)
    request = Evaluation(cv, n_permutations, rivals, checkpoint, None if ours else selector)
    report = evaluate(settings, procedure, data, request)
    for note in report.notes:
        warnings.warn(note, stacklevel=2)
    return report


class Evaluation(NamedTuple):
    """The arguments of `nested_evaluate` that are no part of the selector."""

    cv: Any
    n_permutations: int = 0
    rivals: bool = True
    checkpoint: Any = None
    other_selector: Any = None  # chooses the columns in place of ours

    def splitter(self, data: TrainingSet) -> Splitter:
        """The outer folds' splitter. It refuses settings that cannot work, so call it early."""
        cv, count = read_cv(self.cv, data.features.n_rows), self.n_permutations
        if not isinstance(count, Integral) or not 0 <= count <= MOST_PERMUTATIONS:
            raise ValueError(
                f"n_permutations must be a whole number from 0 to {MOST_PERMUTATIONS:,}, not {count!r}"
            )
        if isinstance(cv, int | float | str) and (times := data.splitter.times) is not None:
            if cv == "loo":
                raise ValueError(
                    "leave-one-out would train on later rows; give time-ordered data a number of outer folds"
                )
            if isinstance(cv, int) and isinstance(data.cv, TimeSeriesSplit):
                cv = TimeSeriesSplit(cv, gap=data.cv.gap, max_train_size=data.cv.max_train_size)
            else:
                cv = ForwardFolds(cv, times)
        outer = data.split_by(cv)
        if count and (outer.times is not None or data.splitter.times is not None):
            raise ValueError(
                "a permutation test cannot be made on time-ordered data: shuffling would destroy the "
                "likeness "
                "of neighbouring rows, and give too small a p-value"
            )
        return outer


def evaluate(
    settings: SwarmSelector, procedure: Procedure, data: TrainingSet, request: Evaluation
) -> NestedReport:
    """`nested_evaluate`, on what `settings.prepare` returned."""
    parameters = settings.get_params(deep=False)
    if request.checkpoint is not None or settings.checkpoint is not None:
        parameters["checkpoint"] = request.checkpoint or f"{settings.checkpoint}.nested"
    request.splitter(data)
    parameters |= {"purpose": "nested evaluation", "outer cv": read_cv(request.cv, data.features.n_rows)}
    if settings.min_sensitivity is not None:
        parameters["threshold"] = settings.min_sensitivity
    with open_executor(procedure, data, parameters) as executor:
        executor.label = "Held-out score"
        procedure, data = as_begun(procedure, data, parameters, executor)
        procedure = replace(procedure, settings=replace(procedure.settings, scores_front=False))
        run, outer = (
            _Run(procedure, executor, settings.min_sensitivity, request.other_selector),
            request.splitter(data),
        )
        procedure.criterion.warn_of_weak_folds(outer, folds := _outer_folds(outer, data))
        report = run.report(data, outer, folds, request.rivals)
        if outer.shuffles and not data.released_rules and neighbours_are_alike(data):
            executor.label = "Blocks of rows"
            report = replace(
                report,
                block_score=run.scores([data], _blocks(data, outer))[0],
                notes=(*report.notes, _ALIKE_NEIGHBOURS),
            )
        if request.n_permutations:
            groups = data.splitter.groups if outer.groups is None else outer.groups
            shuffled = score_permutations(
                data, groups, request.n_permutations, executor, partial(run.scores, cv=outer.cv)
            )
            n_as_good = int((~(shuffled < report.score - 1e-12)).sum())
            report = replace(
                report, permutation_scores=shuffled, p_value=(1 + n_as_good) / (1 + len(shuffled))
            )
    return report


def _outer_folds(outer: Splitter, data: TrainingSet) -> Folds:
    folds, splits = outer.folds(data.rows, derive(data.seed, 10)), []
    for train, test in folds:
        if np.isin(test, train).any():
            raise ValueError("an outer fold tests rows that it also trains on, so its score is not held out")
        if data.target.varies(train):
            # A repeated row, as in a bootstrap, would land on both sides of an inner split.
            splits.append((train[np.sort(np.unique(train, return_index=True)[1])], test))
        elif outer.times is None:  # in time order, the first rows may well come before any rare event
            splits.clear()
            break
    if not splits:
        raise ValueError("an outer fold's training rows all have one target value, so nothing can be learned")
    if folds.trains is None:
        return folds
    return Folds(folds.rows, [test for _, test in splits], [train for train, _ in splits], folds.pooled)


def _blocks(data: TrainingSet, outer: Splitter) -> Any:
    """Folds of consecutive rows, within each class, in case the table is also sorted by class."""
    rows, strata = data.rows, data.target.strata[data.rows]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        kind = (
            StratifiedKFold if data.target.n_classes and np.bincount(strata).max() >= DEFAULT_FOLDS else KFold
        )
        splits = [(rows[train], rows[test]) for train, test in kind(DEFAULT_FOLDS).split(strata, strata)]
    if (groups := outer.groups) is not None:
        splits = [(train[~np.isin(groups[train], groups[test])], test) for train, test in splits]
    return [(train, test) for train, test in splits if len(train) and data.target.varies(train)]


@dataclass
class _Run:
    procedure: Procedure
    executor: Executor
    min_sensitivity: float | None
    other_selector: Any

    def scores(self, tables: Sequence[TrainingSet], cv: Any) -> list[float]:
        """The held-out score of each of several targets. All their folds share the searches' batches."""
        all_folds = [_outer_folds(data.split_by(cv), data) for data in tables]
        choices, scores = self._choose(chain(*map(_training_sets, tables, all_folds))), []
        for data, folds in zip(tables, all_folds, strict=True):
            alone = _can_score_alone(data, folds)
            parts = [
                self._predict(choice, test, alone)
                for choice, test in _with_tests(islice(choices, len(folds)), data, folds)
            ]
            scores.append(Predictions.joined(parts, folds.pooled).score)
        return scores

    def report(self, data: TrainingSet, outer: Splitter, folds: Folds, with_rivals: bool) -> NestedReport:
        """A fold's models are dropped as soon as they have predicted, since k-NN's hold the table."""
        alone, metric = _can_score_alone(data, folds), self.procedure.criterion.metric
        kept = Space.build(
            data.features.n_columns, names=data.features.names, **self.procedure.constraints
        ).kept
        has_lasso = with_rivals and metric.scorer is None and data.target.n_classes <= lasso.MOST_CLASSES
        n_cores = count_threads(self.executor.backend.n_jobs)
        parts: dict[str, list[Predictions]] = {}
        masks, models, seeds = [], [], []
        for choice, test in _with_tests(self._choose(_training_sets(data, folds)), data, folds):
            masks.append(choice.mask)
            models.append(choice.model.name)
            seeds.append(choice.training_set.seed)
            found = {
                "selected": self._predict(choice, test, alone, for_score=False),
                "all": self._predict(Choice(*choice[:2], np.ones_like(choice.mask)), test, alone),
            }
            if has_lasso:
                fitted, columns = lasso.fit_lasso(choice.training_set, metric.balances_classes, n_cores)
                found["lasso"] = Predictions.of_fold(
                    metric, data.target, fitted, take(data.features.native, test, columns), test, alone
                )
            if with_rivals and kept.any():
                found["kept"] = self._predict(Choice(*choice[:2], kept), test, alone)
            for name, part in found.items():
                parts.setdefault(name, []).append(part)
        joined = {name: Predictions.joined(own, folds.pooled) for name, own in parts.items()}
        selected, baseline = joined.pop("selected"), joined.pop("all")
        if np.isnan([selected.score, baseline.score]).any():
            raise ValueError(f"{metric.name} is undefined (NaN) on the outer folds")
        n_trained = np.mean([len(folds.split(i)[0]) for i in range(min(len(folds), 20))])
        widening = 1 + len(np.unique(selected.rows)) / n_trained
        uncertainty = Uncertainty(
            selected, _units(outer, data)[selected.rows], widening, derive(data.seed, 13)
        )
        return NestedReport(
            held_out=selected,
            n_rows=data.features.n_rows,
            interval=uncertainty.interval,
            p_value=uncertainty.p_value,
            baseline_score=baseline.score,
            baseline_scores=baseline.fold_scores,
            differs_from_baseline=uncertainty.differs_from(baseline),
            rival_scores={name: rival.score for name, rival in joined.items()},
            masks=np.array(masks),
            models=models,
            seeds=seeds,
            feature_names=data.features.names,
            backend=self.executor.backend_name,
            notes=data.dataset.notes,
        )

    def _choose(self, training_sets: Iterator[TrainingSet]) -> Iterator[Choice]:
        if self.other_selector is None:
            for found in select_whole(self.procedure, training_sets, self.executor):
                yield Choice.of(found)
            return
        for each in training_sets:
            y = each.target.labels(each.target.values[each.rows])
            mask = clone(self.other_selector).fit(take(each.features.native, each.rows), y).get_support()
            if not mask.any():
                name = type(self.other_selector).__name__
                raise ValueError(f"{name} selected no columns in one of the outer folds")
            yield Choice(each, self.procedure.criterion.adapted(each).model, mask)

    def _predict(self, choice: Choice, test: np.ndarray, alone: bool, for_score: bool = True) -> Predictions:
        return predict_held_out(
            choice, test, self.procedure.criterion.metric, self.executor.device,
            alone=alone, min_sensitivity=self.min_sensitivity, for_score=for_score,
        )  # fmt: skip


def _training_sets(data: TrainingSet, folds: Folds) -> Iterator[TrainingSet]:
    # Folds that shared a seed would start from the same masks, and seem more stable than they are.
    return (data.with_seed(derive(data.seed, 11, i), train) for i, (train, _) in enumerate(folds))


def _with_tests(
    choices: Iterator[Choice], data: TrainingSet, folds: Folds
) -> Iterator[tuple[Choice, np.ndarray]]:
    is_uneven = leave_one_out.tests_one_class_a_fold(data.target, folds)
    for choice, test in zip(choices, folds.tests, strict=True):
        yield leave_one_out.rebalanced(choice, test) if is_uneven else choice, test


def _can_score_alone(data: TrainingSet, folds: Folds) -> bool:
    return not (folds.pooled or data.splitter.lacks_a_class(folds))


def _units(outer: Splitter, data: TrainingSet) -> np.ndarray:
    """What can be drawn independently: groups, runs of rows in time, or single rows."""
    n_rows = data.features.n_rows
    if outer.groups is not None:
        return outer.groups
    if outer.times is not None:
        return np.searchsorted(np.sort(outer.times), outer.times) // round(n_rows ** (1 / 3))
    return np.arange(n_rows)
