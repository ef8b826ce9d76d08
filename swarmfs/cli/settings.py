"""From flags to a selector."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np

from swarmfs.cli.inputs import given
from swarmfs.files import Table
from swarmfs.files.messages import listed, quoted
from swarmfs.files.source import matching
from swarmfs.scoring.problem import MODELS
from swarmfs.search.columns import Columns
from swarmfs.selector.estimator import PRESETS, SwarmSelector

_MODEL_FLAGS = {
    "knn": ("n_neighbors", "weights"),
    "forest": ("n_estimators", "max_depth", "min_samples_leaf", "columns_per_split", "class_weight"),
}


def build_selector(args: Namespace, table: Table) -> SwarmSelector:
    """A flag overrides the preset, and the preset overrides the defaults."""
    defaults = SwarmSelector().get_params(deep=False)
    settings = defaults | PRESETS.get(args.preset, {}) | given(args, tuple(defaults))
    settings["estimator"] = _model(args, settings["estimator"])
    if settings["resample"] == "none":
        settings["resample"] = None
    if settings["task"] == "auto" and table.summary["target_is_nominal"]:
        settings["task"] = "classification"
    if args.keep:
        settings["keep"] = _positions(args.keep, table, "--keep")
    if args.feature_groups:
        settings["feature_groups"] = [
            _positions(own, table, "--feature-group") for own in args.feature_groups
        ]
    settings["verbose"] = sys.stderr.isatty() and not args.quiet if args.progress is None else args.progress
    return SwarmSelector(**settings)


def _model(args: Namespace, name: str) -> Any:
    for other, names in _MODEL_FLAGS.items():
        if other != name and (stray := list(given(args, names))):
            flag = "--" + stray[0].replace("_", "-")
            raise ValueError(f"{flag} is a setting of --estimator {other}, but the estimator is {name}")
    settings = given(args, _MODEL_FLAGS[name])
    if columns := settings.pop("columns_per_split", None):
        settings["max_features"] = None if columns == "all" else columns
    return MODELS[name](**settings)


def _positions(patterns: list[str], table: Table, flag: str) -> list[int]:
    """Positions, because a sparse matrix has no names."""
    names = table.feature_names
    positions: list[int] = []
    others = {entry["column"]: f"it was left out ({entry['reason']})" for entry in table.summary["left_out"]}
    others |= {table.target_name: "it is the target", table.group_name: "it holds the groups"}
    for pattern in patterns:
        found = matching(pattern, names)
        if not found and pattern in others:
            raise ValueError(f"{flag} names {quoted(pattern)}, which is no feature: {others[pattern]}")
        positions += found or Columns(len(names), names).find_all([pattern], flag).tolist()
    return list(dict.fromkeys(positions))


def order_classes(table: Table, positive: str) -> np.ndarray:
    """The two labels, with the positive one last."""
    labels = np.unique(table.y)
    if len(labels) != 2:
        raise ValueError(f"--positive is for two classes, and the target has {len(labels):,} values")
    if positive not in (spelled := [str(label) for label in labels]):
        raise ValueError(f"--positive names {quoted(positive)}, but the classes are {listed(spelled)}")
    return labels if positive == spelled[1] else labels[::-1]
