"""The command line's wall time, from an empty kernel cache and from a full one."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import against, print_table, seconds

ONE_GENERATION = ["select", "--example", "--max-iter", "1"]


def rows(cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache}

    def row(name, arguments, target, repeats=3):
        command = [sys.executable, "-m", "swarmfs", *arguments]
        taken = seconds(
            lambda: subprocess.run(command, env=environment, check=True, capture_output=True), repeats, False
        )
        return name, taken, against(taken, target, at_most=True)

    yield row("`--help`", ["--help"], 0.3)
    yield row("One generation, first run", ONE_GENERATION, 30, repeats=1)
    yield row("One generation, after that", ONE_GENERATION, 2)
    yield row("The README's example, held-out score included", ["select", "--example"], 15, repeats=1)


def main():
    with tempfile.TemporaryDirectory() as cache:
        print_table("The command line", ["Command", "Seconds", "Target"], rows(cache))


if __name__ == "__main__":
    main()
