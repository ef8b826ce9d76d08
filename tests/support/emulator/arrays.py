"""NumPy arrays that refuse, as CuPy's do, to be mixed with arrays on the host."""

from collections import Counter
from functools import partial

import numpy as np

# What all emulators have done so far. CuPy launches about one kernel for each of the "array operations".
TRAFFIC = Counter()
_WAITS_FOR_ITS_SIZE = ("nonzero", "flatnonzero", "unique", "bincount")


def count_transfer(kind, array):
    """`kind` is "upload" or "read"."""
    TRAFFIC.update({f"{kind}s": 1, f"{kind} bytes": array.nbytes})
    return array


def refuse_host_arrays(values, operation):
    for value in values:
        if isinstance(value, list | tuple):
            refuse_host_arrays(value, operation)
        elif type(value) is np.ndarray and value.ndim:
            raise TypeError(f"{operation} mixes a host array with device arrays")


def on_host(value):
    if isinstance(value, list | tuple):
        return type(value)(map(on_host, value))
    return value.view(np.ndarray) if isinstance(value, DeviceArray) else value


def on_device(value):
    if isinstance(value, tuple):
        return tuple(map(on_device, value))
    return np.asarray(value).view(DeviceArray) if isinstance(value, np.ndarray | np.generic) else value


def call_on_device(function, args, options):
    name = getattr(function, "__name__", function)
    refuse_host_arrays([*args, *options.values()], name)
    TRAFFIC.update({"array operations": 1, "reads": name in _WAITS_FOR_ITS_SIZE})
    return on_device(function(*on_host(args), **{name: on_host(value) for name, value in options.items()}))


def _apply_at(ufunc, array, *args):
    """CuPy 14.0 takes no int64. Its float64 minimum and maximum round to float32, and its float sums vary."""
    if array.dtype not in (np.int32, np.uint32, np.uint64):
        raise TypeError(f"CuPy's {ufunc.__name__}.at cannot be relied on for {array.dtype}")
    return call_on_device(ufunc.at, (array, *args), {})


def _reading(method):
    return lambda self, *args: method(count_transfer("read", on_host(self)), *args)


def _count_indexing(index):
    arrays = [part for part in (index if isinstance(index, tuple) else (index,)) if np.ndim(part)]
    TRAFFIC["array operations"] += bool(arrays)
    for part in arrays:
        if not isinstance(part, DeviceArray):
            count_transfer("upload", np.asarray(part))
        elif part.dtype == bool:
            TRAFFIC["reads"] += 1


class DeviceArray(np.ndarray):
    __bool__, __int__, __float__, item, tolist = (
        _reading(getattr(np.ndarray, name)) for name in ("__bool__", "__int__", "__float__", "item", "tolist")
    )

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return call_on_device(getattr(ufunc, method), args, options)

    def __array_function__(self, function, types, args, options):
        return call_on_device(function, args, options)

    def __getitem__(self, index):
        _count_indexing(index)
        return super().__getitem__(index)

    def __setitem__(self, index, value):
        refuse_host_arrays([value], "assignment")
        _count_indexing(index)
        super().__setitem__(index, value)

    def take(self, *args, **options):
        return call_on_device(np.take, (self, *args), options)


class DeviceModule:
    """Stands in for the `cupy` module."""

    ndarray = DeviceArray

    def __getattr__(self, name):
        found = getattr(np, name)
        if isinstance(found, type) or not callable(found):
            return found
        if name in ("array", "asarray"):  # these upload
            return lambda *args, **options: on_device(count_transfer("upload", np.array(*args, **options)))

        def function(*args, **options):
            return call_on_device(found, args, options)

        if isinstance(found, np.ufunc):
            function.at = partial(_apply_at, found)
        return function
