"""Masks scored a second through SubsetScorer, beside the cross_val_score loop that other tools run."""

import argparse
import statistics
import time
import warnings
from functools import partial
from itertools import cycle

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import check_cv, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from benchmarks.harness import against, figure, print_table, random_masks, seconds, synthetic
from swarmfs import SubsetScorer
from swarmfs.data.features import take
from swarmfs.kernels.device import NoGpuError, count_threads, open_gpu

# Rows, columns, columns on, and the target, which is for AVX2.
KNN_CASES = [(208, 60, 30, 400), (100, 5000, 2500, 55), (100, 5000, 50, 900), (2600, 500, 250, 6)]
FOREST_CASES = [(208, 60, 30, 200), (100, 5000, 2500, 120), (2500, 72, 36, 80)]
N_FOLDS, SLOW_FOLD_S, N_TURNS = 5, 0.2, 5


def our_rate(scorer, n_on, budget=0.1, clock=time.perf_counter):
    """One call with as many distinct masks as fill about `budget` seconds."""
    masks = random_masks(2, scorer.n_features, n_on)
    scorer(masks)  # compiles the kernels
    while (taken := seconds(partial(scorer, masks), 1, False, clock)) < budget / 2 and masks.size < 2**22:
        masks = random_masks(int(len(masks) * min(budget / max(taken, 1e-6), 8)), scorer.n_features, n_on)
    return len(masks) / seconds(partial(scorer, masks), 3 if taken < 5 * budget else 1, False, clock)


def loop_rate(estimator, X, y, n_on, n_jobs=1, clock=time.perf_counter, **options):
    """The loop gets columns that are already scaled, and may use `n_jobs` cores.

    On one core, a slow loop is timed on one fold and charged for five.
    """
    masks = cycle(random_masks(40, X.shape[1], n_on))

    def score_one(**changes):
        table = take(X, columns=np.flatnonzero(next(masks)))
        cross_val_score(estimator, table, y, n_jobs=n_jobs, **{"cv": N_FOLDS} | options | changes)

    with threadpool_limits(1):
        if n_jobs == 1 and "cv" not in options:
            one_fold = partial(
                score_one, cv=[next(check_cv(N_FOLDS, y, classifier=y.dtype.kind != "f").split(X, y))]
            )
            if (taken := seconds(one_fold, 1, False, clock)) > SLOW_FOLD_S:
                return 1 / N_FOLDS / (seconds(one_fold, 3, False, clock) if taken < 0.5 else taken)
        repeats = int(np.clip(0.3 / seconds(score_one, 1, False, clock), 1, 30))
        return 1 / seconds(score_one, repeats, False, clock)


def kernel_rows(model, peer, cases, everything):
    """Ours and the loop take turns, since a shared machine's speed drifts."""
    turns = range(N_TURNS if everything else 1)
    for n_rows, n_columns, n_on, target in cases:
        X, y = synthetic(n_rows, n_columns)
        scorer = partial(SubsetScorer, X, y, model, scoring="accuracy", backend="numba")
        ours, loop = [], []
        for _ in turns:
            ours.append(our_rate(scorer(n_jobs=1), n_on, clock=time.process_time))
            loop.append(loop_rate(peer, X / X.std(axis=0), y, n_on, clock=time.process_time))
        ratios = np.divide(ours, loop)
        ratio = statistics.median(ratios)
        row = [f"{n_rows:,} × {n_columns:,}, {n_on:,} on", statistics.median(ours), statistics.median(loop)]
        row += [f"{figure(ratio)} ({figure(min(ratios))} to {figure(max(ratios))})", against(ratio, target)]
        if everything:
            gain = statistics.median(
                our_rate(scorer(n_jobs=2), n_on) / our_rate(scorer(n_jobs=1), n_on) for _ in turns
            )
            row += [gain, against(gain, 1.8)]
        yield row


def wrapped_rows():
    X, y = synthetic(500, 60)
    for cores in sorted({1, count_threads(None)}):
        for estimator in (LogisticRegression(), RandomForestClassifier(20, random_state=0)):
            own = our_rate(SubsetScorer(X, y, estimator, scoring="accuracy", n_jobs=cores), 30, budget=1)
            loop = loop_rate(estimator, X, y, 30, n_jobs=cores)
            yield type(estimator).__name__, cores, own, loop, own / loop, against(own / loop, 1)


def gpu_rows():
    """cuML gets a row only where it is installed."""
    for model, cases in (("knn", KNN_CASES), ("forest", FOREST_CASES)):
        for n_rows, n_columns, n_on, _ in cases:
            for backend in ("cuda", "cuml"):
                with warnings.catch_warnings(action="ignore"):
                    scorer = SubsetScorer(*synthetic(n_rows, n_columns), model, backend=backend)
                if scorer.backend_ == backend:
                    yield (
                        model,
                        f"{n_rows:,} × {n_columns:,}, {n_on:,} on",
                        backend,
                        our_rate(scorer, n_on, 0.1),
                    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="only our CPU kernels, on one thread, timed once"
    )
    everything = not parser.parse_args().quick
    header = ["Table", "Ours, masks/s", "Loop, masks/s", "Ratio", "Target"]
    header += ["Two threads / one", "Target"] * everything
    for title, *model in (
        ("5-NN", "knn", KNeighborsClassifier(), KNN_CASES),
        ("100 trees", "forest", RandomForestClassifier(random_state=0), FOREST_CASES),
    ):
        print_table(f"{title}, 5-fold, CPU time of one thread each", header, kernel_rows(*model, everything))
    if not everything:
        return
    print_table("Wrapped estimators, 500 × 60", ["Estimator", "Cores", *header[1:5]], wrapped_rows())
    try:
        title = f"SubsetScorer on the {open_gpu().model}, 5-fold, masks from the host"
    except NoGpuError:
        return
    print_table(title, ["Model", "Table", "Back end", "Masks/s"], gpu_rows())


if __name__ == "__main__":
    main()
