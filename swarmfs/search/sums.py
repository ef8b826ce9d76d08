"""Which sizes a set of weighted bits can add up to. A set of sums is an integer with one bit for each sum."""

from collections.abc import Iterator

import numpy as np


def _count_weights(weights: np.ndarray) -> Iterator[tuple[int, int]]:
    distinct, counts = np.unique(weights, return_counts=True)
    return zip(distinct.tolist(), counts.tolist(), strict=True)


def _extend(sums: int, weight: int, count: int) -> int:
    """Allow up to `count` more bits of one weight. Bundles of 1, 2, 4... of them make every number."""
    bundle = 1
    while count:
        bundle = min(bundle, count)
        sums |= sums << (bundle * weight)
        count, bundle = count - bundle, 2 * bundle
    return sums


def _all_sums(weights: np.ndarray) -> int:
    sums = 1
    for weight, count in _count_weights(weights):
        sums = _extend(sums, weight, count)
    return sums


def reachable(weights: np.ndarray, low: int, high: int) -> np.ndarray:
    """The sums of subsets of `weights` that lie in low..high, rising."""
    sums = _all_sums(weights)
    as_bytes = np.frombuffer(sums.to_bytes(sums.bit_length() // 8 + 1, "little"), np.uint8)
    found = np.flatnonzero(np.unpackbits(as_bytes, bitorder="little"))
    return found[(found >= low) & (found <= high)]


def first_subset(weights: np.ndarray, total: int) -> np.ndarray:
    """The subset (as booleans) with the reachable sum `total` that prefers earlier entries to later ones."""
    chosen, candidates = np.zeros(len(weights), bool), np.arange(len(weights))
    while total:
        # Bisect for the longest run of candidates that the ones after it can complete.
        own = weights[candidates]
        running = np.cumsum(own)
        taken, most = 0, int(np.searchsorted(running, total, side="right"))
        probe = most
        while taken < most:
            left = total - int(running[probe - 1])
            if left == 0 or _all_sums(own[probe:]) >> left & 1:
                taken = probe
            else:
                most = probe - 1
            probe = (taken + most + 1) // 2
        chosen[candidates[:taken]] = True
        total -= int(own[:taken].sum())
        if total:  # the next candidate cannot be used, so neither can a later one of its weight
            candidates = candidates[taken:][own[taken:] != own[taken]]
    return chosen
