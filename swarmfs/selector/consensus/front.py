"""Scoring a selection's subsets on the fit's own folds."""

import numpy as np

from swarmfs.kernels.device import Device
from swarmfs.kernels.packing import pack
from swarmfs.scoring.criterion import Criterion
from swarmfs.scoring.metrics import Metric
from swarmfs.scoring.scorer import Scorer
from swarmfs.selector.consensus.effort import prepared_size
from swarmfs.selector.consensus.size import MOST_ROWS
from swarmfs.selector.selection import FrontPoint, Selection

PROMPT_NS = 2e8  # of nominal work, which a user who has asked to stop will not mind
_EXACT_NS = 2e9  # is always spent on the chosen subset's exact score
_FINISHED = ("max_iter", "max_evaluations", "patience")


def score_front(selection: Selection, metric: Metric, device: Device, spare_ns: float) -> None:
    """Score the chosen subset, and then its neighbours in size while `spare_ns` lasts.

    If the chosen subset alone would take long, it is scored on a sample of the rows.
    """
    training_set, models = selection.training_set, selection.models
    sizes = sorted(selection.front, key=lambda size: abs(np.log(size / selection.size)))
    costs = [
        Criterion(models[size], metric).mask_ns(
            training_set, training_set.folds, prepared_size(training_set, size)
        )
        for size in sizes
    ]
    if selection.stopped == "interrupted" and costs[0] >= PROMPT_NS:
        return
    row_limit = MOST_ROWS if costs[0] > max(spare_ns, _EXACT_NS) else None
    spare_ns = spare_ns if selection.stopped in _FINISHED else min(spare_ns, PROMPT_NS)
    sizes = sizes[: max(1, (np.cumsum(costs) <= spare_ns).sum())]
    for model in {models[size].name: models[size] for size in sizes}.values():
        own = [size for size in sizes if models[size].name == model.name]
        masks = np.array([selection.front[size].mask for size in own])
        validation = training_set, training_set.folds
        scorer = Scorer(Criterion(model, metric), [validation], device, row_limit, [training_set.seed])
        for size, mask, score in zip(own, masks, scorer.on_host(pack(masks)[None])[0], strict=True):
            selection.front[size] = FrontPoint(mask, float(score))
    selection.n_evaluations += len(sizes)
