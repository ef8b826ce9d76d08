"""Counter-based random numbers: a draw is a hash of where it is used. counter.cuh is the twin."""

from typing import Any

from numba import uint64

from swarmfs.kernels.jit import helper


@helper
def mix(value: Any) -> Any:
    """SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    z = uint64(value) + uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@helper
def subkey(key: Any, index: Any) -> Any:
    """64 random bits for item `index` of the stream `key`. They can serve as a key in turn."""
    return mix(uint64(key) + uint64(index) * uint64(0x9E3779B97F4A7C15))


@helper
def below(random: Any, n: Any) -> Any:
    """A whole number in [0, n) from the top half of 64 random bits; n < 2**32."""
    return ((random >> uint64(32)) * uint64(n)) >> uint64(32)
