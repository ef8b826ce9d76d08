"""Single instructions that numba has no name for, and bare pointers.

Kernels that index pointers compile sooner and run faster than those that slice arrays.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils

CPU_FEATURES = vars(config)["CPU_FEATURES"]  # set where the user tells numba to compile for another processor
if CPU_FEATURES is None:
    CPU_FEATURES = binding.get_host_cpu_features().flatten()
VECTOR_BYTES = 64 if "+avx512f" in CPU_FEATURES else 32

# Callers leave out an intrinsic's first parameter, which numba's own type hints do not allow for.
intrinsic: Any = extending.intrinsic


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """Indexing a bare pointer checks no sign and counts no references. The caller must keep the array."""
    if array.layout != "C":
        raise TypeError("a bare pointer needs a C-contiguous array")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def pointers(typing: Any, record: Any) -> Any:
    """The named tuple with `pointer(array)` in place of each array."""
    if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in record):
        raise TypeError("bare pointers need C-contiguous arrays")
    kinds = [types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind for kind in record]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = [
            context.make_array(kind)(context, builder, field).data if isinstance(kind, types.Array) else field
            for kind, field in zip(record, cgutils.unpack_tuple(builder, args[0]), strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, fields)

    return types.NamedTuple(kinds, record.instance_class)(record), emit


@intrinsic
def offset(typing: Any, start: Any, count: Any) -> Any:
    return start(start, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def bit_length(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@intrinsic
def choose(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other` for whole numbers, marked so that LLVM does not make it a branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def add_atomically(typing: Any, start: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "monotonic")

    return types.none(start, types.int64, start.dtype), emit


@intrinsic
def is_set(typing: Any, flag: Any) -> Any:
    """Whether `flag[0]` is not 0. It is read anew each time, since another thread may change it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load_atomic(args[0], "monotonic", align=4)
        return builder.icmp_signed("!=", value, value.type(0))

    return types.boolean(types.CPointer(types.int32)), emit


@intrinsic
def as_float(typing: Any, bits: Any) -> Any:
    """The float32 that has these low 32 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.trunc(args[0], ir.IntType(32)), ir.FloatType())

    return types.float32(types.int64), emit


@intrinsic
def as_integer(typing: Any, number: Any) -> Any:
    """The bits of a float. Floats that are not negative are in the same order as their bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sext(builder.bitcast(args[0], ir.IntType(number.bitwidth)), ir.IntType(64))

    return types.int64(number), emit


@intrinsic(prefer_literal=True)
def local_array(typing: Any, count: Any, kind: Any) -> Any:
    """Room for a constant count of numbers of this `kind`, which LLVM may keep in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(kind.instance_type), count.literal_value)

    return types.CPointer(kind.instance_type)(count, kind), emit


@intrinsic
def part_of(typing: Any, memory: Any, start: Any, kind: Any) -> Any:
    """A pointer to numbers of this `kind`, `start` items into the first whole cache line of `memory`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, word = context.make_array(memory)(context, builder, args[0]).data, ir.IntType(64)
        line = builder.inttoptr(
            builder.and_(builder.add(builder.ptrtoint(data, word), word(63)), word(-64)), data.type
        )
        return builder.bitcast(builder.gep(line, [args[1]]), context.get_value_type(signature.return_type))

    return types.CPointer(kind.instance_type)(memory, types.int64, kind), emit


@intrinsic
def prefetch(typing: Any, start: Any, at: Any) -> Any:
    """Ask for a cache line ahead of its use. An address past the end of an array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, address = ir.IntType(32), builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every cache, as data

    return types.none(start, types.int64), emit


@intrinsic
def never_inline(typing: Any) -> Any:
    """Keeps the calling helper a function of its own, so that its loops have all the registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.add("noinline")

    return types.none(), emit


@intrinsic
def never_unroll(typing: Any) -> Any:
    """Keeps LLVM from copying the body of the loop around it. Two copies may not fit the registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=["convergent"])

    return types.none(), emit
