"""NumPy, whose arrays are on the host."""

from typing import Any

import numpy as np

from kops import _dlpack, _native
from kops._errors import InvalidError
from kops._frameworks.base import Array, DType, Framework, Shape, narrow_float


class NumPy(Framework):
    # What native/numpy.cpp reads.
    plain_types = (np.ndarray,)
    float_types = (np.dtype(np.float16), None, np.dtype(np.float32), np.dtype(np.float64))
    allocate = staticmethod(np.empty)

    def __init__(self, example: Array) -> None:
        super().__init__(example)
        self.knows_stream = True
        _native.adopt_numpy(self)

    def namespace(self, like: Array) -> Any:
        return np

    def find_dtype(self, like: Array, name: str) -> DType | None:
        return np.bool_ if name == "bool" else getattr(np, name, None) or narrow_float(name)

    def empty(self, like: Array, shape: Shape, dtype: DType) -> Array:
        return np.empty(shape, dtype)

    def zeros(self, like: Array, shape: Shape, dtype: DType) -> Array:
        return np.zeros(shape, dtype)

    def asarray(self, like: Array, values: object, dtype: DType) -> Array:
        return np.asarray(values, dtype)

    def finished(self, like: Array, result: Array) -> Array:
        if result.ndim == 0:
            return result[()]
        # A subclass that redefines arithmetic, as for units, could mislabel our result.
        kind = type(like)
        if kind is np.ndarray or kind.__array_ufunc__ is not np.ndarray.__array_ufunc__:
            return result
        return like.__array_wrap__(result)

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def draw_seed(self, like: Array) -> int:
        return int.from_bytes(np.random.bytes(8), "little")

    def stream(self, array: Array) -> None:
        return None

    def resolve(self, array: Array) -> Array:
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise InvalidError(
                "expected a plain array, got a masked one, whose mask kops would not see;"
                " pass array.filled(value), or array.data and mask="
            )
        return array

    def capsule(self, array: Array, stream: int | None) -> object:
        name = array.dtype.type.__name__
        if name not in _dlpack.NARROW_TYPES:
            return super().capsule(array, stream)
        code, _ = _dlpack.NARROW_TYPES[name]
        return super().capsule(array.view(f"u{array.itemsize}"), stream), code
