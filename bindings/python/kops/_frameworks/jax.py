"""JAX, eagerly.

Its arrays are immutable and it shows no stream. So a call waits for its inputs, writes to buffers
that no other array shares, and waits for its own work before JAX is given the results.
"""

from typing import Any

import jax
import jax.numpy as jnp

from kops._errors import InvalidError, UnsupportedError
from kops._frameworks.base import Array, DType, Framework, Shape

# A compiled function's result is always a buffer of its own, even for a scalar. The unused argument
# commits it to the same device, as for any JAX operation.
_zeros_beside = jax.jit(
    lambda like, shape, dtype: jnp.zeros(shape, dtype), static_argnums=(1, 2), keep_unused=True
)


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
        with jax.default_device(_device_of(like)):
            return _zeros_beside(like, shape, dtype)

    def to_numpy(self, array: Array) -> Array:
        return array.__array__()

    def assigned(self, array: Array, index: object, values: object) -> Array:
        return array.at[index].set(jnp.asarray(values, array.dtype))

    def check_output(self, name: str, array: Array) -> None:
        advice = "omit out= and use the result" if name == "out" else "use another kind of array"
        raise InvalidError(f"{name}: JAX arrays are immutable; {advice}")

    def stream(self, array: Array) -> int | None:
        return None if _device_of(array).platform == "cpu" else 0

    def capsule(self, array: Array, stream: int | None) -> object:
        _device_of(array)
        # Unversioned, because JAX marks every versioned capsule read-only, our own results too.
        return array.block_until_ready().__dlpack__()
