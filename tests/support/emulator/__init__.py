"""A `Cuda` device without a GPU: the real .cu source compiled by g++, under the real launch code."""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import numpy as np

from swarmfs.kernels.cuda import Cuda, define_options, read_source
from tests.support.emulator.arrays import TRAFFIC, DeviceArray, DeviceModule, count_transfer

HERE = Path(__file__).parent
BUILDS = HERE / "__pycache__"
# Any further header in this folder adds built-ins that only one family of kernels needs.
HEADERS = [HERE / "host_cuda.h", HERE / "intrinsics.h"]
HEADERS += sorted(set(HERE.glob("*.h")) - set(HEADERS))
FLAGS = "-x c++ - -std=c++17 -O1 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -w"
FLAGS += " -Wl,-Bsymbolic" * (
    sys.platform == "linux"
)  # or a kernel named like a libc function would call that
KERNEL_NAME = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\s*\(", re.DOTALL)
EXPORT = """
extern "C" bool launch_{0}(const unsigned* shape, void** args) {{ return host::launch({0}, shape, args); }}
extern "C" const char* signature_{0}() {{ return host::signature({0}); }}
"""


@cache
def build(file_name, defines):
    source, options = read_source(file_name), define_options(defines)
    headers = "".join(header.read_text() for header in HEADERS)
    library = BUILDS / f"{hashlib.sha256((headers + source + repr(options)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        BUILDS.mkdir(exist_ok=True)
        preprocess = ["g++", "-E", "-x", "c++", "-", "-DHOST_EMULATOR", *options]
        live_source = subprocess.run(preprocess, input=source, text=True, capture_output=True).stdout
        code = headers + source + "".join(map(EXPORT.format, KERNEL_NAME.findall(live_source)))
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            built = Path(folder) / "kernel.so"
            subprocess.run(["g++", *FLAGS.split(), *options, "-o", built], input=code.encode(), check=True)
            os.replace(built, library)
    # PyDLL keeps the GIL, which guards the emulator's global state.
    return ctypes.PyDLL(str(library))


def as_cell(arg):
    """The argument's bytes, and its kind as host::signature spells it."""
    if arg is None:
        return np.array(0, np.uint64), "p"
    if isinstance(arg, np.ndarray):
        assert isinstance(arg, DeviceArray), "a kernel cannot read an array on the host"
        assert arg.flags.c_contiguous, "kernels get bare pointers, so arrays must be contiguous"
        return np.array(arg.ctypes.data, np.uint64), "p"
    assert isinstance(arg, np.generic), f"{arg!r} has no exact C type"
    return np.array(arg), arg.dtype.char if arg.dtype.kind == "f" else str(arg.itemsize)


class HostFunction:
    """Stands in for a `cupy.RawKernel`, and enforces the launch limits of a real GPU."""

    shared_size_bytes = 0

    def __init__(self, library, name, launches):
        self.name, self.launch, self.launches = name, library[f"launch_{name}"], launches
        self.launch.restype = ctypes.c_bool
        signature = library[f"signature_{name}"]
        signature.restype = ctypes.c_char_p
        self.signature = signature().decode()
        self.max_dynamic_shared_size_bytes = 48 * 1024

    def __call__(self, grid, block, args, shared_mem):
        self.launches[self.name] += 1
        TRAFFIC["launches"] += 1
        x, y, z = (*grid, 1, 1)[:3]
        assert min(x, y, z) > 0 and x < 2**31 and max(y, z) < 2**16, f"{self.name}: bad grid {grid}"
        assert 0 < block[0] <= 1024 and shared_mem <= self.max_dynamic_shared_size_bytes
        cells, kinds = zip(*map(as_cell, args), strict=True)
        assert "".join(kinds) == self.signature, f"{self.name} takes {self.signature}, got {''.join(kinds)}"
        shape = (ctypes.c_uint * 5)(x, y, z, block[0], shared_mem)
        pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        assert self.launch(shape, pointers), f"{self.name} deadlocked at a barrier"


@contextmanager
def count_traffic():
    """Gives a counter, which holds the block's launches, transfers and array operations once it has ended."""
    before, counts = TRAFFIC.copy(), Counter()
    yield counts
    counts.update(TRAFFIC - before)


class Emulator(Cuda):
    def __init__(self, capability=90, memory_bytes=2**31, **limits):
        """`limits` replace those of `Cuda`, so that small inputs reach the code for large ones."""
        assert all(hasattr(Cuda, name) for name in limits)
        vars(self).update(limits)
        self.memory_bytes, self.launches = memory_bytes, Counter()
        self.xp, self.index, self.model = DeviceModule(), 0, "host emulator"
        self.capability, self.multiprocessors = capability, 2
        self.shared_bytes = (227 if capability >= 90 else 64) * 1024

    def active(self):
        return nullcontext()

    def get(self, array):
        assert isinstance(array, DeviceArray), "the array is on the host already"
        return count_transfer("read", np.array(array))

    def free_bytes(self):
        return self.memory_bytes

    def _function(self, file_name, name, defines):
        return HostFunction(build(file_name, defines), name, self.launches)
