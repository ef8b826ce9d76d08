"""The models that compete, and the quick judges that rank columns for them.

Their settings follow from the training rows by fixed rules. Tuning them as well would add more luck than
skill on a small table.
"""

import numpy as np
from scipy import sparse

from swarmfs.data.training_set import TrainingSet
from swarmfs.kernels.blas import one_thread
from swarmfs.models.forest import Forest
from swarmfs.models.knn import KNN
from swarmfs.models.ridge_judge import RidgeJudge
from swarmfs.selector.consensus.effort import coarse

# Each figure did best, or as well as any, of the two or three that were tried on the benchmark's tables.
_NEIGHBOURS = (3, 5, 7, 11, 21, 41)  # few choices, so that outer folds agree and share a batch
_USUAL_NEIGHBOURS, _ROWS_A_NEIGHBOUR = 11, 6
_RARE_NEIGHBOURS = 1.5  # rows of the rarest class that a neighbourhood holds by chance
TRIAL_TREES, _FINAL_TREES, _FINAL_TREES_IF_TALL, _TALL_ROWS = 64, 300, 100, 5000
_ROWS_FOR_LARGER_LEAVES, _LARGER_LEAF = 250, 3

_PENALTIES = 0.3 / 10.0 ** np.arange(7)  # for each row
_PROBED_COLUMNS, _PROBED_ROWS = 30, 400


@one_thread()
def ridge_judge(training_set: TrainingSet) -> RidgeJudge:
    """Ridge with a penalty of about half the median variance of the principal components.

    That is about 0.3 for genes and a millionth for spectra, much as leave-one-out would choose. It reads
    no labels, and a sample of the table is enough.
    """
    varied = np.flatnonzero(~training_set.preparation.constant[training_set.preparation.owners])
    if len(varied) < 2:
        return RidgeJudge(float(_PENALTIES[0]))
    columns = varied[np.unique(np.linspace(0, len(varied) - 1, _PROBED_COLUMNS).astype(int))]
    sample = training_set.values[columns][:, :_PROBED_ROWS]
    sample = np.asarray(sample.toarray() if sparse.issparse(sample) else sample, np.float64)
    variances = np.linalg.svdvals(sample - sample.mean(axis=1, keepdims=True)) ** 2 / sample.shape[1]
    wanted = np.median(variances) / 2 + _PENALTIES[-1]
    return RidgeJudge(float(_PENALTIES[np.abs(np.log(_PENALTIES / wanted)).argmin()]))


def neighbours(training_set: TrainingSet) -> KNN:
    """With enough neighbours to give a rare class a vote."""
    counts = np.bincount(training_set.target.strata[training_set.rows])
    imbalance = counts.max() / counts[counts > 0].min()
    wanted = min(max(_USUAL_NEIGHBOURS, _RARE_NEIGHBOURS * imbalance), counts.sum() / _ROWS_A_NEIGHBOUR)
    k = min(_NEIGHBOURS, key=lambda k: abs(np.log(k / wanted)))
    return KNN(k, weights="distance", class_weight=_class_weight(training_set))


def forest(training_set: TrainingSet, n_trees: int | None = None) -> Forest:
    """By default with the trees of a final model. Fewer are enough to compare subsets."""
    n_rows = coarse(len(training_set.rows))
    return Forest(
        n_trees or (_FINAL_TREES if n_rows <= _TALL_ROWS else _FINAL_TREES_IF_TALL),
        min_samples_leaf=1 if n_rows < _ROWS_FOR_LARGER_LEAVES else _LARGER_LEAF,
        max_features="sqrt",
        class_weight=_class_weight(training_set),
    )


def _class_weight(training_set: TrainingSet) -> str | None:
    return "auto" if training_set.target.n_classes else None
