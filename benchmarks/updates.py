"""Moving the swarm, apart from scoring it: against NumPy and pyswarms on the CPU, and on the GPU."""

import tempfile
from contextlib import chdir
from functools import partial
from importlib.util import find_spec

import numpy as np

from benchmarks.harness import against, print_table, seconds
from benchmarks.numpy_rules import RULES, Run
from swarmfs import minimize
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import NoGpuError, open_gpu
from swarmfs.search.loop import Budget, search
from swarmfs.search.space import Space

N_PARTICLES, N_BITS, MAX_ITER = 100, 10_000, 50
# The least memory traffic of one bit update: float32 reads and writes, plus a packed bit in and out.
BYTES_AN_UPDATE = {"qpso": 0.25, "wbsca": 8.25, "bba": 8.25, "bgsa": 8.25, "bda": 8.25, "bpso": 8.25}


def trivial_cost(masks):
    """Reads only some columns, so that the time is the rule's."""
    return masks[:, ::50].sum(axis=1)


def ours(name):
    settings = {"n_particles": N_PARTICLES, "max_iter": MAX_ITER, "backend": "numba", "random_state": 0}
    return seconds(lambda: minimize(trivial_cost, N_BITS, name, **settings)) / MAX_ITER


def with_numpy(name):
    return (
        seconds(lambda: Run(N_PARTICLES, N_BITS, MAX_ITER).minimize(RULES[name], trivial_cost), 3) / MAX_ITER
    )


def with_pyswarms():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # it writes report.log where it runs
        from pyswarms.discrete import BinaryPSO

        def run():
            options = {"c1": 2, "c2": 2, "w": 1, "k": N_PARTICLES, "p": 2}
            swarm = BinaryPSO(N_PARTICLES, N_BITS, options, velocity_clamp=(-6, 6))
            swarm.optimize(trivial_cost, MAX_ITER, verbose=False)

        return seconds(run, 1, warm_up=False) / MAX_ITER


def cpu_rows():
    peers = [(name, "NumPy", partial(with_numpy, name), 3) for name in RULES]
    if find_spec("pyswarms"):
        peers.append(("bpso", "pyswarms", with_pyswarms, 10))
    for name, peer, measure, target in peers:
        own, other = ours(name), measure()
        yield name, 1e3 * own, peer, 1e3 * other, other / own, against(other / own, target)


def generation_seconds(device, name, n_swarms, n_particles, n_bits, max_iter):
    """A whole search over its generations, with errors drawn beforehand in place of an objective."""
    space, budget = Space.build(n_bits), Budget(n_particles, max_iter)
    with device.active():
        errors = list(device.put(np.random.default_rng(0).random((max_iter + 1, n_swarms, n_particles))))

    def objective(bits, typical_size, generation):
        return errors[generation]

    run = partial(search, objective, space, name, range(n_swarms), device, budget=budget, front=n_bits < 1000)
    return seconds(run, 3) / max_iter


def overhead_rows(device, names, n_swarms, target):
    for name in names:
        microseconds = 1e6 * generation_seconds(device, name, n_swarms, 20, 60, 300)
        yield name, microseconds, against(microseconds, target, at_most=True)


def copy_bandwidth(gpu):
    """Bytes read and written a second by a copy that is far larger than the cache."""
    with gpu.active():
        source, target = gpu.xp.zeros((2, 2**27), np.float32)

        def copy():
            for _ in range(20):
                gpu.xp.copyto(target, source)
            gpu.get(target[:1])

        return 20 * 2 * source.nbytes / seconds(copy)


def gpu_rows(gpu, bandwidth):
    n_swarms = 100
    for name, traffic in BYTES_AN_UPDATE.items():
        rate = (
            n_swarms
            * N_PARTICLES
            * N_BITS
            / generation_seconds(gpu, name, n_swarms, N_PARTICLES, N_BITS, 100)
        )
        yield name, rate / 1e9, rate * traffic / 1e9, f"{rate * traffic / bandwidth:.0%}"


def main_cpu() -> None:
    print_table(
        f"minimize with a trivial cost, {N_PARTICLES} particles × {N_BITS:,} bits",
        ["Algorithm", "ms a generation", "Peer", "Peer's ms", "Speed-up", "Target"],
        cpu_rows(),
    )
    print_table(
        "The loop's own cost on the CPU, 20 particles × 60 bits",
        ["Algorithm", "µs a generation", "Target"],
        overhead_rows(Cpu(1), ["qpso", "qpso-extended", "wbsca"], 1, 40),
    )


def main_gpu(gpu) -> None:
    print_table(
        f"The loop's own cost on the {gpu.model}, 30 swarms × 20 particles × 60 bits",
        ["Algorithm", "µs a generation", "Target"],
        overhead_rows(gpu, ["qpso", "wbsca", "bba", "bgsa", "bda"], 30, 300),
    )
    bandwidth = copy_bandwidth(gpu)
    print_table(
        f"Bit updates on the {gpu.model}, 100 swarms × {N_PARTICLES} particles × {N_BITS:,} bits."
        f" A copy moves {bandwidth / 1e9:,.0f} GB/s.",
        ["Algorithm", "Billion updates a second", "Least GB/s that this needs", "Share of the copy's"],
        gpu_rows(gpu, bandwidth),
    )


def main() -> None:
    main_cpu()
    try:
        gpu = open_gpu()
    except NoGpuError as error:
        print(f"\nNo GPU figures: {error}.")
    else:
        main_gpu(gpu)


if __name__ == "__main__":
    main()
