"""Scoring each distinct mask of a swarm once, for objectives that are slow."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from hashlib import blake2b

import numpy as np

from swarmfs.kernels.device import Array, Device

_DIGEST_BYTES = 16
CAPACITY = 2**16  # masks a swarm, at about 200 bytes each; the oldest are forgotten


class ScoreCache:
    def __init__(self, device: Device, n_swarms: int) -> None:
        self._device = device
        self._known: list[OrderedDict[bytes, float]] = [OrderedDict() for _ in range(n_swarms)]
        self._fresh: list[dict[bytes, float]] = []
        self.n_scored = np.zeros(n_swarms, np.int64)

    def score(self, bits: Array, running: np.ndarray, objective: Callable[[Array], Array]) -> Array:
        """The errors of `bits`, NaN for swarms that are not `running`. `commit` then stores the new ones.

        The objective gets as many masks a swarm as the neediest swarm has new; the others repeat a mask.
        """
        masks = self._device.get(bits)
        keys: list[list[bytes]] = []
        new_rows: list[dict[bytes, int]] = []
        for own, known, is_running in zip(masks, self._known, running, strict=True):
            keys.append(
                [blake2b(mask, digest_size=_DIGEST_BYTES).digest() for mask in own] if is_running else []
            )
            new_rows.append({key: row for row, key in enumerate(keys[-1]) if key not in known})
        scores: list[list[float]] = [[] for _ in keys]
        if width := max(map(len, new_rows)):
            lists = [list(new.values()) or [0] for new in new_rows]
            rows = np.array([own + own[-1:] * (width - len(own)) for own in lists])
            batch = masks[np.arange(len(masks))[:, None], rows]
            scores = self._device.get(objective(self._device.put(batch))).tolist()
        self._fresh = [dict(zip(new, own, strict=False)) for new, own in zip(new_rows, scores, strict=True)]
        errors = np.full(masks.shape[:2], np.nan)
        for swarm, (known, fresh) in enumerate(zip(self._known, self._fresh, strict=True)):
            errors[swarm, : len(keys[swarm])] = [
                fresh[key] if key in fresh else known[key] for key in keys[swarm]
            ]
        return self._device.put(errors)

    def commit(self) -> None:
        for swarm, (known, fresh) in enumerate(zip(self._known, self._fresh, strict=True)):
            known.update(fresh)
            self.n_scored[swarm] += len(fresh)
            while len(known) > CAPACITY:
                known.popitem(last=False)

    def save(self) -> dict[str, np.ndarray]:
        return {
            "keys": np.frombuffer(b"".join(b"".join(known) for known in self._known), np.uint8),
            "errors": np.array([error for known in self._known for error in known.values()]),
            "lengths": np.array([len(known) for known in self._known]),
            "n_scored": self.n_scored.copy(),
        }

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        cuts = np.cumsum(saved["lengths"])[:-1]
        keys, errors = (
            np.split(saved["keys"].reshape(-1, _DIGEST_BYTES), cuts),
            np.split(saved["errors"], cuts),
        )
        self._known = [
            OrderedDict(zip(map(bytes, own_keys), own_errors.tolist(), strict=True))
            for own_keys, own_errors in zip(keys, errors, strict=True)
        ]
        self.n_scored = saved["n_scored"].copy()
