"""The flags that commands share. One that is not given is None, so that a preset or default can fill it."""

import argparse
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from importlib import import_module
from typing import Any

from swarmfs.models.flags import Flag, at_least, count_or_share, is_share

DEFAULT_SEED = 0
# Spelled out here because the modules that define them are slow to import. A test keeps them in step.
PRESETS = ("qpso-rf", "wbsca")
ALGORITHMS = (
    "consensus", "qpso", "qpso-extended", "wbsca", "wbsca-guided", "bba", "bgsa", "bda", "bgwo", "bwoa",
    "bhho", "bpso", "sticky", "cso", "ga", "nsga2", "random",
)  # fmt: skip

_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}


def share(text: str) -> float:
    if not is_share(text):
        raise ArgumentTypeError(f"takes a share between 0 and 1, such as 0.2, not {text!r}")
    return float(text)


def path(text: str) -> str:
    """An unset shell variable gives an empty path, which would mean the current folder."""
    if not text:
        raise ArgumentTypeError("takes a path, not an empty text")
    return text


folds = count_or_share(2, "loo")


def add_roles(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("roles of columns (names may be patterns, such as 'note_*')").add_argument
    add(
        "--target",
        metavar="COLUMN",
        help="what to predict (default: the format's own, an obvious name, or the last column)",
    )
    add(
        "--group",
        metavar="COLUMN",
        help="rows that share its value stay together, such as a patient's visits",
    )
    add("--time-column", metavar="COLUMN", help="a date or number; no fold then trains on later rows")
    add("--date-order", choices=["dmy", "mdy"], help="of dates such as 01/02/2024 in the time column")
    add("--weight-column", metavar="COLUMN", help="how much each row counts")
    add("--no-find-groups", dest="find_groups", action="store_const", const=False,
        help="do not look for copied rows and repeated IDs to keep in one fold")  # fmt: skip
    add("--drop", **_NAMES, help="leave these out")
    add("--not-id", **_NAMES, help="these are features, though they look like IDs")
    add("--nominal", **_NAMES, help="these hold categories, even if they are numbers")
    add("--labels", metavar="FILE", help="a second file that holds the target, joined by ID")
    add("--id-column", metavar="COLUMN", help="the column to join on")


def _formats() -> list[str]:
    return list(import_module("swarmfs.files.suffixes").FORMATS)


def add_layout(parser: ArgumentParser, format_flag: str = "--format") -> None:
    add = parser.add_argument_group("layout of the file (by default the content decides)").add_argument
    add("--features-in-rows", action="store_const", const=True, help="each column is a sample")
    add(format_flag, dest="format", choices=_formats())
    add("--sheet", help="a worksheet's name, or its number from 1")
    add("--matrix", metavar="NAME", help="the variable of a .mat or .npz file that holds the features")
    add("--separator", metavar="CHARACTER", help="one character, tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--header", type=at_least(0), metavar="LINE", help="the line that holds the names, from 1")
    add("--no-header", dest="header", action="store_const", const=0, help="no line holds names")
    add("--skip-lines", type=at_least(1), nargs="+", action="extend", metavar="LINE", help="such as units")
    add("--encoding", help="of a text file, such as cp1252 (default: utf-8)")
    add(
        "--missing",
        nargs="+",
        action="extend",
        metavar="TEXT",
        help="further markers of a missing cell, or patterns such as 'error*'",
    )


def built_in_models() -> dict[str, Any]:
    return dict(import_module("swarmfs.models.registry").built_in_models())  # it imports NumPy


def model_flags() -> dict[str, dict[str, Flag]]:
    """From a flag's name to the built-in models that have it."""
    found: dict[str, dict[str, Flag]] = {}
    for name, model in built_in_models().items():
        for flag in model.flags:
            found.setdefault(flag.name, {})[name] = flag
    return found


def add_model(parser: ArgumentParser, preset: str = "none") -> argparse._ArgumentGroup:
    group = parser.add_argument_group("model and score")
    add = group.add_argument
    add("--preset", choices=[*PRESETS, "none"], default=preset,
        help=f"a paper's set-up: it replaces defaults; flags override it (default: {preset})")  # fmt: skip
    add(
        "--estimator",
        choices=["auto", *built_in_models()],
        help="the model (default: auto, which chooses among linear, knn and forest)",
    )
    for name, by_model in model_flags().items():
        flag, *_ = by_model.values()
        add(
            f"--{name.replace('_', '-')}",
            type=flag.read,
            default=argparse.SUPPRESS,  # since a flag's value may be None
            metavar=flag.metavar,
            help=f"{', '.join(by_model)}: {flag.help}",
        )
    add("--scoring", metavar="NAME",
        help="a scikit-learn scorer, or min_recall (default: balanced_accuracy, or r2)")  # fmt: skip
    add("--cv", type=folds, metavar="N", help="folds, a hold-out share such as 0.2, or loo (default: 5)")
    add("--resample", choices=["smote", "none"], help="balance the classes in training rows (default: none)")
    add("--task", choices=["auto", "classification", "regression"], help="(default: auto)")
    return group


def add_search(parser: ArgumentParser) -> argparse._ArgumentGroup:
    size = count_or_share(1)
    add = parser.add_argument_group("size of the subset (a count, or a share such as 0.1)").add_argument
    add("--n-features-to-select", "-k", type=size, metavar="N", help="exactly this many columns")
    add("--min-features", type=count_or_share(0), metavar="N", help="at least this many")
    add("--max-features", type=size, metavar="N", help="at most this many")
    add("--size-penalty", type=float, metavar="WEIGHT", help="weight of size against error (default: 0.01)")
    add("--keep", **_NAMES, help="always select these")
    add("--feature-group", dest="feature_groups", nargs="+", action="append", metavar="COLUMN",
        help="select these together or not at all; repeat the flag for each group")  # fmt: skip

    add("--interval-width", type=at_least(2), metavar="N",
        help="for spectra: select runs of this many neighbouring columns together")  # fmt: skip

    search = parser.add_argument_group("search")
    add = search.add_argument
    add("--seed", "--random-state", dest="random_state", type=at_least(0), default=DEFAULT_SEED, metavar="N",
        help=f"the same seed gives the same result (default: {DEFAULT_SEED})")  # fmt: skip
    add("--n-particles", type=at_least(2), metavar="N", help="subsets in a generation")
    add("--max-iter", type=at_least(1), metavar="N", help="generations")
    add("--max-evaluations", type=at_least(1), metavar="N", help="subsets that a search may try in all")
    add("--patience", type=at_least(1), metavar="N", help="stop after this many generations with no gain")
    add("--max-time", type=float, metavar="SECONDS", help="stop each search after this long")
    return search


def add_running(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("where it runs")
    add = group.add_argument
    add("--backend", metavar="NAME", help="auto, numba, cuda, cuda:N, cuml or sklearn (default: auto)")
    add("--n-jobs", type=int, metavar="N", help="cores to use (default: all)")
    add("--checkpoint", type=path, metavar="PATH", help="save progress there, and resume from there")
    cluster = group.add_mutually_exclusive_group().add_argument
    cluster("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    cluster("--workers", type=at_least(1), metavar="N", help="start a Dask cluster on this machine")


def add_output(parser: ArgumentParser, files: str) -> argparse._ArgumentGroup:
    output = parser.add_argument_group("output")
    add = output.add_argument
    add("--out", "-o", type=path, metavar="DIR", help=f"write {files} there; a stopped run resumes by itself")
    add("--json", action="store_true", help="print one JSON object; all else goes to standard error")
    add("--progress", action=BooleanOptionalAction, help="show progress bars (default: on a terminal)")
    add("--verbose", "-v", dest="progress", action="store_const", const=True, help="the same as --progress")
    add("--quiet", "-q", action="store_true", help="print only the result, warnings and errors")
    return output
