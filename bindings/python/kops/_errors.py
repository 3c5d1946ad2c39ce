"""The exceptions: one for each failing status of the C library."""

from kops import _native


class Error(Exception):
    """The base of every exception that kops raises."""


class InvalidError(Error, ValueError):
    """The caller's mistake. Outputs are untouched."""


class UnsupportedError(Error, NotImplementedError):
    """A sound request that kops cannot serve here. Outputs are untouched."""


class NoMemoryError(Error, MemoryError):
    """Host or device memory ran out."""


class DeviceError(Error, RuntimeError):
    """The CUDA driver, the runtime or cuBLASLt reported a failure."""


class InternalError(Error, RuntimeError):
    """A fault in kops."""


# Tracebacks and pickles name a class by its module, which must be the one that is kept for good.
for _error in (Error, *Error.__subclasses__()):
    _error.__module__ = "kops"

_BY_STATUS: dict[int, type[Error]] = {
    _native.KOPS_ERR_INVALID: InvalidError,
    _native.KOPS_ERR_UNSUPPORTED: UnsupportedError,
    _native.KOPS_ERR_NO_MEMORY: NoMemoryError,
    _native.KOPS_ERR_DEVICE: DeviceError,
}


def from_status(status: int) -> Error:
    """The exception for the library call that has just failed on this thread."""
    message = _native.kops_last_error()
    if ", got one on " in message:  # The library knows no remedy in Python's terms.
        message += "; move it there with .to(device), cupy.asarray or jax.device_put"
    return _BY_STATUS.get(status, InternalError)(message)


def check(status: int) -> None:
    if status:
        raise from_status(status)


def blame(name: str, cause: BaseException) -> BaseException:
    """What to raise when reading the argument `name` raised `cause`. The C module calls it too."""
    if isinstance(cause, MemoryError) or not isinstance(cause, Exception):
        return cause
    if isinstance(cause, Error):
        return type(cause)(f"{name}: {cause}")
    # torch appends a C++ backtrace, which the cause still shows.
    summary = str(cause).partition("\n")[0]
    error = InvalidError(f"{name}: {summary}")
    error.__cause__ = cause
    return error
