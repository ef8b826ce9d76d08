"""Sorting along the last axis. CuPy's sort is stable, so ties go to the earlier entry on both devices."""

from typing import Any

import numpy as np

from swarmfs.kernels.device import Array


def best_first(merits: Array, xp: Any = np) -> Array:
    """The entries' indices, by falling merit."""
    if not merits.size:
        return xp.zeros(merits.shape, np.int64)
    return xp.argsort(0.0 - merits, axis=-1, kind="stable")  # unlike `-merits`, this never gives -0.0


def places_in(orders: Array, xp: Any = np) -> Array:
    """Where each index is in its order."""
    places = xp.empty(orders.shape, np.int64)
    if orders.size:
        xp.put_along_axis(places, orders, xp.arange(orders.shape[-1]), -1)
    return places


def rank(merits: Array, xp: Any = np) -> Array:
    """0 for the greatest."""
    return places_in(best_first(merits, xp), xp)
