"""XLA's buffers as a kind of array that kops._direct takes.

Each call is made twice. While JAX traces, a dry run on buffers without memory finds the errors, and
notes which results the call allocates. When XLA runs, those allocations are given XLA's outputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from kops._dlpack import Device
from kops._frameworks import Array, DType, Framework, Shape, register
from kops._managed_tensor import address_in, describe
from kops._results import type_name


@dataclass(slots=True)
class Site:
    """Where a call runs."""

    device: Device
    stream: int | None = None
    outputs: Iterator[Array] | None = None
    """XLA's buffers for the results, in the order of their allocation. None in a dry run."""
    allocated: list["Buffer"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Buffer:
    site: Site
    shape: Shape
    dtype: DType
    memory: Array | None = None
    zeroed: bool = False
    """The call counts on zeros in it."""
    is_view: bool = False
    is_transposed: bool = False
    descriptor: object = None

    def transposed(self) -> "Buffer":
        shape = (*self.shape[:-2], self.shape[-1], self.shape[-2])
        return replace(self, shape=shape, is_view=True, is_transposed=True)

    def as_int64(self) -> "Buffer":
        """A pair of 32-bit words as one number, since JAX has no int64 by default."""
        return replace(self, shape=(1,), dtype=np.dtype(np.int64), is_view=True)

    def __dlpack__(self) -> object:
        if self.memory is not None and not self.is_view:
            return self.memory.__dlpack__()
        address = None if self.memory is None else address_in(self.memory.__dlpack__())
        name = type_name(self.dtype)
        tensor = describe(address, self.site.device, name, self.shape, self.is_transposed)
        self.descriptor = tensor
        return tensor.capsule()


class _Xla(Framework):
    def __init__(self) -> None:
        super().__init__(None)
        self.knows_stream = True

    def namespace(self, like: Buffer) -> Any:
        return jnp

    def empty(self, like: Buffer, shape: Shape, dtype: DType) -> Buffer:
        site = like.site
        if site.outputs is not None:
            return Buffer(site, shape, dtype, next(site.outputs))
        site.allocated.append(Buffer(site, shape, np.dtype(dtype)))
        return site.allocated[-1]

    def zeros(self, like: Buffer, shape: Shape, dtype: DType) -> Buffer:
        buffer = self.empty(like, shape, dtype)
        buffer.zeroed = True
        return buffer

    def stream(self, array: Buffer) -> int | None:
        return array.site.stream

    def lend(self, array: Buffer, stream: int | None) -> object:
        return array.__dlpack__()


register(Buffer, _Xla())
