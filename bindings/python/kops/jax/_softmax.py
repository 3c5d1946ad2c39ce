"""Softmax and its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp

from kops import _direct
from kops._frameworks import Array
from kops.jax._axes import Batch, widened
from kops.jax._buffers import Buffer
from kops.jax._launch import Result, Signature
from kops.jax._primitive import Arrays, Dual, Operation


def logit_tangent(like: Array, scale: float, dx: Array | None, biases: list[Array]) -> Array:
    """Of scale * x + biases. Types are narrowed last, so that gradients are summed wide."""
    terms = [jnp.broadcast_to(widened(bias), like.shape) for bias in biases]
    if dx is not None:
        terms.append(scale * widened(dx))
    return sum(terms[1:], terms[0]).astype(like.dtype)


@dataclass(frozen=True)
class _AlongAxis(Operation):
    axis: int = -1
    scale: float = 1.0
    log: bool = False

    def fold(self, batch: Batch) -> Sequence[Array]:
        rank = len(batch.shape("x" if "x" in batch.operands else "out"))
        operands = {
            name: batch.aligned(name, rank, may_share=name in ("bias", "mask"))
            for name in batch.operands
        }
        axis = self.axis % rank - rank
        return self.derived(type(self), axis=axis, execution=self.execution)(**operands)


class Softmax(_AlongAxis):
    def run(self, **operands: Buffer) -> list[Buffer]:
        return [_direct.softmax(**self.arguments(operands))]

    def jvp(self, operands: Arrays, tangents: Arrays) -> Dual:
        (out,) = self(**operands)
        change, scale = tangents.get("x"), self.scale
        if "bias" in tangents:
            change, scale = logit_tangent(out, scale, change, [tangents["bias"]]), 1.0
        # The Jacobian of plain softmax is symmetric, so one kernel serves both directions.
        tangent = self.derived(_LogSoftmaxTangent if self.log else SoftmaxBackward, scale=scale)
        return [out], tangent(dout=change, out=out, mask=operands.get("mask"))


class _Jacobian(_AlongAxis):
    """Linear in `dout`."""

    def kept(self, operands: Arrays) -> tuple[Array, Array, Array]:
        """(dout, probabilities, mask), with zeros for whatever the hidden entries hold."""
        mask = operands["mask"] != 0 if "mask" in operands else True
        dout = jnp.where(mask, widened(operands["dout"]), 0)
        out = jnp.where(mask, widened(operands["out"]), -jnp.inf if self.log else 0)
        return dout, jnp.exp(out) if self.log else out, mask

    def transpose(self, cotangents: Sequence[Array], known: Arrays, linear: Arrays) -> Arrays:
        if list(linear) != ["dout"]:
            return super().transpose(cotangents, known, linear)
        flips = self.log and type(self) is SoftmaxBackward
        adjoint = self.derived(_LogSoftmaxTangent if flips else SoftmaxBackward)
        return {"dout": adjoint(dout=cotangents[0], **known)[0]}


class SoftmaxBackward(_Jacobian):
    def run(self, **operands: Buffer) -> list[Buffer]:
        return [_direct.softmax_backward(**self.arguments(operands))]

    def formula(self, **operands: Array) -> list[Array]:
        dout, probabilities, _ = self.kept(operands)
        weighted = dout if self.log else probabilities * dout
        return [self.scale * (weighted - probabilities * weighted.sum(self.axis, keepdims=True))]


class _LogSoftmaxTangent(_Jacobian):
    """Forward mode has no kernel. Reverse mode transposes this into one, and never runs it."""

    def formula(self, **operands: Array) -> list[Array]:
        change, probabilities, mask = self.kept(operands)
        mean = (probabilities * change).sum(self.axis, keepdims=True)
        return [jnp.where(mask, self.scale * (change - mean), 0).astype(operands["out"].dtype)]

    def results(self, signature: Signature) -> list[Result]:
        return [Result(shape, dtype) for name, shape, dtype in signature if name == "out"]

    def lower(self, names: tuple[str, ...], *arrays: Array) -> list[Array]:
        return self.formula(**dict(zip(names, arrays, strict=True)))
