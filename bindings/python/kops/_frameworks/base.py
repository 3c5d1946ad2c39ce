"""Any DLPack producer, and the choice of a more specific Framework for the ones that kops knows."""

import importlib
import sys
from typing import Any, TypeAlias

from kops import _dlpack, _native
from kops._errors import InvalidError, blame

Array: TypeAlias = Any
DType: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]


class Framework:
    """Serves any producer through the DLPack and array API standards alone."""

    def __init__(self, example: Array) -> None:
        self.has_exchange_api = _native.has_exchange_api(example)
        self.knows_stream = self.has_exchange_api
        """Whether stream() is ordered before the framework's later work. If not, calls wait()."""

    def namespace(self, like: Array) -> Any:
        """The module that holds the framework's types and its functions `empty` and `zeros`."""
        if not hasattr(like, "__array_namespace__"):
            raise InvalidError(
                f"out: kops cannot allocate a {type(like).__name__}, which has no"
                " __array_namespace__; pass out=, and do not ask for the lse"
            )
        return like.__array_namespace__()

    def can_allocate(self, like: Array) -> bool:
        return type(self) is not Framework or hasattr(like, "__array_namespace__")

    def find_dtype(self, like: Array, name: str) -> DType | None:
        return getattr(self.namespace(like), name, None)

    def dtype(self, like: Array, name: str) -> DType:
        """The framework's type of that name, for a result."""
        dtype = self.find_dtype(like, name) if names_a_result_type(name) else None
        if dtype is None:
            raise InvalidError(
                f"out_dtype: {type(like).__name__} has no type {name!r} for a result;"
                ' pass one that it has, such as "float32"'
            )
        return dtype

    def empty(self, like: Array, shape: Shape, dtype: DType) -> Array:
        """A new array on the device of `like`, which nothing else refers to."""
        return self.namespace(like).empty(shape, dtype=dtype, device=like.device)

    def zeros(self, like: Array, shape: Shape, dtype: DType) -> Array:
        return self.namespace(like).zeros(shape, dtype=dtype, device=like.device)

    def asarray(self, like: Array, values: object, dtype: DType) -> Array:
        """A number, or nested lists of numbers, as an array on the device of `like`."""
        return self.namespace(like).asarray(values, dtype=dtype, device=like.device)

    def finished(self, like: Array, result: Array) -> Array:
        """A new result, as the framework's own functions would return it."""
        return result

    def to_numpy(self, array: Array) -> Array:
        """The array's values on the host. It waits for them, and copies them only if it must."""
        import numpy as np

        on_gpu = array.__dlpack_device__()[0] in _dlpack.ON_GPU
        return np.from_dlpack(array, device="cpu") if on_gpu else np.from_dlpack(array)

    def as_index(self, like: Array, index: Array) -> Array:
        """A NumPy array of integers, in a form that indexes `like` by NumPy's rules."""
        return index

    def assigned(self, array: Array, index: object, values: object) -> Array:
        """The result of `array[index] = values`, for an array that nothing else refers to."""
        array[index] = values
        return array

    def draw_seed(self, like: Array) -> int | Array:
        """Dropout's seed from the global generator: an integer, or an array beside `like`."""
        raise InvalidError(
            f"seed: expected one for dropout, since kops knows no global generator for"
            f" {type(like).__name__}; pass an integer"
        )

    def flags(self) -> int:
        """The flags of kops_exec that the framework's own global settings ask for."""
        return 0

    def check_output(self, name: str, array: Array) -> None:
        """Refuses a caller's array that kops must not write to, where DLPack does not tell."""

    def mark_written(self, array: Array) -> None:
        """Tells the framework that kops has written to a caller's array."""

    def stream(self, array: Array) -> int | None:
        """The CUDA stream of a call whose first argument is `array`; None on the host."""
        device_type, device_id = array.__dlpack_device__()
        if device_type not in _dlpack.ON_GPU:
            return None
        return _native.work_stream(array, device_type, device_id) if self.has_exchange_api else 0

    def wait(self, array: Array) -> None:
        """Returns once the work queued on stream(array) is done."""
        device_type, device_id = array.__dlpack_device__()
        if device_type not in _dlpack.ON_GPU:
            return
        from kops._frameworks import cuda_driver

        # Managed memory names no GPU, so the call may have run on any that is in use.
        is_managed = device_type == _dlpack.CUDA_MANAGED
        for gpu in cuda_driver.started_gpus() if is_managed else (device_id,):
            cuda_driver.wait_for_default_stream(gpu)

    def resolve(self, array: Array) -> Array:
        """The array in a form whose memory holds its values. Raises if kops must not read it."""
        return array

    def check_guest(self, array: Array) -> None:
        """Refuses an array that would lose something in a call that another framework leads."""

    def capsule(self, array: Array, stream: int | None) -> object:
        """Exports the array, so that work queued on `stream` sees what was written to it."""
        if stream is not None:
            on_gpu = array.__dlpack_device__()[0] in _dlpack.ON_GPU
            stream = (stream or _dlpack.LEGACY_STREAM) if on_gpu else None
        try:
            return array.__dlpack__(stream=stream, max_version=_dlpack.VERSION)
        except TypeError:
            return array.__dlpack__(stream=stream)

    def lend(self, array: Array, stream: int | None) -> object:
        """Makes any framework's array ready for the C module, in a call that runs in this one."""
        owner = _by_type.get(type(array)) or _identify(array)
        if owner is not self:
            owner.check_guest(array)
        array = owner.resolve(array)
        # The exchange API orders nothing, which is right only on the owner's own stream.
        if owner.has_exchange_api and (owner is self or stream is None):
            return array
        return owner.capsule(array, stream)


def names_a_result_type(name: str) -> bool:
    """Without a width it is no type, as "floating", or differs between frameworks, as "float"."""
    return name.startswith(("float", "bfloat", "int")) and not name.isalpha()


def narrow_float(name: str) -> DType | None:
    """NumPy and CuPy take bfloat16 and fp8 from the package ml_dtypes, if it is installed."""
    if not name.startswith(("bfloat16", "float8")):
        return None
    try:
        return getattr(importlib.import_module("ml_dtypes"), name, None)
    except ImportError:
        return None


# A framework's package, which is also the name of its module here: its array type, its class.
_KNOWN = {
    "numpy": ("ndarray", "NumPy"),
    "torch": ("Tensor", "Torch"),
    "jax": ("Array", "Jax"),
    "cupy": ("ndarray", "CuPy"),
}
_by_type: dict[type, Framework] = {}
_by_package: dict[str, Framework] = {}


def register(array_type: type, framework: Framework) -> None:
    """For a kind of array that kops itself defines."""
    _by_type[array_type] = framework


def _known_framework(array: Array) -> Framework | None:
    for package, (array_type, framework_class) in _KNOWN.items():
        if isinstance(array, getattr(sys.modules.get(package), array_type, ())):
            if package not in _by_package:
                module = importlib.import_module(f"{__package__}.{package}")
                _by_package.setdefault(package, getattr(module, framework_class)(array))
            return _by_package[package]
    return None


def _identify(array: Array) -> Framework:
    framework = _known_framework(array)
    if framework is None:
        if not (hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__")):
            raise InvalidError(
                f"expected an array that supports DLPack, got {type(array).__name__};"
                " convert it, as with numpy.asarray"
            )
        framework = Framework(array)
    return _by_type.setdefault(type(array), framework)


def framework_of(name: str, array: Array) -> Framework:
    """The framework that owns the argument `name`."""
    try:
        return _by_type.get(type(array)) or _identify(array)
    except InvalidError as error:
        raise blame(name, error) from None
