"""Held-out balanced accuracy of the columns that each selector chooses.

    python -m benchmarks quality DATA_FOLDER [--parts wide paper imbalanced] [--results FILE]

Each table is shuffled and cut to 1,500 rows. Under 250 rows it gets three rounds of stratified 5-fold;
a larger one gets five folds, or the first two if it has 100 columns or more. Scaling and selection see only a
fold's training rows. scikit-learn's 5-NN, logistic regression and forest then score the columns.
The other wrappers get the wall time that our fit took on that fold.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks import peers, rivals
from benchmarks.harness import print_table
from swarmfs import SwarmSelector, read_table

OURS = {"consensus": "consensus", "Extended QPSO": "qpso-extended"}
WRAPPERS = ("mafese", "sklearn-genetic-opt")
METHODS = ["All columns", *rivals.RIVALS, *WRAPPERS, *reversed(OURS)]
JUDGES = {
    "5-NN": KNeighborsClassifier,
    "Logistic regression": lambda: LogisticRegression(max_iter=300),
    "Forest": lambda: RandomForestClassifier(random_state=0),
}


def outer_folds(path):
    table = read_table(path)
    rows = np.random.default_rng(0).permutation(len(table.y))[:1500]
    X, y = np.asarray(table.X, float)[rows], np.asarray(table.y)[rows]
    small = len(y) < 250
    splits = list(
        RepeatedStratifiedKFold(n_splits=5, n_repeats=3 if small else 1, random_state=0).split(X, y)
    )
    return [(X, y, *split) for split in (splits if small or X.shape[1] < 100 else splits[:2])]


def choose(method, X, y, seed, our_seconds):
    if method in OURS:
        return (
            SwarmSelector(algorithm=OURS[method], task="classification", random_state=seed).fit(X, y).support_
        )
    if method in rivals.RIVALS:
        return rivals.tuned(rivals.RIVALS[method], X, y)
    if method in WRAPPERS:
        return peers.installed()[method](X, y, 5, 10_000, our_seconds)
    return np.ones(X.shape[1], bool)


def run_fold(key, methods, our_seconds, X, y, train, test):
    X, records = StandardScaler().fit(X[train]).transform(X), []
    with warnings.catch_warnings(action="ignore"):
        for method in methods:
            start = time.perf_counter()
            mask = choose(method, X[train], y[train], key["fold"], our_seconds)
            record = key | {"method": method, "size": int(mask.sum()), "seconds": time.perf_counter() - start}
            for name, judge in JUDGES.items():
                predicted = judge().fit(X[train][:, mask], y[train]).predict(X[test][:, mask])
                record[name] = 100 * balanced_accuracy_score(y[test], predicted)
            records.append(record)
    return records


def measure(path, methods, records, n_processes):
    """Adds what `records` lacks. Our fits go first and alone: their time is the other wrappers' budget."""
    keys = [
        ({"part": path.parent.name, "set": path.stem, "fold": i}, fold)
        for i, fold in enumerate(outer_folds(path))
    ]
    for own_turn in (True, False):
        done = {(r["set"], r["fold"], r["method"]): r["seconds"] for r in records}
        tasks = []
        for key, fold in keys:
            left = [m for m in methods if (m in OURS) == own_turn and (path.stem, key["fold"], m) not in done]
            tasks.append(delayed(run_fold)(key, left, done.get((path.stem, key["fold"], "consensus")), *fold))
        records += [record for part in Parallel(1 if own_turn else n_processes)(tasks) for record in part]


def report(records):
    for part, frame in pd.DataFrame(records).groupby("part", sort=False):
        methods = [method for method in METHODS if method in set(frame.method)]
        by_set = frame.groupby(["set", "method"])[[*JUDGES, "size", "seconds"]].mean().unstack()
        scores, sizes = by_set["5-NN"][methods], by_set["size"][methods]
        rows = [
            [s, *(f"{scores.at[s, m]:.1f} ({sizes.at[s, m]:.0f})" for m in methods)] for s in scores.index
        ]
        rows += [
            [f"**Mean, {judge}**", *(f"{v:.1f}" for v in by_set[judge][methods].mean())] for judge in JUDGES
        ]
        rows.append(["Median columns", *(f"{size:.0f}" for size in sizes.median())])
        rows.append(["Mean seconds", *(f"{taken:.1f}" for taken in by_set["seconds"][methods].mean())])
        print_table(f"{part}: held-out balanced 5-NN accuracy in percent (columns)", ["Set", *methods], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=["wide", "paper", "imbalanced"])
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS, metavar="METHOD")
    parser.add_argument("--results", type=Path, help="a JSON file that keeps finished folds between runs")
    parser.add_argument("--processes", type=int, default=-1, help="for the rivals, which use one core each")
    options = parser.parse_args()
    methods = [method for method in options.methods if method not in WRAPPERS or method in peers.installed()]
    if set(methods) & set(WRAPPERS) and "consensus" not in methods:
        parser.error("the other wrappers' time is that of consensus, so --methods must name it too")
    records = json.loads(options.results.read_text()) if options.results and options.results.exists() else []
    for part in options.parts:
        for path in sorted((options.folder / part).glob("*.[cn][sp][vz]")):
            measure(path, methods, records, options.processes)
            if options.results:
                options.results.write_text(json.dumps(records))
    if not records:
        parser.error(f"no .csv or .npz file in {' or '.join(options.parts)} under {options.folder}")
    report(records)


if __name__ == "__main__":
    main()
