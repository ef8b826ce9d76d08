"""Reads the files that users have: text, Excel, Parquet, ARFF, MATLAB, LIBSVM and NumPy."""

from swarmfs.files.messages import MissingFileError, ReadError
from swarmfs.files.reading import read_columns, read_table
from swarmfs.files.table import Table

__all__ = ["MissingFileError", "ReadError", "Table", "read_columns", "read_table"]
