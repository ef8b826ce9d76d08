"""Moves of the real velocities and positions behind the bits, in place. steps.cu is the twin.

Reals are float32 [swarms, particles, words, 32]. Items are masks, unless stated.
"""

import math
from typing import Any

import numpy as np
from numba import float32, uint32

from swarmfs.kernels.bits.words import bit_value, clip, coarse_unit, live_bits, row_key
from swarmfs.kernels.counter import subkey
from swarmfs.kernels.intrinsics import local_array
from swarmfs.kernels.jit import helper
from swarmfs.kernels.twin import twin


@helper
def _wave(share: Any) -> Any:
    """sin over [-π/2, π/2). The sine or the cosine of a uniform angle has this same distribution."""
    angle = (share - float32(0.5)) * float32(math.pi)
    square = angle * angle
    series = float32(1 / 120) + square * (float32(-1 / 5040) + square * float32(1 / 362880))
    return angle * (float32(1) + square * (float32(-1 / 6) + square * series))


@twin("bits/steps.cu")
def sine_cosine(
    start: int, stop: int, positions: Any, leader: Any, reach: float, bound: float,
    seeds: Any, stream: int, n_particles: int, n_bits: int,
) -> None:  # fmt: skip
    """z += reach · sin θ · |σ · leader − z|, with σ uniform in [0, 2)."""
    for row in range(start, stop):
        swarm, particle = row // n_particles, row % n_particles
        key = row_key(seeds[swarm], stream, particle)
        for word in range(positions.shape[2]):
            for bit in range(32):
                random, position = subkey(key, 32 * word + bit), positions[swarm, particle, word, bit]
                gap = abs(float32(2) * coarse_unit(random, 1) * leader[swarm, 0, word, bit] - position)
                position += float32(reach) * _wave(coarse_unit(random, 0)) * gap
                positions[swarm, particle, word, bit] = clip(position, float32(bound))


@twin("bits/steps.cu")
def accelerate(
    start: int, stop: int, velocities: Any, bits: Any, personal: Any, best: Any,
    inertia: float, to_personal: float, to_best_base: float, to_best: float, limit: float,
    seeds: Any, stream: int, n_particles: int, n_bits: int,
) -> None:  # fmt: skip
    """v = inertia · v + to_personal · U · (personal − x) + (to_best_base + to_best · U) · (best − x)."""
    for row in range(start, stop):
        swarm, particle = row // n_particles, row % n_particles
        key = row_key(seeds[swarm], stream, particle)
        for word in range(velocities.shape[2]):
            own, own_best = bits[swarm, particle, word], personal[swarm, particle, word]
            leader = best[swarm, 0, word]
            for bit in range(32):
                random, here = subkey(key, 32 * word + bit), bit_value(own, bit)
                personal_pull = float32(to_personal) * coarse_unit(random, 0)
                best_pull = float32(to_best_base) + float32(to_best) * coarse_unit(random, 1)
                velocity = float32(inertia) * velocities[swarm, particle, word, bit]
                velocity += personal_pull * (bit_value(own_best, bit) - here)
                velocity += best_pull * (bit_value(leader, bit) - here)
                velocities[swarm, particle, word, bit] = clip(velocity, float32(limit))


@twin("bits/steps.cu")
def fly_in_flock(
    start: int, stop: int, steps: Any, bits: Any, food: Any, enemy: Any, draws: Any,
    inertia: float, social: float, limit: float, n_particles: int, n_words: int,
) -> None:  # fmt: skip
    """The dragonfly step; `draws` are each swarm's four uniform numbers. Items are (swarm, word)."""
    sums = np.empty((2, 32), np.float32)
    others = float32(n_particles - 1)
    for item in range(start, stop):
        swarm, word = item // n_words, item % n_words
        # Separation is cohesion times 1 - n_particles, so one weight serves both.
        to_centre = float32(2 * social * (draws[swarm, 2] - (n_particles - 1) * draws[swarm, 0])) / others
        to_align, to_food = float32(2 * social * draws[swarm, 1]) / others, float32(2 * draws[swarm, 3])
        best, worst = food[swarm, 0, word], enemy[swarm, 0, word]
        for bit in range(32):
            sums[0, bit] = sums[1, bit] = 0
        for particle in range(n_particles):
            own = bits[swarm, particle, word]
            for bit in range(32):
                sums[0, bit] += bit_value(own, bit)
                sums[1, bit] += steps[swarm, particle, word, bit]
        for particle in range(n_particles):
            own = bits[swarm, particle, word]
            for bit in range(32):
                here, old = bit_value(own, bit), steps[swarm, particle, word, bit]
                step = float32(inertia) * old + to_centre * (sums[0, bit] - float32(n_particles) * here)
                step += to_align * (sums[1, bit] - old) + to_food * (bit_value(best, bit) - here)
                step += float32(social) * (bit_value(worst, bit) + here)
                steps[swarm, particle, word, bit] = clip(step, float32(limit))


@twin("bits/steps.cu")
def column_means(start: int, stop: int, out: Any, reals: Any, n_particles: int, n_words: int) -> None:
    """[swarms, 1, words, 32], summed in the particles' order. Items are (swarm, word)."""
    sums = local_array(32, float32)
    for item in range(start, stop):
        swarm, word = item // n_words, item % n_words
        for bit in range(32):
            sums[bit] = 0
        for particle in range(n_particles):
            for bit in range(32):
                sums[bit] += reals[swarm, particle, word, bit]
        for bit in range(32):
            out[swarm, 0, word, bit] = sums[bit] / float32(n_particles)


@twin("bits/steps.cu")
def chase(
    start: int, stop: int, out: Any, positions: Any, velocities: Any, means: Any, winners: Any, losers: Any,
    to_mean: float, n_particles: int, seeds: Any, stream: int, n_pairs: int, n_bits: int,
) -> None:  # fmt: skip
    """Move each loser toward its winner and the mean, within ±0.5; `out` gets its signs. Items are pairs."""
    for row in range(start, stop):
        swarm, pair = row // n_pairs, row % n_pairs
        key, winner, loser = row_key(seeds[swarm], stream, pair), winners[swarm, pair], losers[swarm, pair]
        for word in range(out.shape[2]):
            positive = uint32(0)
            for bit in range(32):
                random, position = subkey(key, 32 * word + bit), positions[swarm, loser, word, bit]
                velocity = coarse_unit(random, 0) * velocities[swarm, loser, word, bit]
                velocity += coarse_unit(random, 1) * (positions[swarm, winner, word, bit] - position)
                velocity += (
                    float32(to_mean) * coarse_unit(random, 2) * (means[swarm, 0, word, bit] - position)
                )
                velocities[swarm, loser, word, bit] = clip(velocity, float32(np.inf))
                positions[swarm, loser, word, bit] = position = clip(position + velocity, float32(0.5))
                positive = uint32(positive | uint32(position > float32(0)) << bit)
            out[swarm, pair, word] = positive & live_bits(word, n_bits)
