"""Opens a file with the library for its format. Each library is imported only when it is needed."""

import importlib
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from swarmfs.files.arrays import from_arrays
from swarmfs.files.delimited import load_delimited
from swarmfs.files.grid import from_rows
from swarmfs.files.messages import MissingFileError, ReadError, listed, option, quoted
from swarmfs.files.source import Layout, Source, from_frame

_SUFFIXES = {
    "csv": (".csv", ".tsv"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "arff": (".arff",),
    "mat": (".mat",),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "npz": (".npz",),
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_LIBSVM_START = re.compile(rb"(\s*#.*\n|\s*[-+.\d]+\s*\n)*\s*[-+.\deE]+[ \t]+(qid:\d+ +)?\d+:[-+.\deE]+\s")
MAX_LIBSVM_INDEX = 5_000_000  # every column up to the highest index gets a name


def load(path: str, layout: Layout, target: str | None = None) -> Source:
    file = Path(path).expanduser()
    if not file.exists() or file.is_dir():
        raise MissingFileError(
            f"{path} is a folder, not a file." if file.is_dir() else f"{path}: no such file."
        )
    if layout.format not in (None, *_SUFFIXES):
        raise ReadError(f"{path}: {option('format')} takes one of {listed(list(_SUFFIXES), 7)}.")
    if layout.decimal not in (None, ".", ","):
        raise ReadError(f"{path}: {option('decimal')} takes '.' or ','.")
    compression = _COMPRESSIONS.get(file.suffix.lower())
    suffix = (file.with_suffix("") if compression else file).suffix.lower()
    kind = layout.format or next((kind for kind in _SUFFIXES if suffix in _SUFFIXES[kind]), None)
    try:
        with importlib.import_module(compression or "io").open(file, "rb") as stream:
            data = stream.read()
        if not data or data.isspace():
            raise ReadError(f"{path} is empty.")
        kind = kind or ("libsvm" if _LIBSVM_START.match(data[:10_000]) else "csv")
        if layout.features_in_rows and kind in ("arff", "libsvm"):
            raise ReadError(f"{path}: {option('features_in_rows')} does not apply to the {kind} format.")
        if kind == "mat":
            return from_arrays(path, _mat_variables(file), layout, target)
        if kind == "npz":
            return from_arrays(path, _npz_variables(data), layout, target)
        loaders = {"csv": _csv, "excel": _excel, "parquet": _parquet, "arff": _arff, "libsvm": _libsvm}
        return loaders[kind](path, data, layout)
    except (ReadError, ImportError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = "" if isinstance(error, PermissionError) else " It may be damaged, cut short or misnamed."
        detail = " ".join(str(error).split())[:300].rstrip(".")
        raise ReadError(f"{path} cannot be read as {kind or 'a table'}: {detail}.{cause}") from error


def _text(path: str, data: bytes, layout: Layout) -> str:
    try:
        return data.decode(layout.encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise ReadError(f"{path}: {option('encoding')} names an {error}.") from error
    except UnicodeDecodeError as error:
        raise ReadError(
            f"{path}, line {len(data[: error.start + 1].splitlines())}: this is not {error.encoding} text. "
            f"Save it as UTF-8, or set {option('encoding')}: cp1252 and utf-16 are usual on Windows. "
            f"If it is no text file, set {option('format')}."
        ) from error


def _csv(path: str, data: bytes, layout: Layout) -> Source:
    # As bytes, only \r and \n end a line, and the lines cost a byte a character.
    lines = [line.decode() for line in _text(path, data, layout).encode().splitlines(keepends=True)]
    return load_delimited(path, lines or ["\n"], layout)


def _spelled(value: Any, decimal: str | None) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal or ".")
    return "" if value is None else str(value)


def _excel(path: str, data: bytes, layout: Layout) -> Source:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = book.sheet_names
    by_key = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if layout.sheet is not None and str(layout.sheet) not in by_key:
        raise ReadError(f"{path} has no sheet {quoted(layout.sheet)}. Its sheets are {listed(names, 20)}.")
    for name in names if layout.sheet is None else [by_key[str(layout.sheet)]]:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        if len(rows) > 2 and len(rows[0]) > 1:  # a smaller sheet is a note, not a table
            break
    text = ([_spelled(value, layout.decimal) for value in row] for row in rows)
    source = from_rows(
        path if len(names) == 1 else f"{path}, sheet {quoted(name)}", enumerate(text, 1), layout
    )
    if len(names) > 1:
        source.notes.append(f"Read sheet {quoted(name)} of {listed(names)}; {option('sheet')} picks another.")
    return source


def _parquet(path: str, data: bytes, layout: Layout) -> Source:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    stored_index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    index = [column for column, name in enumerate(names) if name in stored_index]
    if index:  # pandas stores its index last
        table = table.select(index + [column for column in range(len(names)) if column not in index])
    for column, kind in enumerate(table.schema.types):
        if pa.types.is_decimal(kind):
            table = table.set_column(column, table.field(column).name, table[column].cast(pa.float64()))
    frame = table.to_pandas(ignore_metadata=True, use_threads=False)
    if not layout.features_in_rows:
        ids = dict.fromkeys(range(len(index)), "the stored index")
        return from_frame(path, frame, ids=ids)
    rows = [table.column_names, *frame.to_numpy(object).tolist()]
    text = ([_spelled(value, ".") for value in row] for row in rows)
    return from_rows(path, enumerate(text), Layout(features_in_rows=True, header=True, decimal="."))


def _arff(path: str, data: bytes, layout: Layout) -> Source:
    import arff

    text = io.StringIO(_text(path, data, layout), newline=None).read()
    # To Weka, `integer` means numeric, but the library would cut off fractions. It does not know dates.
    declaration = r"""(?im)^([ \t]*@\w+)[ \t]+('.*'|".*"|\S+)[ \t]+"""
    text = re.sub(declaration + r"integer\b.*", r"\1 \2 numeric", text)
    text = re.sub(declaration + r"date\b.*", r"\1 \2 string", text)
    text = re.sub(r"(?im)^[ \t]*(@attribute|@relation)\t", r"\1 ", text)
    is_sparse = re.search(r"(?m)^[ \t]*\{", text) is not None
    content = arff.loads(text, encode_nominal=is_sparse, return_type=arff.LOD if is_sparse else arff.DENSE)
    names, types = zip(*content["attributes"], strict=True)
    rows = content["data"]
    if not is_sparse:
        frame = pd.DataFrame(np.array(rows, object).reshape(len(rows), len(names)), dtype=object)
        numeric = np.array([kind in ("NUMERIC", "REAL") for kind in types])
        numbers = pd.DataFrame(
            frame.loc[:, numeric].to_numpy().astype(float), columns=np.flatnonzero(numeric)
        )
        frame = pd.concat([numbers, frame.loc[:, ~numeric]], axis=1).sort_index(axis=1)
        return from_frame(path, frame.set_axis(names, axis=1))

    levels = {column: kind for column, kind in enumerate(types) if isinstance(kind, list)}
    for column in (column for column, kind in enumerate(types) if kind == "STRING"):
        codes = {"": 0}
        for row in rows:
            if row.get(column) is not None:
                row[column] = codes.setdefault(row[column], len(codes))
        levels[column] = list(codes)
    offsets = np.full(len(names), -1)
    offsets[list(levels)] = np.cumsum([0, *map(len, levels.values())])[:-1]
    vocabulary = np.array([level for words in levels.values() for level in words], object)
    cells = np.array([value for row in rows for value in row.values()], float)
    columns = np.array([column for row in rows for column in row], int)
    values = sparse.csr_matrix((cells, columns, np.cumsum([0, *map(len, rows)])), (len(rows), len(names)))
    return Source(path, list(names), values.sorted_indices(), offsets, vocabulary)


def _libsvm(path: str, data: bytes, layout: Layout) -> Source:
    from sklearn.datasets import load_svmlight_file

    lines = _text(path, data, layout).encode().splitlines()

    def parse(some_lines: list[bytes]) -> Any:
        return load_svmlight_file(io.BytesIO(b"\n".join(some_lines)), zero_based=True, query_id=True)

    try:
        matrix, labels, queries = parse(lines)
    except (ValueError, OverflowError):  # the library does not say where
        for number, line in enumerate(lines, 1):
            try:
                parse([line])
            except (ValueError, OverflowError) as error:
                raise ReadError(f"{path}, line {number}: not 'label index:value ...' ({error}).") from error
        raise
    if matrix.shape[1] - 1 > MAX_LIBSVM_INDEX:
        raise ReadError(f"{path} has index {matrix.shape[1] - 1:,}; the limit is {MAX_LIBSVM_INDEX:,}.")
    # A column is named by its index in the file, so that the names agree from one file to the next.
    first = int(0 not in matrix.indices)
    extras = {"qid": queries, "label": labels} if len(queries) == len(labels) else {"label": labels}
    names = [*(f"x{index}" for index in range(first, matrix.shape[1])), *extras]
    values = sparse.hstack([matrix[:, first:], np.column_stack(list(extras.values()))], format="csr")
    ids = {len(names) - 2: "the query ID"} if "qid" in extras else {}
    offsets, vocabulary = np.full(len(names), -1), np.array([], object)
    return Source(
        path,
        names,
        values,
        offsets,
        vocabulary,
        target_candidates=[len(names) - 1],
        ids=ids,
        absent_is_zero=True,
    )


def _mat_variables(file: Path) -> dict[str, Any]:
    from pymatreader import read_mat

    variables: dict[str, Any] = {}
    for name, value in read_mat(file).items():
        if not name.startswith(("__", "#")):
            variables.update(value if isinstance(value, dict) else {name: value})  # a struct's fields
    return variables


def _npz_variables(data: bytes) -> dict[str, Any]:
    with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:  # unpickling can run code
        if {"format", "shape", "data"} <= set(archive):
            return {"X": sparse.load_npz(io.BytesIO(data))}
        return dict(archive)
