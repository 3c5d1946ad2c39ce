"""Add, matmul, and what matmul shares with the block-sparse products.

XLA gives a callback row-major buffers only. So that gradients need no transposed copies, a product
can read one operand through a transposed view.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from kops import _direct
from kops._frameworks import Array, Shape
from kops._results import broadcast
from kops.jax._axes import Batch, padded, sum_to, widened
from kops.jax._buffers import Buffer
from kops.jax._primitive import Arrays, Dual, Operation, jvp_of

OTHER = {"a": "b", "b": "a"}

_ACTIVATIONS = {
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
}


class Add(Operation):
    def run(self, **operands: Buffer) -> list[Buffer]:
        return [_direct.add(**operands)]

    def formula(self, **operands: Array) -> list[Array]:
        return [operands["x"] + operands["y"]]

    def fold(self, batch: Batch) -> Sequence[Array]:
        rank = max(len(batch.shape(name)) for name in "xy")
        return self(x=batch.aligned("x", rank), y=batch.aligned("y", rank))


@dataclass(frozen=True)
class Product(Operation):
    """Linear in `a` and in `b`."""

    tf32: bool = False
    swapped: str | None = None
    """The operand that stands for its transpose."""

    def arguments(self, operands: dict[str, Buffer]) -> dict[str, Any]:
        arguments = super().arguments(operands)
        if swapped := arguments.pop("swapped"):
            arguments[swapped] = operands[swapped].transposed()
        return arguments

    def product_tangents(self, operands: Arrays, tangents: Arrays) -> list[Array]:
        """The terms of the product rule."""
        factors = {name: operands[name] for name in "ab"}
        return [self(**factors | {name: tangents[name]})[0] for name in "ab" if name in tangents]

    def gradient(self, name: str, shape: Shape, dout: Array, other: Array) -> Array:
        """Of the factor `name`, which has `shape` as the product sees it."""
        raise NotImplementedError

    def transpose(self, cotangents: Sequence[Array], known: Arrays, linear: Arrays) -> Arrays:
        name, *more = linear
        if more or name not in OTHER or len(known) > 1:
            return super().transpose(cotangents, known, linear)
        shape, other = linear[name].shape, known[OTHER[name]]
        if name == self.swapped:
            shape = (*shape[:-2], shape[-1], shape[-2])
        gradient = self.gradient(name, shape, cotangents[0].astype(other.dtype), other)
        gradient = gradient.astype(linear[name].dtype)
        return {name: gradient.mT if name == self.swapped else gradient}


@dataclass(frozen=True)
class Matmul(Product):
    alpha: float = 1.0
    beta: float = 0.0
    activation: Any = None
    out_dtype: str | None = None

    def run(self, **operands: Buffer) -> list[Buffer]:
        return [_direct.matmul(**self.arguments(operands))]

    def jvp(self, operands: Arrays, tangents: Arrays) -> Dual:
        if operands["a"].dtype.itemsize == 1:
            return super().jvp(operands, tangents)
        if self.activation in _ACTIVATIONS:
            return jvp_of(self._activated_apart, operands, tangents)
        (out,) = self(**operands)
        terms = self.derived(Matmul).product_tangents(operands, tangents)
        if "bias" in tangents:
            terms.append(jnp.broadcast_to(tangents["bias"], out.shape).astype(out.dtype))
        return [out], [functools.reduce(jnp.add, terms)]

    def _activated_apart(self, **operands: Array) -> list[Array]:
        """The derivative needs the activation's input, which the fused kernel does not keep."""
        dtype = self.out_dtype or operands["a"].dtype
        wide = "float64" if operands["a"].dtype == jnp.float64 else "float32"
        if "bias" in operands:
            operands["bias"] = widened(operands["bias"])
        plain = self.derived(Matmul, activation=None, out_dtype=wide, execution=self.execution)
        return [_ACTIVATIONS[self.activation](plain(**operands)[0]).astype(dtype)]

    def formula(self, **operands: Array) -> list[Array]:
        """For int8 and fp8, whose values bfloat16 holds exactly."""
        a, b = (operands[name].astype(jnp.bfloat16) for name in "ab")
        (out,) = self.derived(Matmul, activation=None, out_dtype="float32")(a=a, b=b)
        if "scale_a" in operands:
            out *= operands["scale_a"].reshape(_scale_shape(a.ndim > 1, trailing=b.ndim > 1))
        if "scale_b" in operands:
            out *= operands["scale_b"].reshape(_scale_shape(b.ndim > 1, trailing=False))
        if "bias" in operands:
            out += widened(operands["bias"])
        return [_ACTIVATIONS[self.activation](out) if self.activation in _ACTIVATIONS else out]

    def transpose(self, cotangents: Sequence[Array], known: Arrays, linear: Arrays) -> Arrays:
        if self.activation in _ACTIVATIONS:
            return Operation.transpose(self, cotangents, known, linear)
        return super().transpose(cotangents, known, linear)

    def gradient(self, name: str, shape: Shape, dout: Array, other: Array) -> Array:
        other_name = OTHER[name]
        is_swapped = self.swapped == other_name
        other = other.reshape(_matrix_shape(other_name, other.shape))
        matrix = _matrix_shape(name, shape)
        if name == "a":
            rows, columns = matrix[-2], other.shape[-2 if is_swapped else -1]
        else:
            rows, columns = other.shape[-1 if is_swapped else -2], matrix[-1]
        leading = broadcast(matrix[:-2], other.shape[:-2])
        dout = dout.reshape(*leading, rows, columns)

        if name == "b" and not is_swapped and math.prod(matrix[:-2]) == 1:
            # Weights that the whole batch shares: one taller product does the sum too.
            rows *= math.prod(leading)
            other, dout = other.reshape(rows, matrix[-2]), dout.reshape(rows, columns)
        is_summed = math.prod(dout.shape[:-2]) != math.prod(matrix[:-2])
        product = self.derived(
            Matmul,
            swapped=None if is_swapped else other_name,
            out_dtype="float32" if is_summed and dout.dtype.itemsize == 2 else None,
        )
        return sum_to(product(**{name: dout, other_name: other})[0], matrix).reshape(shape)

    def fold(self, batch: Batch) -> Sequence[Array] | None:
        if "scale_a" in batch.mapped or "scale_b" in batch.mapped:
            return None
        shapes = {name: _matrix_shape(name, batch.shape(name)) for name in "ab"}
        if "bias" in batch.operands:
            bias = list(padded(batch.shape("bias"), 2))
            if len(batch.shape("b")) == 1:
                bias.append(1)
            if len(batch.shape("a")) == 1:
                bias.insert(-1, 1)
            shapes["bias"] = tuple(bias)
        rank = max(map(len, shapes.values()))
        operands = dict(batch.operands)
        for name, shape in shapes.items():
            # The result takes its batch axes from the factors alone.
            may_share = name != "a" or "b" in batch.mapped
            operands[name] = batch.reshaped(name, padded(shape, rank), may_share)
        return self(**operands)


def _matrix_shape(name: str, shape: Shape) -> Shape:
    """A vector `a` is one row, and a vector `b` one column."""
    if len(shape) > 1:
        return shape
    return (1, *shape) if name == "a" else (*shape, 1)


def _scale_shape(has_axis: bool, trailing: bool) -> Shape:
    if not has_axis:
        return ()
    return (-1, 1) if trailing else (-1,)
