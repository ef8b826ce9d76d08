"""What the bit-matrix kernels share. words.cuh is the twin."""

from typing import Any

from numba import float32, float64, int32, int64, types, uint32, uint64

from swarmfs.kernels.counter import subkey
from swarmfs.kernels.intrinsics import intrinsic
from swarmfs.kernels.jit import helper


@intrinsic
def popcount(context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.ctpop(args[0]), context.get_value_type(types.int64))

    return types.int64(types.uint32), emit


@intrinsic
def lowest_bit(context: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.cttz(args[0], context.get_constant(types.boolean, False))
        return builder.zext(place, context.get_value_type(types.int64))

    return types.int64(word), emit


@helper
def list_bits_at(words: Any, n_words: int, places: Any) -> int:
    """Write the places of the set bits, in rising order, and return their count. Takes pointers too."""
    count = 0
    for w in range(n_words):
        word = int64(words[w])
        while word:
            places[count] = 32 * w + lowest_bit(word)
            word &= word - 1
            count += 1
    return count


@helper
def list_bits(words: Any, places: Any) -> int:
    return list_bits_at(words, len(words), places)


@helper
def live_bits(word: Any, n_bits: Any) -> Any:
    """The bits of word number `word` that are not spare."""
    return uint32((1 << min(int64(n_bits) - 32 * int64(word), 32)) - 1)


@helper
def row_key(seed: Any, stream: Any, particle: Any) -> Any:
    return subkey(subkey(seed, stream), particle)


@helper
def unit(random: Any) -> Any:
    """A float64 in [0, 1) from 64 random bits."""
    return float64(int64(random >> uint64(11))) * 2.0**-53


@helper
def fine_unit(random: Any) -> Any:
    """A float32 in [0, 1), with all 24 digits."""
    return float32(int32(random >> uint64(40))) * float32(2.0**-24)


@helper
def coarse_unit(random: Any, third: Any) -> Any:
    """One of three independent float32 numbers in [0, 1) from the same 64 random bits."""
    return float32(int32(random >> uint64(21 * third) & uint64(0x1FFFFF))) * float32(2.0**-21)


@helper
def bit_value(word: Any, bit: Any) -> Any:
    """0 or 1 as a float32."""
    return float32(1) if uint32(word) & uint32(1 << bit) else float32(0)


@helper
def clip(value: Any, limit: Any) -> Any:
    """Clip to ±limit. Tiny values become 0 before they turn subnormal, which only a GPU would flush."""
    return float32(0) if abs(value) < float32(1e-12) else min(max(value, -limit), limit)
