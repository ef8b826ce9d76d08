"""Scoring candidates on each split's unseen rows, by the user's metric and by a smooth loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from swarmfs.data.folds import Folds, Split
from swarmfs.data.target import Target
from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Array, Device
from swarmfs.models.base import Model, Response
from swarmfs.scoring.criterion import Criterion
from swarmfs.scoring.jobs import Validation
from swarmfs.scoring.metrics import Metric
from swarmfs.scoring.scorer import Scorer
from swarmfs.scoring.truth import Truth
from swarmfs.seeds import derive
from swarmfs.selector.consensus.loss import bind_brier, inverse, query_weights
from swarmfs.selector.consensus.ranking import SplitSet
from swarmfs.selector.consensus.splits import can_judge, sample_rows

_SIZE_BANDS = (16, 128)  # a kernel is told one typical size a call, so unlike sizes go in different calls


class Outcome(NamedTuple):
    """How some candidates did on one training set's held-out rows."""

    losses: np.ndarray  # the Brier score or squared error, as a share of that of a model with no columns
    scores: np.ndarray  # by the user's metric; NaN if it is undefined on every split
    n_rows: float  # as many equally weighted rows would measure the loss as precisely
    n_classes: int

    @property
    def n_observations(self) -> float:
        """A row of several classes says more than a row of two."""
        return self.n_rows * max(self.n_classes - 1, 1)

    @staticmethod
    def joined(parts: Sequence["Outcome"]) -> "Outcome":
        losses, scores, n_rows, n_classes = zip(*parts, strict=True)
        return Outcome(np.concatenate(losses), np.concatenate(scores), min(n_rows), n_classes[0])


class _HeldOut(NamedTuple):
    """One split, cut to the rows that can be afforded."""

    split: Split
    factors: np.ndarray  # the most probable class, after multiplying by these, is the prediction
    class_weights: np.ndarray  # of the test rows
    weights: np.ndarray  # of each test row, its class's included
    chance_loss: float  # their weighted sum of losses under a model with no columns


class Trials:
    """The splits of a batch, cut to `row_limit` training rows. Models with that limit can share them."""

    def __init__(self, metric: Metric, split_sets: Sequence[SplitSet], row_limit: int) -> None:
        self.metric, self.n_classes = metric, split_sets[0].training_set.target.n_classes
        self.judged = [can_judge(metric, each.training_set, each.splits) for each in split_sets]
        self.held_out: list[_HeldOut] = []
        self.validations: list[Validation] = []
        for training_set, splits, _ in split_sets:
            for f, split in enumerate(splits):
                seed = derive(training_set.seed, 7, f)
                self.held_out.append(_hold_out(training_set, split, metric, row_limit, seed))
                train, test = self.held_out[-1].split
                self.validations.append((training_set, Folds(training_set.rows, [test], [train])))

    def run(self, model: Model, bits: np.ndarray, device: Device) -> list[Outcome]:
        """`bits` holds packed masks, [the splits of all the training sets, candidates, words]."""
        metric, held_out, judged = self.metric, self.held_out, self.judged
        response: Response = "probabilities" if self.n_classes else "predictions"
        both = _LossAndScore(f"{metric.name} and a smooth loss", response, metric=metric, held_out=held_out)
        measured = _in_bands(Scorer(Criterion(model, both), self.validations, device), bits)
        if metric.scorer is not None and len(counted := np.flatnonzero(np.concatenate(judged))):
            scorer = Scorer(Criterion(model, metric), [self.validations[i] for i in counted], device)
            measured[counted, :, 1] = _in_bands(scorer, bits[counted])
        ends = np.cumsum([len(own) for own in judged])
        return [
            _pooled(measured[end - len(own) : end], held_out[end - len(own) : end], own, self.n_classes)
            for own, end in zip(judged, ends, strict=True)
        ]


def _in_bands(scorer: Scorer, bits: np.ndarray) -> np.ndarray:
    bands = np.searchsorted(_SIZE_BANDS, np.bitwise_count(bits[0]).sum(axis=1))
    parts = [scorer.on_host(np.ascontiguousarray(bits[:, bands == band])) for band in np.unique(bands)]
    return np.concatenate(parts, axis=1)[:, np.argsort(np.argsort(bands, kind="stable"))]


