"""NumPy's arrays as the native module takes and gives them."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import InputError


class Lent(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    elements: NDArray[np.uint8] | list[str]


def lend(name: str, value: ArrayLike, wanted: str | None = None) -> Lent:
    """Copies only an array that is not row-major, aligned and in this machine's byte order.

    A list or a number has no type of its own, and takes the one that is `wanted`.
    """
    try:
        has_type = hasattr(value, "dtype") or wanted is None
        array = np.asarray(value, None if has_type else numpy_type(str(wanted)))
        if array.dtype.kind in "OSTU":
            return Lent(name, "object", array.shape, [text(element) for element in array.flat])
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"`{name}` is not a tensor: {error}") from None

    dense = np.require(array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), ["C", "A"])
    return Lent(name, array.dtype.name, array.shape, dense.reshape(-1).view(np.uint8))


def text(element: object) -> str:
    if isinstance(element, bytes):
        return element.decode()
    if not isinstance(element, str):
        raise TypeError(f"expected strings, not {type(element).__name__}")
    return element


def numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        # NumPy knows this type only once that package, which comes with `onnx`, has registered it.
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


class Owner:
    """Shows NumPy the bytes of a block, and keeps the block alive as the array's base."""

    def __init__(self, block: _native.Block) -> None:
        self.block = block
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (block.size,),
            "data": (block.address, False),
        }


def adopt(block: _native.Block) -> NDArray[Any]:
    dtype, shape, strings = block.describe()
    if strings is not None:
        return np.array(strings, object).reshape(shape)
    return np.asarray(Owner(block)).view(numpy_type(dtype)).reshape(shape)
