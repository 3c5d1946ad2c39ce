"""The shapes that `kops bench` times, and the right results in plain array code."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kops._frameworks import Array, Shape

_SAMPLED_ROWS = 16

# Matmul is m, n, k, and attention is batch, length, heads, head size. On a GPU each call is long
# enough to hide its launch, and those that memory limits exceed the L2 cache.
_SIZES: dict[str, dict[str, list[Shape]]] = {
    "quick": {
        "matmul": [(64, 96, 128)],
        "softmax": [(64, 512)],
        "add": [(64, 512)],
        "attention": [(1, 64, 2, 64)],
    },
    "cpu": {
        "matmul": [(1024, 1024, 1024), (8, 4096, 4096)],
        "softmax": [(16384, 128), (1024, 4096)],
        "add": [(1024, 4096)],
        "attention": [(1, 1024, 12, 64)],
    },
    "cuda": {
        "matmul": [(4096, 4096, 4096), (16, 28672, 8192)],
        "softmax": [(16384, 4096), (2048, 50257)],
        "add": [(16384, 4096)],
        "attention": [(8, 2048, 12, 64), (4, 4096, 16, 128)],
    },
}


class Unfused:
    """The operations in NumPy's terms, which CuPy shares."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self.matmul, self.add = module.matmul, module.add

    def softmax(self, x: Array) -> Array:
        powers = self._module.exp(x - x.max(-1, keepdims=True))
        powers /= powers.sum(-1, keepdims=True)
        return powers

    def attention(self, q: Array, k: Array, v: Array) -> Array:
        scaled = q / math.sqrt(q.shape[-1])
        scores = scaled.swapaxes(1, 2) @ k.transpose(0, 2, 3, 1)
        return (self.softmax(scores) @ v.swapaxes(1, 2)).swapaxes(1, 2)


class Case(NamedTuple):
    operation: str
    sizes: Shape

    def __str__(self) -> str:
        return f"{self.operation} {'x'.join(map(str, self.sizes))}"

    def input_shapes(self) -> list[Shape]:
        if self.operation == "matmul":
            m, n, k = self.sizes
            return [(m, k), (k, n)]
        return [self.sizes] * {"softmax": 1, "add": 2, "attention": 3}[self.operation]

    def result_shape(self) -> Shape:
        return self.sizes[:2] if self.operation == "matmul" else self.sizes

    def expected(self, inputs: Sequence[Array]) -> tuple[Any, Array]:
        """An index that samples the result from end to end, and the f64 values there."""
        count = self.sizes[1 if self.operation == "attention" else 0]
        rows = np.linspace(0, count - 1, min(count, _SAMPLED_ROWS)).astype(int)
        index: Any = rows
        if self.operation == "attention":
            index = np.s_[-1:, rows]
            parts = [inputs[0][index], inputs[1][-1:], inputs[2][-1:]]
        elif self.operation == "matmul":
            parts = [inputs[0][rows], inputs[1]]
        else:
            parts = [each[rows] for each in inputs]
        reference = getattr(Unfused(np), self.operation)
        return index, reference(*(part.astype(np.float64) for part in parts))


def chosen(operations: Sequence[str], gpu: int | None, quick: bool) -> list[Case]:
    sizes = _SIZES["quick" if quick else "cpu" if gpu is None else "cuda"]
    return [Case(name, each) for name in dict.fromkeys(operations) for each in sizes[name]]
