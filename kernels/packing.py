"""The packed bit matrix: bit j of a mask is bit j % 32 of its uint32 word j // 32. Spare bits are 0."""

from typing import Any

import numpy as np


def count_words(n_bits: int) -> int:
    return (n_bits + 31) // 32


def pack(masks: np.ndarray) -> np.ndarray:
    """bool [..., n_bits] -> uint32 [..., words], on the host."""
    packed = np.zeros((*masks.shape[:-1], 4 * count_words(masks.shape[-1])), np.uint8)
    packed[..., : (masks.shape[-1] + 7) // 8] = np.packbits(masks, axis=-1, bitorder="little")
    return packed.view(np.uint32)


def pack_on_device(masks: Any, xp: Any) -> Any:
    """`pack` for an array of the module `xp`. CuPy's `packbits` takes no axis."""
    padded = xp.zeros((*masks.shape[:-1], count_words(masks.shape[-1]), 32), np.uint32)
    padded.reshape(*masks.shape[:-1], -1)[..., : masks.shape[-1]] = masks
    return (padded << xp.arange(32, dtype=np.uint32)).sum(axis=-1, dtype=np.uint32)


def unpack(bits: np.ndarray, n_bits: int) -> np.ndarray:
    """uint32 [..., words] -> bool [..., n_bits], on the host."""
    as_bytes = np.ascontiguousarray(bits).view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, count=n_bits, bitorder="little").view(bool)
