"""Attraction between the masks of a swarm. gravity.cu is the twin."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, types, uint32

from swarmfs.kernels.bits.words import bit_value, clip, coarse_unit, popcount, row_key, unit
from swarmfs.kernels.counter import subkey
from swarmfs.kernels.intrinsics import intrinsic, local_array
from swarmfs.kernels.jit import helper
from swarmfs.kernels.twin import twin

_FLOATS = ir.VectorType(ir.FloatType(), 32)


@intrinsic
def _add_where(context: Any, totals: Any, word: Any, amount: Any) -> Any:
    """Add `amount` to those of 32 float32 `totals` whose bit is set, as one masked vector operation."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(args[0], _FLOATS.as_pointer())
        flags = builder.bitcast(args[1], ir.VectorType(ir.IntType(1), 32))
        single = builder.insert_element(_FLOATS(None), args[2], ir.IntType(32)(0))
        amounts = builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), 32)(None))
        old = builder.load(address, align=4)
        builder.store(builder.select(flags, builder.fadd(old, amounts), old), address, align=4)

    return types.void(totals, types.uint32, types.float32), emit


@helper
def _raw_mass(cost: Any, best: Any, worst: Any) -> Any:
    if not math.isfinite(cost):
        return 0.0
    return (worst - cost) / (worst - best) if worst > best else 1.0


@twin("bits/gravity.cu")
def weigh(start: int, stop: int, masses: Any, costs: Any, n_attracting: int, n_particles: int) -> None:
    """Masses that fall with cost and sum to 1; then only the `n_attracting` lowest costs keep theirs.

    The lower row wins a tie, and an infinite cost has no mass. Items are swarms.
    """
    for swarm in range(start, stop):
        best, worst, total = math.inf, -math.inf, 0.0
        for particle in range(n_particles):
            if math.isfinite(costs[swarm, particle]):
                best, worst = min(best, costs[swarm, particle]), max(worst, costs[swarm, particle])
        for particle in range(n_particles):
            total += _raw_mass(costs[swarm, particle], best, worst)
        for particle in range(n_particles):
            cost, rank = costs[swarm, particle], 0
            for other in range(n_particles):
                rank += (costs[swarm, other] < cost) | ((costs[swarm, other] == cost) & (other < particle))
            attracts = rank < n_attracting and total > 0.0
            masses[swarm, particle] = _raw_mass(cost, best, worst) / total if attracts else 0.0


@twin("bits/gravity.cu")
def pair_pulls(
    start: int, stop: int, pulls: Any, bits: Any, masses: Any, gravity: float,
    seeds: Any, stream: int, n_particles: int, n_bits: int,
) -> None:  # fmt: skip
    """pulls[swarm, i, j] = gravity · U · mass j / (Hamming distance + 1), as float32. Items are masks."""
    for row in range(start, stop):
        swarm, particle = row // n_particles, row % n_particles
        key = row_key(seeds[swarm], stream, particle)
        for other in range(n_particles):
            pull = 0.0
            if masses[swarm, other] > 0.0:
                distance = 1
                for word in range(bits.shape[2]):
                    distance += popcount(uint32(bits[swarm, particle, word] ^ bits[swarm, other, word]))
                pull = gravity * unit(subkey(key, other)) * masses[swarm, other] / distance
            pulls[swarm, particle, other] = clip(float32(pull), float32(math.inf))


@twin("bits/gravity.cu")
def attract(
    start: int, stop: int, velocities: Any, bits: Any, pulls: Any, limit: float,
    seeds: Any, stream: int, n_particles: int, n_bits: int,
) -> None:  # fmt: skip
    """v = U · v + Σ_j pulls[i, j] · (x_j − x_i), summed in the order of j. Items are masks."""
    totals, attracting = local_array(32, float32), np.empty(n_particles, np.uint32)
    for row in range(start, stop):
        swarm, particle = row // n_particles, row % n_particles
        key = row_key(seeds[swarm], stream, particle)
        n_attracting = 0
        for other in range(n_particles):
            attracting[n_attracting] = other
            n_attracting += pulls[swarm, particle, other] != 0
        for word in range(bits.shape[2]):
            own = bits[swarm, particle, word]
            for bit in range(32):
                totals[bit] = 0
            for index in range(n_attracting):
                source = attracting[index]
                _add_where(totals, uint32(own ^ bits[swarm, source, word]), pulls[swarm, particle, source])
            for bit in range(32):
                velocity = (
                    coarse_unit(subkey(key, 32 * word + bit), 0) * velocities[swarm, particle, word, bit]
                )
                velocity += totals[bit] * (float32(1) - float32(2) * bit_value(own, bit))
                velocities[swarm, particle, word, bit] = clip(velocity, float32(limit))
