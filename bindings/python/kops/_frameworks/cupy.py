"""CuPy, which allocates on the current device and keeps a current stream for each."""

from typing import Any

import cupy

from kops._frameworks.base import Array, DType, Framework, Shape, narrow_float


class CuPy(Framework):
    def __init__(self, example: Array) -> None:
        super().__init__(example)
        self.knows_stream = True

    def namespace(self, like: Array) -> Any:
        return cupy

    def find_dtype(self, like: Array, name: str) -> DType | None:
        return cupy.bool_ if name == "bool" else getattr(cupy, name, None) or narrow_float(name)

    def empty(self, like: Array, shape: Shape, dtype: DType) -> Array:
        with like.device:
            return cupy.empty(shape, dtype)

    def zeros(self, like: Array, shape: Shape, dtype: DType) -> Array:
        with like.device:
            return cupy.zeros(shape, dtype)

    def asarray(self, like: Array, values: object, dtype: DType) -> Array:
        with like.device:
            return cupy.asarray(values, dtype)

    def to_numpy(self, array: Array) -> Array:
        return array.get()

    def as_index(self, like: Array, index: Array) -> Array:
        with like.device:
            return cupy.asarray(index)

    def draw_seed(self, like: Array) -> Array:
        # The bits of a random double, because drawing an integer can wait for the device.
        with like.device:
            return cupy.random.random(1).view(cupy.int64)

    def stream(self, array: Array) -> int:
        return int(cupy.cuda.get_current_stream(array.device.id).ptr)

    def capsule(self, array: Array, stream: int | None) -> object:
        with array.device:  # __dlpack__ orders `stream` after that of the current device
            return super().capsule(array, stream)
