"""Reshaping for broadcasts, for their gradients and for vmap."""

from collections.abc import Collection
from typing import NamedTuple

import jax.numpy as jnp

from kops._frameworks import Array, Shape


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def with_rank(array: Array, rank: int) -> Array:
    return array.reshape(padded(array.shape, rank))


def widened(array: Array) -> Array:
    """In the type that sums run in."""
    return array if array.dtype == jnp.float64 else array.astype(jnp.float32)


def sum_to(gradient: Array, shape: Shape) -> Array:
    """Sums over the axes along which an array of `shape` was broadcast."""
    rank = max(gradient.ndim, len(shape))
    pairs = enumerate(zip(padded(gradient.shape, rank), padded(shape, rank), strict=True))
    axes = tuple(axis for axis, (extent, wanted) in pairs if extent != wanted)
    return (with_rank(gradient, rank).sum(axes) if axes else gradient).reshape(shape)


class Batch(NamedTuple):
    """The operands of a call under vmap. The mapped ones have a leading axis of `size` examples."""

    size: int
    operands: dict[str, Array]
    mapped: Collection[str]

    def shape(self, name: str) -> Shape:
        """Of one example."""
        shape: Shape = self.operands[name].shape
        return shape[1:] if name in self.mapped else shape

    def reshaped(self, name: str, shape: Shape, may_share: bool = True) -> Array:
        """[size, *shape]; or `shape` alone, if the operand is not mapped and may be shared."""
        array = self.operands[name]
        if name in self.mapped:
            return array.reshape(self.size, *shape)
        array = array.reshape(shape)
        return array if may_share else jnp.broadcast_to(array, (self.size, *shape))

    def aligned(self, name: str, rank: int, may_share: bool = True) -> Array:
        """Ready to broadcast with others whose examples have `rank` axes."""
        return self.reshaped(name, padded(self.shape(name), rank), may_share)

    def folded(self, name: str, rank: int, entries: int, may_share: bool = False) -> Array:
        """With `rank` axes, of which the first holds each example's `entries` in turn.

        An operand that may be shared keeps a first axis of 1 if it is the same for all.
        """
        first, *rest = shape = padded(self.shape(name), rank)
        if may_share and first == 1 and name not in self.mapped:
            return self.operands[name].reshape(shape)
        full = jnp.broadcast_to(self.reshaped(name, shape), (self.size, entries, *rest))
        return full.reshape(self.size * entries, *rest)
