"""Peak memory of default fits on large tables, each in a process of its own.

python -m benchmarks memory [CASE ...]
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import sparse

from benchmarks.harness import against, print_table
from swarmfs import SwarmSelector, nested_evaluate

N_PLANTED = 5
_TARGET_GB = 4


def dense(n_rows, n_columns):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return X, (X[:, :N_PLANTED].sum(axis=1) > 0).astype(int)


def words(n_rows, n_columns):
    """0.1% of the cells are filled. The planted columns are common, and mostly in one class."""
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) < 0.5
    planted = rng.random((n_rows, N_PLANTED)) < np.where(y, 0.3, 0.03)[:, None]
    noise = sparse.random_array((n_rows, n_columns - N_PLANTED), density=0.001, rng=rng)
    return sparse.hstack([sparse.coo_array(planted), noise], "csr"), y.astype(int)


CASES = {
    "tall-tenth": (dense, 10_000, 200, "fit"),
    "tall": (dense, 100_000, 200, "fit"),
    "wide-tenth": (dense, 500, 5_000, "fit"),
    "wide": (dense, 500, 50_000, "fit"),
    "sparse": (words, 20_000, 200_000, "fit"),
    "sparse-nested": (words, 20_000, 200_000, "nested_evaluate"),
}


def measure(name, backend, n_jobs):
    make, n_rows, n_columns, call = CASES[name]
    selector, (X, y) = SwarmSelector(backend=backend, n_jobs=n_jobs, random_state=0), make(n_rows, n_columns)
    started = time.perf_counter()
    masks = selector.fit(X, y).support_[None] if call == "fit" else nested_evaluate(selector, X, y).masks
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )
    found = f"{masks[:, :N_PLANTED].sum(axis=1).mean():g} of {N_PLANTED}"
    size = f"{masks.sum(axis=1).mean():g}"
    return (
        name,
        f"{n_rows:,} × {n_columns:,}",
        call,
        seconds,
        found,
        size,
        peak,
        against(peak, _TARGET_GB, True),
    )


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--n-jobs", type=int)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()!r}")
    print_table(
        "Default settings; the peak includes the table. Ten times the table may cost twelve times as much.",
        ["Case", "Shape", "Call", "Seconds", "Planted columns found", "Selected", "Peak host GB", "Target"],
        (in_new_process(name, arguments.backend, arguments.n_jobs) for name in arguments.cases),
    )


if __name__ == "__main__":
    main()
