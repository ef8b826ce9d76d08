"""Nested evaluation of the default on a GPU, against its targets for an H100.

    python -m benchmarks gpu_default DATA_FOLDER [--sets NAME ...] [--permutations N] [--backend NAME]
    python -m benchmarks gpu_default --counts

The first form times every table in the folder's wide, imbalanced and regression folders, and then a
permutation test on colon. Each is run once beforehand, so that compiling is not timed.
--counts needs no GPU. It counts the launches and transfers of short searches in the tests' emulator.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

from sklearn.datasets import make_regression

from benchmarks.harness import against, print_table, seconds, synthetic
from swarmfs import SwarmSelector, nested_evaluate, read_table
from swarmfs.kernels.device import open_device

FAMILIES = "wide", "imbalanced", "regression"
NESTED_SECONDS, PERMUTED_SET, N_PERMUTATIONS, PERMUTED_SECONDS = 2, "colon", 200, 30
COUNTED = "launches", "array operations", "uploads", "upload bytes", "reads", "read bytes"
SHORT = {"max_iter": 3, "n_particles": 8, "cv": 2, "max_features": 4, "random_state": 0}


def evaluation(path, backend):
    table, task = read_table(path), "regression" if path.parent.name == "regression" else "classification"
    selector = SwarmSelector(task=task, backend=backend, random_state=0)
    return table.X.shape, partial(nested_evaluate, selector, table.X, table.y)


def nested_rows(paths, backend):
    for path in paths:
        (n_rows, n_columns), evaluate = evaluation(path, backend)
        alone, whole = seconds(partial(evaluate, rivals=False), 1), seconds(evaluate, 1, warm_up=False)
        yield path.stem, f"{n_rows:,} × {n_columns:,}", alone, whole, against(whole, NESTED_SECONDS, True)


def permuted_rows(paths, backend, count):
    for path in paths:
        evaluate = evaluation(path, backend)[1]
        evaluate(n_permutations=1)
        taken = seconds(partial(evaluate, n_permutations=count), 1, warm_up=False)
        yield (
            path.stem,
            count,
            taken,
            against(taken, PERMUTED_SECONDS if count == N_PERMUTATIONS else None, True),
        )


def count_rows():
    from tests.support.emulator import Emulator, count_traffic

    selector, classes = SwarmSelector(backend=Emulator(), **SHORT), synthetic(40, 60)
    nested = partial(nested_evaluate, selector, cv=2, rivals=False)
    jobs = {
        "fit, 40 × 60": partial(selector.fit, *classes),
        "fit, 40 × 60, regression": partial(selector.fit, *make_regression(40, 60, random_state=0)),
        "nested_evaluate, 2 folds": partial(nested, *classes),
        "The same with 2 permutations": partial(nested, *classes, n_permutations=2),
        "The same with 8 permutations": partial(nested, *classes, n_permutations=8),
    }
    for label, job in jobs.items():
        with count_traffic() as counts:
            job()
        yield label, *(f"{counts[name]:,}" for name in COUNTED)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--sets", nargs="+", help="only the tables of these names")
    parser.add_argument("--permutations", type=int, default=N_PERMUTATIONS)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--counts", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.counts:
        print_table("Short searches in the emulator", ["Job", *map(str.capitalize, COUNTED)], count_rows())
        return
    if options.folder is None:
        parser.error("give a data folder, or --counts")
    paths = [path for family in FAMILIES for path in sorted((options.folder / family).glob("*.*"))]
    paths = [path for path in paths if not options.sets or path.stem in options.sets]
    if not paths:
        parser.error(f"found no such tables under {options.folder}")
    where = getattr(open_device(options.backend), "model", "CPU")
    header = ["Table", "Shape", "Seconds without the lasso", "With it", "Target"]
    print_table(f"nested_evaluate of the default on the {where}", header, nested_rows(paths, options.backend))
    permuted = [path for path in paths if path.stem == PERMUTED_SET]
    header = ["Table", "Permutations", "Seconds", "Target"]
    print_table(
        "With a permutation test", header, permuted_rows(permuted, options.backend, options.permutations)
    )


if __name__ == "__main__":
    main()
