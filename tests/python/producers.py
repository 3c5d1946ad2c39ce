"""DLPack producers made with ctypes, which count their exports and can break the rules."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_int32, c_int64, c_uint32, c_uint64, c_void_p

READ_ONLY = 1
IS_COPIED = 2

Deleter = CFUNCTYPE(None, c_void_p)
Export = CFUNCTYPE(c_int, ctypes.py_object, POINTER(c_void_p))
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", Deleter))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


class ExchangeTable(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("previous", c_void_p),
        ("allocate", c_void_p),
        ("export", Export),
        ("unused", c_void_p * 3),
    )


class Producer:
    """Lends a contiguous float32 array in versioned capsules. It has no shape and no namespace."""

    def __init__(self, array, version=(1, 0), flags=0, device=(1, 0), has_deleter=True):
        self.array = array
        self.device = device
        self.exports = self.deletions = 0
        self.capsules = []
        tensor = Tensor(
            data=array.ctypes.data,
            device=device,
            ndim=array.ndim,
            dtype=(2, 32, 1, 0),
            shape=(c_int64 * array.ndim)(*array.shape),
        )
        deleter = Deleter(self.delete) if has_deleter else Deleter()
        self.versioned = Versioned(version=version, deleter=deleter, flags=flags, tensor=tensor)
        self.legacy = Legacy(tensor=tensor, deleter=deleter)

    def delete(self, _):
        self.deletions += 1

    def export(self, managed):
        self.exports += 1
        return ctypes.addressof(managed)

    def capsule(self, managed, name):
        self.capsules.append(new_capsule(self.export(managed), name, None))
        return self.capsules[-1]

    def __dlpack__(self, *, stream=None, max_version=None):
        assert max_version[0] == 1
        return self.capsule(self.versioned, b"dltensor_versioned")

    def __dlpack_device__(self):
        return self.device


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.capsule(self.legacy, b"dltensor")


@Export
def export_without_capsule(producer, out):
    out[0] = producer.export(producer.versioned)
    return 0


CURRENT_TABLE = ExchangeTable(version=(1, 3), export=export_without_capsule)
NEWER_TABLE = ExchangeTable(version=(2, 0), previous=ctypes.addressof(CURRENT_TABLE))
UNUSABLE_TABLE = ExchangeTable(version=(2, 0))


def exchange_api(table):
    return new_capsule(ctypes.addressof(table), b"dlpack_exchange_api", None)


class ExchangeProducer(Producer):
    __dlpack_c_exchange_api__ = exchange_api(CURRENT_TABLE)


class NewerExchangeProducer(Producer):
    __dlpack_c_exchange_api__ = exchange_api(NEWER_TABLE)


class UnusableExchangeProducer(Producer):
    __dlpack_c_exchange_api__ = exchange_api(UNUSABLE_TABLE)
