"""From the user's `random_state` to the seeds of the counter-based generator."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np


def root_seed(random_state: Any) -> int:
    """A seed below 2**64. A generator object advances, as in scikit-learn; None reads no global generator."""
    if random_state is None:
        return secrets.randbits(64)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8), "little")
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**64:
        return int(random_state)
    raise ValueError(
        "random_state must be None, a whole number from 0 to 2**64 - 1, or a NumPy RandomState or Generator,"
        f" not {random_state!r}"
    )


def derive(seed: int, *indices: int) -> int:
    """An independent seed below 2**64 for the part of the work that `indices` (each 0 or more) name."""
    # This is SeedSequence(seed, spawn_key=indices), which takes twice as long to lay out the same words.
    words = np.array([int(seed) & 0xFFFFFFFF, int(seed) >> 32, 0, 0, *indices], np.uint32)
    low, high = np.random.SeedSequence(words).generate_state(2).tolist()
    return int(high << 32 | low)
