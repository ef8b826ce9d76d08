"""Whole-word operations on the packed bit matrix, uint32 [swarms, particles, words]. bits.cu is the twin.

Items are masks, unless stated. An array with `n_other` rows a swarm has one for every particle, or one that
they share. Draws come from `seeds` [swarms] and `stream`, which names the generation and the purpose.
"""

import math
from typing import Any

from numba import int64, uint32, uint64

from swarmfs.kernels.bit_words import live_bits, popcount, row_key, unit
from swarmfs.kernels.counter import below, subkey
from swarmfs.kernels.jit import helper
from swarmfs.kernels.twin import twin


@helper
def _logarithm(value: Any) -> Any:
    """ln by its atanh series. A library's log may round differently on a GPU."""
    fraction, exponent = math.frexp(value)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    series = 0.0
    for power in range(25, 0, -2):
        series = series * (ratio * ratio) + 1.0 / power
    return 2.0 * ratio * series + exponent * 0.6931471805599453


@helper
def _biased_word(key: Any, rate: Any) -> Any:
    """32 bits, each set with probability `rate`.

    Every bit compares a uniform number with `rate`, one binary digit at a time. A round settles half of the
    bits still open, so a word takes about six draws.
    """
    if rate >= 1.0:
        return uint32(0xFFFFFFFF)
    digits = uint32(int64(rate * 2.0**32) if rate > 0.0 else 0)
    chosen, unsettled, turn = uint32(0), uint32(0xFFFFFFFF), 0
    while digits and unsettled:
        settled = unsettled & uint32(subkey(key, turn))
        chosen = uint32(chosen | settled * (digits >> 31))
        unsettled = uint32(unsettled ^ settled)
        digits = uint32(digits << 1)
        turn += 1
    return chosen


@twin("bits.cu")
def draw(start: int, stop: int, out: Any, exponential: int, seeds: Any, stream: int, count: int) -> None:
    """Fill float64 [swarms, count] with uniform or unit exponential numbers. Items are swarms."""
    for swarm in range(start, stop):
        key = subkey(seeds[swarm], stream)
        for index in range(count):
            value = unit(subkey(key, index))
            out[swarm, index] = -_logarithm(1.0 - value) if exponential else value


@twin("bits.cu")
def blend(
    start: int, stop: int, out: Any, bits: Any, other: Any, n_other: int, invert: int,
    rates: Any, n_rates: int, scale: float, seeds: Any, stream: int, n_particles: int, n_bits: int,
) -> None:  # fmt: skip
    """Take each bit from `other` (inverted, on request) with probability `scale * rates`."""
    for row in range(start, stop):
        swarm, particle = row // n_particles, row % n_particles
        key = row_key(seeds[swarm], stream, particle)
        rate = scale * rates[swarm, min(particle, n_rates - 1)]
        for word in range(out.shape[2]):
            own = bits[swarm, particle, word]
            differing = (own ^ other[swarm, min(particle, n_other - 1), word] ^ -invert) & live_bits(
                word, n_bits
            )
            if differing:
                own = uint32(own ^ (differing & _biased_word(subkey(key, word), rate)))
            out[swarm, particle, word] = own


@twin("bits.cu")
def cross_once(
    start: int, stop: int, out: Any, bits: Any, other: Any, n_other: int,
    seeds: Any, stream: int, n_particles: int, n_bits: int,
) -> None:  # fmt: skip
    """One-point crossover: a cut in 1..n_bits - 1, and either child."""
    for row in range(start, stop):
        swarm, particle = row // n_particles, row % n_particles
        random = row_key(seeds[swarm], stream, particle)
        cut, side = 1 + int64(below(random, n_bits - 1)), -int64(random & uint64(1))
        for word in range(out.shape[2]):
            taken = live_bits(word, max(cut, 32 * word)) ^ side
            own = bits[swarm, particle, word]
            out[swarm, particle, word] = own ^ (
                taken & (own ^ other[swarm, min(particle, n_other - 1), word])
            )


@twin("bits.cu")
def majority(
    start: int, stop: int, out: Any, bits: Any, seeds: Any, stream: int, n_particles: int, n_words: int
) -> None:
    """Each column's more common bit, [swarms, 1, words]; a coin settles a tie. Items are (swarm, word)."""
    for item in range(start, stop):
        swarm, word = item // n_words, item % n_words
        coins = uint32(row_key(seeds[swarm], stream, word))
        winners = 0
        for bit in range(16):
            counts = 0  # of two columns at once, one in each half
            for particle in range(n_particles):
                pair = int64(bits[swarm, particle, word]) >> bit
                counts += (pair & 1) | (pair & 0x10000) << 16
            winners |= (2 * (counts & 0xFFFFFFFF) + (coins >> bit & 1) > n_particles) << bit
            winners |= (2 * (counts >> 32) + (coins >> (bit + 16) & 1) > n_particles) << (bit + 16)
        out[swarm, 0, word] = winners


@twin("bits.cu")
def hamming(
    start: int, stop: int, out: Any, bits: Any, other: Any, n_other: int, n_particles: int, n_words: int
) -> None:
    """How many bits differ, as float64 [swarms, particles]."""
    for row in range(start, stop):
        swarm, particle = row // n_particles, row % n_particles
        partner, count = min(particle, n_other - 1), 0
        for word in range(n_words):
            count += popcount(uint32(bits[swarm, particle, word] ^ other[swarm, partner, word]))
        out[swarm, particle] = count


@twin("bits.cu")
def keep_better(
    start: int, stop: int, kept: Any, kept_costs: Any, rows: Any, costs: Any, ties: int,
    n_kept: int, n_rivals: int, n_words: int,
) -> None:  # fmt: skip
    """Each kept row meets its `n_rivals` rows, and the lowest cost stays. Items are kept rows.

    A rival whose cost is NaN never wins; a kept row whose cost is NaN loses to any other.
    """
    for item in range(start, stop):
        swarm, place = item // n_kept, item % n_kept
        lowest, winner = kept_costs[swarm, place], -1
        for rival in range(place * n_rivals, (place + 1) * n_rivals):
            cost = costs[swarm, rival]
            if cost < lowest or (ties and cost == lowest) or (lowest != lowest and cost == cost):
                lowest, winner = cost, rival
        if winner >= 0:
            kept_costs[swarm, place] = lowest
            for word in range(n_words):
                kept[swarm, place, word] = rows[swarm, winner, word]
