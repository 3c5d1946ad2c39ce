"""Tensors that need no framework: memory from NumPy or the CUDA driver, lent through DLPack."""

import ctypes
import math
import weakref
from ctypes import byref, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

from kops import _dlpack
from kops._frameworks import Array, Shape
from kops._managed_tensor import describe

_ALIGNMENT = 256
# Large tensors repeat this many values. It is a prime, so that no two nearby rows are alike.
_DISTINCT_VALUES = 1_048_573


def _driver(function: str, *arguments: object) -> None:
    from kops._frameworks import cuda_driver

    cuda_driver.call(function, *arguments)


def _encoded(values: Array, dtype: str) -> Array:
    """The bytes of `values` in a type that NumPy may lack. Those are cut, and not rounded."""
    if dtype == "bfloat16":
        values = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    elif dtype == "float8_e5m2":
        values = (values.astype(np.float16).view(np.uint16) >> 8).astype(np.uint8)
    elif dtype == "float8_e4m3fn":
        bits = (values / 256).astype(np.float16).view(np.uint16)  # Its exponent's bias is 8 less.
        values = (bits >> 8 & 0x80 | bits >> 7 & 0x7F).astype(np.uint8)
    elif dtype == "int8":
        values = (32 * values).clip(-127, 127).astype(np.int8)
    else:
        values = values.astype(dtype)
    return values.view(np.uint8)


class Tensor:
    """Compact, though perhaps with its last two axes swapped. Only kops can borrow it."""

    def __init__(self, device: "Memory", shape: Shape, dtype: str, transposed: bool) -> None:
        self.device, self.shape, self.dtype = device, shape, dtype
        _, bits = _dlpack.TYPES[dtype]
        self.nbytes = math.prod(shape) * bits // 8
        self.address = device.allocate(self)
        self._managed = describe(self.address, self.__dlpack_device__(), dtype, shape, transposed)

    def __dlpack_device__(self) -> _dlpack.Device:
        return _dlpack.HOST if self.device.gpu is None else (_dlpack.CUDA, self.device.gpu)

    def __dlpack__(self, **_: object) -> object:
        # It needs no deleter: a call holds its arguments until it returns.
        return self._managed.capsule()

    def __array_namespace__(self) -> Any:
        def empty(shape: Shape, dtype: str, device: Memory) -> Tensor:
            return device.empty(shape, dtype)

        return SimpleNamespace(empty=empty, **{name: name for name in _dlpack.TYPES})

    def fill(self, values: Array) -> None:
        """Repeats `values`, a vector, over the tensor's memory."""
        pattern = _encoded(values, self.dtype)
        for offset in range(0, self.nbytes, pattern.nbytes):
            size = min(pattern.nbytes, self.nbytes - offset)
            if self.device.gpu is None:
                ctypes.memmove(self.address + offset, pattern.ctypes.data, size)
            else:
                source = c_void_p(pattern.ctypes.data)
                _driver("cuMemcpyHtoD_v2", c_uint64(self.address + offset), source, c_size_t(size))

    def to_numpy(self) -> Array:
        """For a tensor that is not transposed, of a type that NumPy has."""
        values = np.empty(self.shape, self.dtype)
        if self.device.gpu is None:
            ctypes.memmove(values.ctypes.data, self.address, self.nbytes)
        else:
            target = c_void_p(values.ctypes.data)
            _driver("cuMemcpyDtoH_v2", target, c_uint64(self.address), c_size_t(self.nbytes))
        return values


def normal_values(random: np.random.Generator, count: int) -> Array:
    """At most `count` values, to be repeated. Zeros would draw less power, and time wrongly."""
    return random.standard_normal(min(count, _DISTINCT_VALUES), np.float32)


class Memory:
    """Makes tensors on one device. Unless `is_real`, they have no data, and serve dry runs."""

    def __init__(self, gpu: int | None, *, is_real: bool = True) -> None:
        self.gpu, self.is_real = gpu, is_real
        self._random = np.random.default_rng(0)
        self._host_blocks: weakref.WeakKeyDictionary[Tensor, Array] = weakref.WeakKeyDictionary()
        if gpu is not None:
            device, context = ctypes.c_int(), c_void_p()
            _driver("cuInit", 0)
            _driver("cuDeviceGet", byref(device), gpu)
            _driver("cuDevicePrimaryCtxRetain", byref(context), device)
            _driver("cuCtxSetCurrent", context)

    def allocate(self, owner: Tensor) -> int:
        """The address of memory that lasts as long as its owner."""
        if not self.is_real:
            return 0
        if self.gpu is None:
            block = self._host_blocks[owner] = np.empty(owner.nbytes + _ALIGNMENT, np.uint8)
            return -(-block.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        address = c_uint64()
        _driver("cuMemAlloc_v2", byref(address), c_size_t(owner.nbytes))
        weakref.finalize(owner, _driver, "cuMemFree_v2", address).atexit = False
        return address.value

    def empty(self, shape: Shape, dtype: str) -> Tensor:
        return Tensor(self, shape, dtype, transposed=False)

    def random(self, shape: Shape, dtype: str, *, transposed: bool = False) -> Tensor:
        tensor = Tensor(self, shape, dtype, transposed)
        if self.is_real:
            tensor.fill(normal_values(self._random, math.prod(shape)))
        return tensor
