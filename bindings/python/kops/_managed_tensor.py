"""DLPack's descriptor through ctypes, for memory that no framework exports."""

import ctypes
import math

from kops import _dlpack
from kops._errors import InvalidError
from kops._frameworks import Shape

_NAME = b"dltensor"  # A capsule keeps the address of its name.

_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ManagedTensor(ctypes.Structure):
    """DLManagedTensor. It has no deleter, so it must outlive the use of its capsule."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )

    def capsule(self) -> object:
        return _new_capsule(ctypes.addressof(self), _NAME, None)


def describe(
    address: int | None, device: _dlpack.Device, type_name: str, shape: Shape, transposed: bool
) -> ManagedTensor:
    """A compact tensor, whose matrices are column-major if `transposed`."""
    if type_name not in _dlpack.TYPES:
        raise InvalidError(
            f"expected a type that kops takes, got {type_name}; convert it with astype"
        )
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if transposed:
        strides[-2:] = 1, shape[-2]
    extents = ctypes.c_int64 * len(shape)
    element = (*_dlpack.TYPES[type_name], 1)
    return ManagedTensor(address, device, len(shape), *element, extents(*shape), extents(*strides))


def address_in(capsule: object) -> int:
    """Of the first element of the tensor in an unversioned capsule."""
    tensor = ManagedTensor.from_address(_capsule_pointer(capsule, _NAME))
    return int((tensor.data or 0) + tensor.byte_offset)
