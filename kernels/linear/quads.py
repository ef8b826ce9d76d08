"""A numba type for four float64 lanes, and the register tiles that are built from it.

It is plain LLVM vector code. `+ - * /` work lane by lane, and a number stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from swarmfs.kernels.intrinsics import intrinsic

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_QUAD, _LONGS = ir.VectorType(ir.DoubleType(), 4), ir.VectorType(_LONG, 4)


class Quad(types.Type):
    def __init__(self) -> None:
        super().__init__("Quad")


@register_model(Quad)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Quad) -> None:
        super().__init__(manager, kind, _QUAD)


QUAD = Quad()


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(lanes))


def _spread(builder: Any, value: Any, n_lanes: int = 4) -> Any:
    if value.type == _QUAD:
        return value
    return _shuffle(builder, builder.insert_element(_QUAD(None), value, _INT(0)), _QUAD(None), [0] * n_lanes)


def _place(builder: Any, start: Any, at: Any, n_lanes: int = 4) -> Any:
    return builder.bitcast(builder.gep(start, [at]), ir.VectorType(start.type.pointee, n_lanes).as_pointer())


def _read(builder: Any, start: Any, at: Any, n_lanes: int = 4) -> Any:
    """Float32 is widened."""
    lanes = builder.load(_place(builder, start, at, n_lanes), align=4)
    return builder.fpext(lanes, ir.VectorType(ir.DoubleType(), n_lanes))


def _fma(builder: Any, *operands: Any) -> Any:
    kind = operands[0].type
    name = f"llvm.fma.v{kind.count}f64" if isinstance(kind, ir.VectorType) else "llvm.fma.f64"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
    return builder.call(function, operands)


def _lanewise(emit: Callable[..., Any], *given: Any) -> Any:
    """An operation on numbers, or on quads if any operand is one."""
    kinds = [kind if kind == QUAD else types.float64 for kind in given]
    wide = QUAD in kinds

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *(_spread(builder, arg) if wide else arg for arg in args))

    return (QUAD if wide else types.float64)(*kinds), generate


def _define(function: Callable[..., Any], instruction: str) -> None:
    pairs = (QUAD, QUAD), (QUAD, types.float64), (types.float64, QUAD)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, arg) for arg in args))

    type_callable(function)(lambda context: lambda left, right: QUAD if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(function, *(Quad if kind == QUAD else kind for kind in pair))(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return _lanewise(_fma, a, b, c)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """`a if a > b else b`, so a NaN in `a` gives `b`."""
    return _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), a, b)


@intrinsic
def smaller(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), a, b)


@intrinsic
def root(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_QUAD, [_QUAD])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v4f64"), args)

    return QUAD(QUAD), emit


@intrinsic
def shifted_bits(typing: Any, lanes: Any) -> Any:
    """Each lane's lowest 12 bits as its sign and exponent."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(args[0], _LONGS), _LONGS([52] * 4)), _QUAD)

    return QUAD(QUAD), emit


@intrinsic
def quad(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.VectorType(args[0].type, 4)(None)
        for index, value in enumerate(args):
            lanes = builder.insert_element(lanes, value, _INT(index))
        return lanes if lanes.type == _QUAD else builder.fpext(lanes, _QUAD)

    return QUAD(a, b, c, d), emit


@intrinsic
def lane_sum(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], _INT(index)) for index in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(QUAD), emit


@intrinsic
def as_singles(typing: Any, start: Any) -> Any:
    """The same memory as float32. `load`, `store` and the second factor of a tile convert it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(start), emit


@intrinsic
def load(typing: Any, start: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, *args)

    return QUAD(start, types.int64), emit


@intrinsic
def store(typing: Any, start: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _place(builder, *args[:2])
        builder.store(builder.fptrunc(_spread(builder, args[2]), place.type.pointee), place, align=4)

    return types.none(start, types.int64, lanes), emit


@intrinsic
def transpose_block(typing: Any, target: Any, source: Any, stride: Any) -> Any:
    """Copy a 4 × 4 block, turning its rows into columns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = [builder.mul(args[2], _LONG(row)) for row in range(4)]
        rows = [builder.load(_place(builder, args[1], start), align=8) for start in starts]
        for _ in range(2):  # two perfect shuffles make a transpose
            weaves = [0, 4, 1, 5], [2, 6, 3, 7]
            rows = [_shuffle(builder, rows[r], rows[r + 2], weave) for r in range(2) for weave in weaves]
        for start, row in zip(starts, rows, strict=True):
            builder.store(row, _place(builder, args[0], start), align=8)

    return types.none(target, source, types.int64), emit


def tile(n_rows: int, n_vectors: int, turned: bool = False, n_lanes: int = 4) -> Any:
    """out[i, j] += a[k, i] * b[k, j] for each k in turn, on a tile of `out` that stays in registers.

    If `turned`, it is a[i, k].
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out, out_stride, a, a_stride, b, b_stride, depth = args
        k_step, i_step = (_LONG(1), a_stride) if turned else (a_stride, _LONG(1))
        places = {
            (i, j): _place(
                builder, out, builder.add(builder.mul(out_stride, _LONG(i)), _LONG(n_lanes * j)), n_lanes
            )
            for i in range(n_rows)
            for j in range(n_vectors)
        }
        totals = {
            cell: cgutils.alloca_once_value(builder, builder.load(place, align=8))
            for cell, place in places.items()
        }
        with cgutils.for_range(builder, depth) as loop:
            a_row = builder.gep(a, [builder.mul(loop.index, k_step)])
            b_row = builder.gep(b, [builder.mul(loop.index, b_stride)])
            vectors = [_read(builder, b_row, _LONG(n_lanes * j), n_lanes) for j in range(n_vectors)]
            for i in range(n_rows):
                factor = _spread(
                    builder, builder.load(builder.gep(a_row, [builder.mul(i_step, _LONG(i))])), n_lanes
                )
                for j, lanes in enumerate(vectors):
                    builder.store(_fma(builder, factor, lanes, builder.load(totals[i, j])), totals[i, j])
        for cell, place in places.items():
            builder.store(builder.load(totals[cell]), place, align=8)

    def typer(
        typing: Any, out: Any, out_stride: Any, a: Any, a_stride: Any, b: Any, b_stride: Any, depth: Any
    ) -> Any:
        return types.none(out, types.int64, a, types.int64, b, types.int64, types.int64), emit

    return intrinsic(typer)
