"""Cutting a new file down to the columns that were selected from another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from swarmfs.files.columns import find_ids
from swarmfs.files.features import as_written
from swarmfs.files.formats import load
from swarmfs.files.messages import ReadError, counted
from swarmfs.files.reading import make_layout
from swarmfs.files.source import Source
from swarmfs.text import as_text


class Reduced(NamedTuple):
    frame: pd.DataFrame
    decimal: str
    notes: list[str]


def reduce_file(path: str, selected: Sequence[str], original: dict[str, Any], **layout: Any) -> Reduced:
    """Every row, with the IDs, the group, the selected columns and the target, as far as the file has them.

    `original` is the `summary` of the table that the columns were selected from. Its layout is tried only
    if the file makes no sense without it, since a line skipped there may be a row of data here.
    """
    try:
        return _reduce(path, selected, original, layout)
    except ReadError as error:
        try:
            reduced = _reduce(path, selected, original, original["layout"] | layout)
        except ReadError:
            raise error from None
    return reduced._replace(notes=["Read with the layout options of the original file.", *reduced.notes])


def _reduce(path: str, selected: Sequence[str], original: dict[str, Any], layout: dict[str, Any]) -> Reduced:
    source = load(path, make_layout(**layout), original["target"])
    _refuse_shifted_columns(source, selected, original)
    present = set(source.names)

    def if_present(*names: str | None) -> list[str]:
        return [name for name in names if name and {name, as_text(name)} & present]

    found_ids = [
        source.names[column] for column in find_ids(source) if column not in source.target_candidates
    ]
    rest = [*if_present(original["group"]), *selected, *if_present(original["target"])]
    taken = {*rest, *map(as_text, rest)}
    ids = {as_text(name): name for name in [*if_present(*original["id_columns"]), *found_ids]}.values()
    frame = as_written(source, [name for name in ids if name not in taken] + rest)
    return Reduced(frame, source.decimal, source.notes)


def _refuse_shifted_columns(source: Source, selected: Sequence[str], original: dict[str, Any]) -> None:
    """A column with no name is known by its position, which holds only if no other has come or gone."""
    had, has = original["n_unnamed"], source.n_unnamed
    made_up = source.names if source.n_numbered else [source.names[column] for column in source.unnamed]
    if not set(made_up) & set(selected):
        return
    lacks_last_target = has == had - 1 and original["target"] == f"x{has}"
    if has != had and not lacks_last_target:
        raise ReadError(
            f"{source.path} has {counted(has, 'column')} with no name, and the original file had {had:,}, so "
            f"their positions cannot be matched. Give it the same columns."
        )
