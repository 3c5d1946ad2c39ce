"""JAX, eagerly.

Its arrays are immutable and it shows no stream. So a call waits for its inputs, writes to buffers
that no other array shares, and waits for its own work before JAX is given the results.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from kops._errors import InvalidError, UnsupportedError
from kops._frameworks.base import Array, DType, Framework, Shape


@functools.cache
def _allocator(device: Any) -> Callable[[Shape, DType], Array]:
    """A compiled function's result is always a buffer of its own, even for a scalar."""
    sharding = jax.sharding.SingleDeviceSharding(device)
    zeros: Callable[[Shape, DType], Array] = jax.jit(
        lambda shape, dtype: jnp.zeros(shape, dtype), static_argnums=(0, 1), out_shardings=sharding
    )
    return zeros


def _device_of(array: Array) -> Any:
    if isinstance(array, jax.core.Tracer):
        raise UnsupportedError(
            "kops takes only concrete JAX arrays; call it outside jax.jit, jax.grad and jax.vmap"
        )
    device, *others = array.devices()
    if others:
        raise UnsupportedError(
            f"expected a JAX array on one device, got one on {1 + len(others)};"
            " move it with jax.device_put"
        )
    return device


class Jax(Framework):
    def __init__(self, example: Array) -> None:
        super().__init__(example)
        self.has_exchange_api = self.knows_stream = False

    def namespace(self, like: Array) -> Any:
        return jnp

    def empty(self, like: Array, shape: Shape, dtype: DType) -> Array:
        return self.zeros(like, shape, dtype)

    def zeros(self, like: Array, shape: Shape, dtype: DType) -> Array:
        return _allocator(_device_of(like))(shape, dtype)

    def check_output(self, array: Array) -> None:
        raise InvalidError("out: JAX arrays are immutable; omit out= and use the result")

    def stream(self, array: Array) -> int | None:
        return None if _device_of(array).platform == "cpu" else 0

    def capsule(self, array: Array, stream: int | None) -> object:
        _device_of(array)
        return super().capsule(array.block_until_ready(), None)
