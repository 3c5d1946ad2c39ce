"""Reads the arguments that describe a layout: integers, arrays for the host, and devices."""

import operator
import re
import sys
from typing import Any, TypeAlias

import numpy as np

from kops import _dlpack
from kops._errors import InvalidError, blame
from kops._frameworks import Array, framework_of

HostArray: TypeAlias = np.ndarray[Any, Any]

_LARGEST_INTEGER = 2**63 - 1


def read_integer(name: str, value: Any, least: int = 0) -> int:
    try:
        integer = operator.index(value)
    except TypeError:
        raise InvalidError(f"{name}: expected an integer, got {value!r}") from None
    if not least <= integer <= _LARGEST_INTEGER:
        bound = f"at least {least}" if integer < least else "less than 2**63"
        raise InvalidError(f"{name}: expected {bound}, got {integer}")
    return integer


def read_matrices(name: str, given: Array) -> HostArray:
    """A matrix of bools or integers, or one for each head, from any array or from nested lists."""
    is_array = hasattr(given, "__dlpack__")
    owner = framework_of(name, given) if is_array else None
    try:
        array: HostArray = owner.to_numpy(owner.resolve(given)) if owner else np.array(given)
    except Exception as error:
        raise blame(name, error) from error
    if array.ndim not in (2, 3):
        got = f"shape {list(array.shape)}" if is_array or array.ndim else type(given).__name__
        raise InvalidError(f"{name}: expected [rows, columns] or [H, rows, columns], got {got}")
    if array.size == 0:
        return array.astype(bool)  # NumPy reads empty lists as floats
    if array.dtype.kind not in "biu":
        raise InvalidError(f"{name}: expected bool or an integer type, got {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_device(name: str, place: Any) -> _dlpack.Device:
    """DLPack's type and number for the device of an array, a framework's device, or its name."""
    if hasattr(place, "__dlpack_device__"):
        device_type, number = place.__dlpack_device__()
        return int(device_type), number
    if hasattr(place, "local_hardware_id"):  # JAX
        on_host = place.platform == "cpu"
        return _dlpack.HOST if on_host else (_dlpack.CUDA, place.local_hardware_id)
    if hasattr(type(place), "pci_bus_id"):  # CuPy
        return _dlpack.CUDA, place.id

    spelled = re.fullmatch(r"(cpu|cuda)(?::(\d{1,9}))?", str(place))
    if spelled is None:
        raise InvalidError(
            f'{name}: expected an array, a device, or a name such as "cuda:0", got {place!r}'
        )
    if spelled[1] == "cpu":
        return _dlpack.HOST
    return _dlpack.CUDA, int(spelled[2]) if spelled[2] else _current_gpu()


def _current_gpu() -> int:
    """A bare "cuda" is PyTorch's name for its current device."""
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0
