"""A CUDA GPU as a device: our .cu files, compiled by CuPy on first use."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import numpy as np

OLDEST_CAPABILITY = 75
# The compiler must not fuse a*b+c on its own, or the twins would round differently. Write fmaf where meant.
COMPILE_OPTIONS = ("-std=c++17", "--fmad=false")
_DEFAULT_SHARED_BYTES = 48 * 1024
_ALIGNMENT = 256  # bytes, as of memory that CUDA allocates
_MOST_JOINED_BYTES = 1 << 20  # with more, the copy on the host costs more than the transfers that it saves
_as_int32 = lru_cache(maxsize=1024)(np.int32)  # making a NumPy scalar is slow beside a launch

Defines = tuple[tuple[str, int], ...]


def read_source(file_name: str) -> str:
    """A .cu file with our headers joined in, since CuPy's cache ignores the contents of included files."""
    joined: set[str] = set()

    def expand(name: str) -> str:
        if name in joined:
            return ""
        joined.add(name)
        text = files("swarmfs.kernels").joinpath(name).read_text(encoding="utf-8")
        return re.sub(r'^#include "(.+)"$', lambda match: expand(match[1]), text, flags=re.MULTILINE)

    return expand(file_name)


def define_options(defines: Defines) -> tuple[str, ...]:
    return tuple(f"-D{name}={value}" for name, value in defines)


@cache
def _compiled(index: int, file_name: str, name: str, defines: Defines) -> Any:
    import cupy

    with cupy.cuda.Device(index):
        options = COMPILE_OPTIONS + define_options(defines)
        return cupy.RawModule(code=read_source(file_name), options=options).get_function(name)


class Cuda:
    """One GPU. Use its arrays and kernels inside `with device.active()`."""

    name = "cuda"
    l1_bytes = 1 << 17
    # What a launch aims to stay under. A GPU that drives a display kills a launch after 2 s.
    longest_launch_s = 0.1

    def __init__(self, index: int = 0) -> None:
        import cupy

        self.xp: Any = cupy
        self.index = index
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.model: str = properties["name"].decode()
        self.capability: int = 10 * properties["major"] + properties["minor"]
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.shared_bytes: int = properties["sharedMemPerBlockOptin"]

    def active(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.index)

    def put(self, array: Any) -> Any:
        """A contiguous array on the device. One that is there already is not moved."""
        if isinstance(array, self.xp.ndarray):
            return self.xp.ascontiguousarray(array)
        return self.xp.asarray(np.ascontiguousarray(array))

    def put_all(self, *arrays: np.ndarray) -> list[Any]:
        """Several host arrays in one transfer, since a small one costs as much as a launch."""
        parts, starts = [np.ascontiguousarray(array) for array in arrays], [0]
        for part in parts:
            starts.append(starts[-1] + -(-part.nbytes // _ALIGNMENT) * _ALIGNMENT)
        if starts[-1] > _MOST_JOINED_BYTES:
            return [self.put(part) for part in parts]
        joined = np.zeros(starts[-1], np.uint8)
        for part, start in zip(parts, starts, strict=False):
            joined[start : start + part.nbytes] = part.ravel().view(np.uint8)
        moved = self.put(joined)
        return [
            moved[start : start + part.nbytes].view(part.dtype).reshape(part.shape)
            if part.size
            else self.xp.empty(part.shape, part.dtype)
            for part, start in zip(parts, starts, strict=False)
        ]

    def get(self, array: Any) -> np.ndarray:
        return array.get()

    def free_bytes(self) -> int:
        """The driver's free memory, plus the blocks that the allocator in use keeps for reuse."""
        with self.active():
            # Importing cuML swaps CuPy's pool for a plain function, and the old pool's blocks are then lost.
            pool = getattr(self.xp.cuda.get_allocator(), "__self__", None)
            cached = pool.free_bytes() if pool is not None and hasattr(pool, "free_bytes") else 0
            return int(self.xp.cuda.Device(self.index).mem_info[0] + cached)

    def kernel(self, file_name: str, name: str, **defines: int) -> Callable[..., None]:
        """Returns `launch(grid, threads, *args, shared=0)`; keep it rather than ask again in a hot loop.

        Arguments are contiguous device arrays, None for a null pointer, Python ints (passed as `int`)
        and NumPy scalars of the exact C type. `shared` is the dynamic shared memory in bytes.
        """
        function = self._function(file_name, name, tuple(defines.items()))
        allowed = _DEFAULT_SHARED_BYTES // 2  # the kernel's static shared memory counts too

        def launch(grid: int | tuple[int, ...], threads: int, *args: Any, shared: int = 0) -> None:
            nonlocal allowed
            if shared > allowed:  # asking the driver takes microseconds, so it is asked once
                allowed = self.shared_bytes - function.shared_size_bytes
                function.max_dynamic_shared_size_bytes = allowed
            if int in map(type, args):
                args = tuple([_as_int32(arg) if type(arg) is int else arg for arg in args])
            function(grid if isinstance(grid, tuple) else (grid,), (threads,), args, shared_mem=shared)

        return launch

    def _function(self, file_name: str, name: str, defines: Defines) -> Any:
        return _compiled(self.index, file_name, name, defines)
