"""How much subsets agree."""

import numpy as np


def nogueira_stability(masks: np.ndarray) -> float:
    """1 for identical masks, and 0 on average for random ones (Nogueira, Sechidis and Brown, 2018).

    `masks` is bool [subsets, columns]. One subset has no stability, and gives NaN.
    """
    masks = np.asarray(masks, bool)
    if len(masks) < 2:
        return float("nan")
    share = masks.mean()
    if share in (0, 1):
        return 1.0
    return float(1 - masks.var(axis=0, ddof=1).mean() / (share * (1 - share)))
