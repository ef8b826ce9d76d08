"""What the CPU k-NN's inner loops are written with. They work on tiles of LANES × LANES pairs of rows.

LLVM will not keep a tile in registers from plain loops, so tiles.py and nearest.py spell out the vector
code as numba intrinsics on pointers. It is portable IR: LLVM maps it to AVX-512, AVX2 or NEON.

A stored distance is the bits of a float32, as an int32. These are in the same order as the distances,
and a processor compares more whole numbers at a time than floats.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from swarmfs.kernels.intrinsics import CPU_FEATURES, VECTOR_BYTES

LANES = VECTOR_BYTES // 4
# Only on x86 is multiplying 16-bit numbers known to be much quicker than float32 on these tiles.
CAN_SCREEN = ("+avx512bw" if LANES == 16 else "+avx2") in CPU_FEATURES
_MULTIPLY_PAIRS = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
FAR = 0x7F800000  # the bits of infinity

INT, LONG = ir.IntType(32), ir.IntType(64)
FLOATS, INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT, LANES)


class Vectors:
    """Vector operations on an IR builder."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def step(self, pointer: Any, vectors: Any) -> Any:
        if isinstance(vectors, int):
            return self.builder.gep(pointer, [INT(vectors * LANES)])
        return self.builder.gep(pointer, [self.builder.mul(vectors, vectors.type(LANES))])

    def load(self, pointer: Any, kind: Any = FLOATS) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, vector: Any, pointer: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, vector.type.as_pointer()), align=4)

    def spread(self, scalar: Any) -> Any:
        blank = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        first = self.builder.insert_element(blank, scalar, INT(0))
        return self.builder.shuffle_vector(first, blank, INTS([0] * LANES))

    def spread_item(self, pointer: Any, index: int) -> Any:
        return self.spread(self.builder.load(self.builder.gep(pointer, [INT(index)])))

    def call(self, name: str, *operands: Any) -> Any:
        """One of LLVM's own functions that works lane by lane."""
        kind = operands[0].type
        suffix, signature = "f32" if kind == FLOATS else "i32", ir.FunctionType(kind, [kind] * len(operands))
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{LANES}{suffix}"
        )
        return self.builder.call(function, operands)

    def before(self, distance: Any, position: Any, other_distance: Any, other_position: Any) -> Any:
        earlier = self.builder.zext(self.builder.icmp_signed("<", position, other_position), INTS)
        return self.builder.icmp_signed("<", distance, self.builder.add(other_distance, earlier))

    def multiply_pairs(self, first: Any, second: Any) -> Any:
        """Each lane holds two 16-bit numbers. Returns the sums of their products."""
        halves = ir.VectorType(ir.IntType(16), 2 * LANES)
        signature = ir.FunctionType(INTS, [halves] * 2)
        function = cgutils.get_or_insert_function(self.builder.module, signature, _MULTIPLY_PAIRS)
        return self.builder.call(function, [self.builder.bitcast(each, halves) for each in (first, second)])

    def bits(self, conditions: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(conditions, ir.IntType(LANES)), LONG)

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        """A loop that LLVM must not unroll: its body fills the registers, and a second copy would spill."""
        module = self.builder.module
        with cgutils.for_range(self.builder, count) as loop:
            yield loop
            end_of_body = self.builder.block
        hints = ir.MDValue(module, [], str(len(module.metadata)))
        hints.operands = hints, module.add_metadata(["llvm.loop.unroll.disable"])  # LLVM wants the cycle
        end_of_body.terminator.set_metadata("llvm.loop", hints)

    def variable(self, initial: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, initial)


def procedure(argument_types: tuple[Any, ...], emit: Callable[..., None]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit(Vectors(builder), builder, args)
        return context.get_dummy_value()

    return types.none(*argument_types), generate
