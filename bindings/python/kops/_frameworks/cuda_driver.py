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


def _device(ordinal: int) -> ctypes.c_int:
    device = ctypes.c_int()
    call("cuDeviceGet", ctypes.byref(device), ordinal)
    return device


def started_gpus() -> list[int]:
    """Those whose primary context exists. Asking starts none."""
    count, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    call("cuDeviceGetCount", ctypes.byref(count))
    started = []
    for ordinal in range(count.value):
        state = ctypes.byref(flags), ctypes.byref(is_active)
        call("cuDevicePrimaryCtxGetState", _device(ordinal), *state)
        if is_active.value:
            started.append(ordinal)
    return started


def wait_for_default_stream(device_id: int) -> None:
    """Waits for the legacy default stream of a device, and leaves the thread's context as it is."""
    device, context = _device(device_id), ctypes.c_void_p()
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    try:
        call("cuCtxPushCurrent_v2", context)
        try:
            call("cuStreamSynchronize", None)
        finally:
            _driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    finally:
        _driver.cuDevicePrimaryCtxRelease_v2(device)
