"""Reads the files that users have: text, Excel, Parquet, ARFF, MATLAB, LIBSVM and NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swarmfs.files.messages import MissingFileError, ReadError

if TYPE_CHECKING:
    from swarmfs.files.reading import read_columns, read_table
    from swarmfs.files.table import Table

__all__ = ["MissingFileError", "ReadError", "Table", "read_columns", "read_table"]


def __getattr__(name: str) -> Any:
    """The readers load on first use, so that the command line can word its messages without pandas."""
    if name not in __all__:
        raise AttributeError(f"module 'swarmfs.files' has no attribute {name!r}")
    return getattr(import_module("swarmfs.files.reading"), name)
