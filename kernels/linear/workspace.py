"""The working memory of one fit, and what its routines know of it. workspace.cuh is the twin."""

from typing import Any, NamedTuple

import numpy as np

from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.plan import Method

CHUNK = 48  # rows or columns that are read from the table at a time
N_PENALTIES = 24
MOST_AUTO_COMPONENTS = 30
MOST_HESSIAN_CELLS = 1 << 22  # past this, classes share their Hessians
_MOST_SHARED_CELLS = 1 << 22


class Work(NamedTuple):
    """Float64 buffers: their lengths or offsets on the host, and pointers to them in a kernel."""

    matrix: Any  # [stride, stride]: cross products of the columns, the targets and a column of ones
    steps: Any  # [stride, stride], from `factor`
    inverses: Any  # [stride], from `factor`
    means: Any  # [stride]: of the columns and the targets, then the total weight
    coefficients: Any  # [outputs, stride]: one for each column, then the intercept
    vectors: Any  # [4 * outputs + 4, stride]
    spare: Any  # [stride, stride]
    grid: Any  # [outputs + 4, N_PENALTIES]
    chunk: Any  # [CHUNK, stride] or [stride, CHUNK]; [CHUNK, rows] while compressing
    outputs: Any  # [outputs + 1, queries]
    compressed: Any  # [references, rows]: see `compress`
    extra: Any  # what one method needs for itself
    shared: Any  # [parts, stride, stride]


class Fit(NamedTuple):
    """One mask on one job. Rows are numbered by their place in the job's list."""

    table: Any  # float32 [columns, rows], or the `Cells` of a sparse subset
    columns: Any  # where each column of the mask starts in the table
    rows: Any
    targets: Any
    weights: Any
    roots: Any
    n_references: int
    n_queries: int
    n_weighted: int
    first_query: int
    size: int  # columns of the model
    n_outputs: int  # 1 for values and for two classes
    stride: int
    compressed_stride: int  # 0 unless the columns are compressed


class Shape(NamedTuple):
    """The largest job of a batch."""

    n_references: int
    n_queries: int
    fewest_references: int  # of any job
    n_outputs: int
    n_parts: int
    leaves_out: bool
    largest_group: int


def matrix_stride(size: Any, n_outputs: Any) -> Any:
    """Whole quads, and no multiple of 64, whose rows would all compete for the same places in a cache."""
    stride = (size + n_outputs + 4) & -4
    return stride if stride % 64 else stride + 4


stride_in_kernel = helper(matrix_stride)


@helper
def buffers(scratch: Any, starts: Any) -> Work:
    return Work(
        at(scratch, starts[0]), at(scratch, starts[1]), at(scratch, starts[2]), at(scratch, starts[3]),
        at(scratch, starts[4]), at(scratch, starts[5]), at(scratch, starts[6]), at(scratch, starts[7]),
        at(scratch, starts[8]), at(scratch, starts[9]), at(scratch, starts[10]), at(scratch, starts[11]),
        at(scratch, starts[12]),
    )  # fmt: skip


def starts_of(lengths: Work) -> np.ndarray:
    """Where each buffer starts, and then their end."""
    return np.cumsum([0, *(-(-length // 8) * 8 for length in lengths)])  # whole cache lines


def component_cells(setting: float, stride: int, n_references: int) -> int:
    """What PLS takes for its rotations and loadings."""
    return 2 * (min(stride, n_references, MOST_AUTO_COMPONENTS if setting < 0 else int(setting)) + 4) * stride


def row_cells(n_references: int, n_outputs: int) -> int:
    """What a descent takes for its rows."""
    return (3 * n_outputs + 5) * (n_references + 4)


def lay_out(method: Method, setting: float, shape: Shape, size: int, fits: bool) -> np.ndarray:
    """`starts_of` the buffers, for masks of up to `size` columns.

    Without `fits`, only the cross products are wanted.
    """
    compresses = fits and size > shape.fewest_references
    n_outputs, n_rows = shape.n_outputs, shape.n_references + shape.n_queries + 8
    n_compressed = min(size, shape.n_references) + 4 if compresses else 0
    stride = matrix_stride(min(size, shape.n_references) if compresses else size, n_outputs)
    compressed_rows = n_compressed + shape.n_queries + 4 if compresses else 0
    if not fits:
        extra = 0
    elif method == Method.LOGISTIC:
        extra = row_cells(shape.n_references, n_outputs) + stride * (shape.n_references + 4)
        if n_outputs > 1:
            hessian = (1 + stride) * stride
            extra += stride * shape.n_references + min(n_outputs * hessian, max(MOST_HESSIAN_CELLS, hessian))
    elif method == Method.PLS:
        extra = component_cells(setting, stride, shape.n_references)
    else:
        extra = (stride + n_outputs) * n_rows + shape.largest_group * (stride + 1) if shape.leaves_out else 0
    shared = shape.n_parts * stride**2
    lengths = Work(
        matrix=stride**2,
        steps=max(stride**2, n_compressed * compressed_rows),
        inverses=stride,
        means=stride,
        coefficients=n_outputs * stride,
        vectors=(4 * n_outputs + 4) * stride,
        spare=stride**2,
        grid=(n_outputs + 4) * N_PENALTIES,
        chunk=CHUNK * max(stride, compressed_rows),
        outputs=(n_outputs + 1) * (shape.n_queries + 4),
        compressed=n_compressed * compressed_rows,
        extra=extra,
        shared=shared if shared <= _MOST_SHARED_CELLS else 0,
    )
    return starts_of(lengths)
