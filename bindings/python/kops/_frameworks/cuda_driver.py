"""The CUDA driver, for a framework that cannot be ordered after a stream of ours, or for none."""

import ctypes

from kops._errors import DeviceError

# A framework, or the library, has started the driver by the time that this module is imported.
_driver = ctypes.CDLL("libcuda.so.1")


def call(function: str, *arguments: object) -> None:
    status = getattr(_driver, function)(*arguments)
    if status:
        name = ctypes.c_char_p()
        _driver.cuGetErrorName(status, ctypes.byref(name))
        raise DeviceError(f"{function} failed with {(name.value or b'').decode()} ({status})")


def wait_for_default_stream(device_id: int) -> None:
    """Waits for the legacy default stream of a device, and leaves the thread's context as it is."""
    device = ctypes.c_int()
    context = ctypes.c_void_p()
    call("cuDeviceGet", ctypes.byref(device), device_id)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    try:
        call("cuCtxPushCurrent_v2", context)
        try:
            call("cuStreamSynchronize", None)
        finally:
            _driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    finally:
        _driver.cuDevicePrimaryCtxRelease_v2(device)
