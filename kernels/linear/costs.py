"""Rough times on one core, in round figures from timings of the numba kernel with AVX2."""

from swarmfs.kernels.linear.plan import LinearSettings, Method, count_outputs


def fit_ns(
    settings: LinearSettings, n_queries: float, n_references: float, size: float, n_outputs: int
) -> float:
    """Roughly one core's time for one mask and job, with the cross products at hand."""
    side = min(size, n_references) + 4
    cost = 300 + side**3 / 100 + side**2 * n_outputs / 2 + n_queries * side * (2 + n_outputs) / 10
    if size > n_references:
        cost += side * (side + n_queries) * (size + side) / 30
    if settings.setting < 0:
        cost += 1000 + side**3 / 12
    if settings.method == Method.LOGISTIC:
        cost += n_references * (n_outputs * (side + 20) * 2 + side**2 / 40)
    if settings.method == Method.PLS:
        cost += min(side, settings.n_components or 10) * (side**2 / 12 + 100 * n_outputs**2)
    return cost


def products_ns(n_rows: float, size: float) -> float:
    return n_rows * (size + 12) ** 2 / 45


def job_ns(
    settings: LinearSettings, n_queries: float, n_references: float, size: float, n_classes: int
) -> float:
    """With the rows read for each mask, as in a search that samples them."""
    reading = products_ns(n_references, min(size, n_references))
    return reading + fit_ns(settings, n_queries, n_references, size, count_outputs(n_classes))
