"""Finding out whether a table has a few clear markers, and nothing else that matters.

A few hundred held-out rows cannot tell seven such columns from eight, or from twelve. Tests of significance
on all the training rows can.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.device import Device
from swarmfs.kernels.linear.plan import LinearSettings
from swarmfs.models.ridge_judge import RidgeJudge
from swarmfs.scoring.scorer import Scorer
from swarmfs.search.space import Space
from swarmfs.selector.consensus.loss import smooth_criterion
from swarmfs.selector.consensus.size import packed_singles
from swarmfs.selector.consensus.splits import inner_validation

N_TESTED = 20  # of the best-ranked bits
_N_USELESS = 5  # of the worst-ranked bits, whose error stands for that of no column at all
_PENALTY = 0.01  # for each row; only enough to keep copies of a column solvable


@dataclass
class _LeastSquares(RidgeJudge):
    """With plain residuals for classes too, so that a gain has the usual distribution."""

    def kernel_settings(self, classes: np.ndarray | None) -> LinearSettings:
        return replace(super().kernel_settings(classes), hinge=False)


def find_markers(
    training_sets: Sequence[TrainingSet],
    space: Space,
    orders: Sequence[np.ndarray],
    n_observations: np.ndarray,
    device: Device,
) -> list[tuple[np.ndarray | None, int]]:
    """For each training set, the mask of its markers if it has a clear set, and how many masks were scored.

    A marker lowers the leave-one-out error by more than the luckiest of all the columns would, either alone
    or beside the other markers. That bar is Foster and George's risk inflation criterion. The set is clear
    unless markers repeat each other, so that two or more add nothing to the rest.
    """
    criterion = smooth_criterion(_LeastSquares(_PENALTY), training_sets[0])
    scorer = Scorer(
        criterion, [inner_validation(criterion, each, each.rows, each.seed) for each in training_sets], device
    )
    tested = np.array([np.append(order[:N_TESTED], order[-_N_USELESS:]) for order in orders])
    singles = packed_singles(space, tested)
    bar, sets = 2 * np.log(space.n_bits), np.arange(len(tested))

    def gains(without: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Likelihood-ratio statistics."""
        tiny = np.finfo(np.float32).tiny
        return n_observations[:, None] * np.log(np.fmax(without, tiny) / np.fmax(errors, tiny))

    alone = -scorer.on_host(singles)
    stands_alone = gains(np.median(alone[:, N_TESTED:], axis=1, keepdims=True), alone[:, :N_TESTED]) > bar
    is_in, n_scored = np.ones(stands_alone.shape, bool), np.full(len(sets), singles.shape[1])
    is_open = np.ones(len(sets), bool)
    while is_open.any():  # drop the weakest, until all that are left are markers
        # All that are in, and then all but one. A useless bit keeps a mask from being empty.
        members = is_in[:, None] & ~np.eye(N_TESTED + 1, N_TESTED, -1, bool)
        bits = np.repeat(singles[:, -1:], N_TESTED + 1, axis=1)
        for place in range(N_TESTED):
            bits |= singles[:, place, None] * members[:, :, place, None]
        errors = -scorer.on_host(bits)
        beside, n_scored = gains(errors[:, 1:], errors[:, :1]), n_scored + is_open * bits.shape[1]
        is_weak = is_in & ~stands_alone & (beside <= bar)
        is_open = is_weak.any(axis=1)
        is_in[sets, np.where(is_weak, beside, np.inf).argmin(axis=1)] &= ~is_open
    is_clear = is_in.any(axis=1) & ~is_in.all(axis=1) & (((beside <= 0) & is_in).sum(axis=1) <= 1)
    is_clear &= is_in.sum(axis=1) * bar <= n_observations  # more columns than this can fit noise together
    masks = (
        space.features(np.isin(np.arange(space.n_bits), bits[:N_TESTED][own]))
        for bits, own in zip(tested, is_in, strict=True)
    )
    return [
        (mask if clear else None, int(n)) for mask, clear, n in zip(masks, is_clear, n_scored, strict=True)
    ]
