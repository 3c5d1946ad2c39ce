"""NumPy, whose arrays are on the host."""

import numpy as np

from kops._frameworks.base import Array, DType, Framework, Shape


class NumPy(Framework):
    def __init__(self, example: Array) -> None:
        super().__init__(example)
        self.knows_stream = True

    def empty(self, like: Array, shape: Shape, dtype: DType) -> Array:
        return np.empty(shape, dtype)

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def draw_seed(self, like: Array) -> int:
        return int.from_bytes(np.random.bytes(8), "little")

    def stream(self, array: Array) -> None:
        return None