def _hold_out(training_set: TrainingSet, split: Split, metric: Metric, row_limit: int, seed: int) -> _HeldOut:
    target, balances = training_set.target, metric.balances_classes
    train, test = (
        sample_rows(training_set, rows, limit, limit, seed, balances)
        for rows, limit in zip(split, (row_limit, row_limit // 2), strict=True)
    )
    made, tested = training_set.resample(train), target.at(test)
    learned = Target.joined([target.at(made.rows), made.target])
    if not target.n_classes:
        weights, known = tested.weights_or_ones, learned.weights_or_ones
        mean = (learned.values * known).sum() * inverse(known.sum())
        return _HeldOut(
            (train, test), np.ones(1), np.ones(1), weights, (weights * (tested.values - mean) ** 2).sum()
        )
    factors = class_weights = np.ones(target.n_classes)
    totals = _class_totals(learned)
    if balances:
        # Each class counts alike over all the splits together, since one split may lack a class.
        everyone = target.at(sample_rows(training_set, training_set.rows, row_limit, row_limit, seed, True))
        factors, class_weights = inverse(totals), inverse(_class_totals(everyone))
    guess = totals * factors * inverse((totals * factors).sum())
    weights = tested.weights_or_ones * class_weights[tested.values]
    gaps = (guess * guess).sum() - 2 * guess[tested.values] + 1
    return _HeldOut((train, test), factors, class_weights, weights, (weights * gaps).sum())


def _class_totals(target: Target) -> np.ndarray:
    return np.bincount(target.values, target.weights_or_ones, target.n_classes)


def _pooled(measured: np.ndarray, held_out: list[_HeldOut], judged: np.ndarray, n_classes: int) -> Outcome:
    """From [splits, candidates, (mean loss, score)]."""
    totals = np.array([each.weights.sum() for each in held_out])
    losses = (totals[:, None] * measured[..., 0]).sum(axis=0) / (
        sum(each.chance_loss for each in held_out) or 1
    )
    scores = measured[judged, :, 1].mean(axis=0) if judged.any() else np.full(len(losses), np.nan)
    # Kish's effective number of rows. A row that is tested again in a repeat counts once.
    first = np.unique(np.concatenate([each.split[1] for each in held_out]), return_index=True)[1]
    weights = np.concatenate([each.weights for each in held_out])[first]
    n_rows = max(1.0, float(weights.sum() ** 2 * inverse((weights * weights).sum())))
    return Outcome(losses, scores, n_rows, n_classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class _LossAndScore(Metric):
    """Two figures from one prediction, on a last axis. A scorer that we have no formula for gives 0."""

    metric: Metric
    held_out: list[_HeldOut] = field(repr=False)  # for each swarm

    def bind(self, truth: Truth, strict: bool = True) -> Callable[[Array], Array]:
        xp, device, weights = truth.xp, truth.device, query_weights(truth)
        score = None if self.metric.scorer else self.metric.bind(truth, strict=False)
        factors = np.array([each.factors for each in self.held_out])
        if truth.n_classes:
            class_weights = np.array([each.class_weights for each in self.held_out])
            loss = bind_brier(
                truth, weights * np.take_along_axis(class_weights, truth.host_targets, 1), factors
            )
        else:
            loss = _bind_squared_error(truth, weights)
        cuts = device.put(factors[:, None, None])

        def measure(outputs: Array) -> Array:
            losses = loss(outputs)
            if truth.n_classes and self.metric.response == "predictions":
                outputs = (outputs * cuts).argmax(axis=-1).astype(np.int32)
            return xp.stack([losses, score(outputs) if score else xp.zeros(losses.shape)], axis=-1)

        return measure


def _bind_squared_error(truth: Truth, weights: np.ndarray) -> Callable[[Array], Array]:
    shares = truth.device.put((weights * inverse(weights.sum(axis=1, keepdims=True)))[:, None])

    def measure(values: Array) -> Array:
        errors = truth.xp.where(shares > 0, values - truth.targets[:, None], 0)
        return truth.total(shares * errors * errors)

    return measure
