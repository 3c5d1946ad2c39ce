"""DLPack capsules for what XLA cannot export: an array without memory, and a view of a buffer."""

import ctypes
import math

from kops._errors import InvalidError
from kops._frameworks import Array, DType, Shape
from kops._frameworks.base import NARROW_CODES
from kops._managed_tensor import ManagedTensor, address_in

Device = tuple[int, int]

_CODES_BY_KIND = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


def describe(
    address: int | None, device: Device, dtype: DType, shape: Shape, transposed: bool
) -> ManagedTensor:
    """A compact tensor, whose matrices are column-major if `transposed`."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if transposed:
        strides[-2:] = 1, shape[-2]
    extents = ctypes.c_int64 * len(shape)
    element = (_type_code(dtype), 8 * dtype.itemsize, 1)
    return ManagedTensor(address, device, len(shape), *element, extents(*shape), extents(*strides))


def address_of(buffer: Array) -> int:
    return address_in(buffer.__dlpack__())


def _type_code(dtype: DType) -> int:
    code = NARROW_CODES.get(dtype.name, _CODES_BY_KIND.get(getattr(dtype, "kind", "")))
    if code is None:
        raise InvalidError(f"expected a type that kops takes, got {dtype}; convert it with astype")
    return code
