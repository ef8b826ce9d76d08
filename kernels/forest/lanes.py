"""A numba type for a vector of 8 numbers or 64 bytes. LLVM maps it to any processor's registers.

`+ - * / | & <= >=` and `>` work lane by lane. A number on the right stands for that number in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from swarmfs.kernels.intrinsics import intrinsic

GROUP, _BYTE_LANES = 8, 64


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or (_BYTE_LANES if dtype == types.uint8 else GROUP)
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
        )


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty, index = ir.Constant(context.get_value_type(wanted), None), ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), index(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(index, wanted.count), None))


def _define(function: Callable[..., Any], instruction: str) -> None:
    compares = instruction in ("<=", ">=", ">")

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes) and (right == left or isinstance(right, types.Number)):
            return Lanes(types.boolean, left.count) if compares else left
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, given = signature.args
        operands = args[0], _spread(context, builder, args[1], given, lanes)
        floating = isinstance(lanes.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if floating else builder.icmp_signed)(instruction, *operands)
        return getattr(builder, "f" * floating + instruction)(*operands)

    type_callable(function)(lambda context: typer)
    lower_builtin(function, Lanes, types.Any)(emit)


for _function, _instruction in {
    operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.truediv: "div",
    operator.or_: "or_", operator.and_: "and_", operator.le: "<=", operator.ge: ">=",
    operator.gt: ">",
}.items():  # fmt: skip
    _define(_function, _instruction)


@intrinsic
def load(typing: Any, start: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(builder.bitcast(builder.gep(args[0], [args[1]]), vector.as_pointer()), align=1)

    return Lanes(start.dtype)(start, types.int64), emit


@intrinsic
def load_widened(typing: Any, start: Any, at: Any) -> Any:
    """Eight uint8s or int32s, as int32s."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(start.dtype), GROUP)
        place = builder.bitcast(builder.gep(args[0], [args[1]]), stored.as_pointer())
        return builder.zext(builder.load(place, align=1), ir.VectorType(ir.IntType(32), GROUP))

    return Lanes(types.int32)(start, types.int64), emit


@intrinsic
def store(typing: Any, start: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(builder.gep(args[0], [args[1]]), args[2].type.as_pointer())
        builder.store(args[2], place, align=1)

    return types.none(start, types.int64, Lanes(start.dtype)), emit


@intrinsic
def filled(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], value, signature.return_type)

    return Lanes(value)(value), emit


@intrinsic
def lane_numbers(typing: Any, kind: Any) -> Any:
    lanes = Lanes(kind.instance_type)
    return lanes(kind), lambda context, *_: context.get_value_type(lanes)(list(range(lanes.count)))


@intrinsic
def take_halves(typing: Any, start: Any, at: Any) -> Any:
    """The low and the high halves of eight int64s, which become 0.

    Lanes 2 and 3 come from places 4 and 5, and the other way round: that saves a slow shuffle.
    """
    halves = types.UniTuple(Lanes(types.int32), 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, picks = (ir.VectorType(ir.IntType(32), size) for size in (2 * GROUP, GROUP))
        place = builder.bitcast(builder.gep(args[0], [args[1]]), words.as_pointer())
        both = builder.load(place, align=8)
        builder.store(words(None), place, align=8)
        orders = ([2 * slot + half for slot in (0, 1, 4, 5, 2, 3, 6, 7)] for half in (0, 1))
        return context.make_tuple(
            builder, halves, [builder.shuffle_vector(both, both, picks(o)) for o in orders]
        )

    return halves(start, types.int64), emit


def _conversion(instruction: str, source: Any, target: Any) -> Any:
    def convert(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], context.get_value_type(Lanes(target)))

        return Lanes(target)(Lanes(source)), emit

    return intrinsic(convert)


floats = _conversion("sitofp", types.int32, types.float32)
float_bits = _conversion("bitcast", types.float32, types.int32)


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _spread(context, builder, args[2], other, chosen))

    return chosen(condition, chosen, other), emit


@intrinsic
def highest(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [args[0].type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.smax.v{GROUP}i32")
        return builder.sext(builder.call(reduce, args), ir.IntType(64))

    return types.int64(Lanes(types.int32)), emit


@intrinsic
def larger(typing: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.icmp_signed(">", *args), *args)

    return first(first, second), emit


@intrinsic
def first_lane(typing: Any, condition: Any) -> Any:
    """The first lane in which the condition holds. There must be one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.zext(builder.bitcast(args[0], ir.IntType(GROUP)), ir.IntType(64))
        return builder.cttz(bits, cgutils.true_bit)

    return types.int64(Lanes(types.boolean)), emit


@intrinsic
def lane_at(typing: Any, lanes: Any, lane: Any) -> Any:
    return lanes.dtype(lanes, types.int64), lambda context, builder, _, args: builder.extract_element(*args)
