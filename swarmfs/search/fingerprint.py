"""Digests of data and settings that are the same in every process."""

import hashlib
import re
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

_CELLS_PER_BLOCK = 1 << 20
_SCALARS = str | bytes | int | float | None


def fingerprint(value: Any) -> str:
    return hashlib.sha256(repr(_plain(value, ())).encode()).hexdigest()[:24]


def _digest_numbers(array: np.ndarray) -> str:
    """By value, whatever the type and the order in memory, and with no copy of the whole."""
    digest = hashlib.sha256()
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for block in np.nditer(
        array, flags, op_dtypes=["f8"], order="C", casting="unsafe", buffersize=_CELLS_PER_BLOCK
    ):
        digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest()


def _plain(value: Any, within: tuple[int, ...]) -> Any:
    """A form whose repr is complete: no addresses, and nothing abridged. `within` breaks cycles."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _SCALARS):
        return value
    if id(value) in within:
        return ...
    plain = partial(_plain, within=(*within, id(value)))
    if isinstance(value, np.ndarray):
        return (value.shape, _digest_numbers(value)) if value.dtype.kind in "biuf" else plain(value.tolist())
    if isinstance(value, dict):
        return sorted((repr(plain(key)), repr(plain(item))) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(plain(item)) for item in value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return getattr(value, "__qualname__", type(value).__qualname__), plain(_contents(value))


def _contents(value: Any) -> Any:
    if sparse.issparse(value):
        rows = value.tocsr()
        return rows.shape, rows.data, rows.indices, rows.indptr
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, FunctionType):  # all lambdas have one name
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        constants = [item for item in captured if isinstance(item, _SCALARS | tuple | FunctionType)]
        return value.__code__, value.__defaults__, value.__kwdefaults__, constants
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type | ModuleType):
        return value.__name__
    if hasattr(value, "get_params"):
        return value.get_params(deep=False)
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    return getattr(value, "__dict__", None) or re.sub(r" at 0x\w+", "", repr(value))
