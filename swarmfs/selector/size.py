"""Where to cut a ranking: each fold's unseen rows score the prefixes of that fold's own ranking."""

import numpy as np

from swarmfs.kernels.packing import pack
from swarmfs.scoring.batch import BatchScorer
from swarmfs.scoring.folds import Folds, Split
from swarmfs.scoring.sample import Sample
from swarmfs.scoring.sparse_windows import WINDOW_CELLS
from swarmfs.search.seeds import derive
from swarmfs.search.space import Space
from swarmfs.selector.objective import error_scale

_SMALL_SIZES = (*range(1, 13), 14, 16, 18, 20, 25, 30, 40, 50, 70, 100, 140, 200)
_MOST_ROWS = 4096


def candidate_sizes(sample: Sample, space: Space) -> list[int]:
    """Every small size, then ever larger steps up to all the columns."""
    most = space.max_size
    if sample.problem.features.is_sparse:
        most = max(min(most, WINDOW_CELLS // (4 * len(sample.rows))), space.min_size)
    free = [*_SMALL_SIZES, *(400 << i for i in range(20))]
    sizes = {min(max(space.n_kept + size, space.min_size), most) for size in (0, *free)}
    if most < 2 * space.min_size or space.n_bits <= 40:
        sizes |= set(np.linspace(space.min_size, most, 40).round().astype(int).tolist())
    return sorted(sizes)


def score_sizes(
    sample: Sample, space: Space, splits: list[Split], merits: np.ndarray, sizes: list[int]
) -> np.ndarray:
    """[splits, sizes], leaving out the splits on which the metric is undefined. `merits` is [splits, bits]."""
    problem, members, bits = sample.problem, [], []
    for (train, test), own in zip(splits, merits, strict=True):
        if problem.metric.needs_variety and len(np.unique(problem.target.values[test])) < 2:
            continue
        order = np.argsort(-own, kind="stable")
        members.append((sample, Folds(sample.rows, [test], [train])))
        bits.append(pack(space.features(np.array([space.prefix(order, size) for size in sizes]))))
    if not members:
        return np.zeros((0, len(sizes)))
    seeds = [derive(sample.seed, 4, i) for i in range(len(members))]
    return BatchScorer(members, _MOST_ROWS, seeds).on_host(np.array(bits))


def choose_size(sample: Sample, sizes: np.ndarray, scores: np.ndarray, size_penalty: float) -> int:
    best, unit = error_scale(sample)
    errors = np.nan_to_num((best - scores.mean(axis=0)) / unit, nan=np.inf)
    costs = (1 - size_penalty) * errors + size_penalty * sizes / sample.problem.features.n_columns
    return int(sizes[costs.argmin()])
