"""JAX arrays outside an XLA program, as in a call that writes to another framework's array.

kops.jax serves all other calls. Out here JAX shows no stream, so a call waits for its inputs, and
for its own work.
"""

from contextlib import AbstractContextManager, nullcontext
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

# Part of the key of every cache of JAX's, on the versions that offer it.
_cache_key = jax.make_user_context() if hasattr(jax, "make_user_context") else nullcontext


def tracing_under(settings: object) -> AbstractContextManager[object]:
    """Keeps JAX from reusing a trace that holds other kops.options. None is the default ones."""
    return _cache_key(settings)


def without_jit() -> AbstractContextManager[object]:
    """Lets kops.explain see the calls inside a function that is already compiled."""
    context: AbstractContextManager[object] = jax.disable_jit()
    return context


def _device_of(array: Array) -> Any:
    if isinstance(array, jax.core.Tracer):
        raise UnsupportedError(
            "expected a concrete JAX array, got one that JAX is tracing; pass only JAX and NumPy"
            " arrays, and omit out="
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
        return _zeros_beside(like, shape, dtype)

    def asarray(self, like: Array, values: object, dtype: DType) -> Array:
        return jnp.asarray(values, None if dtype is None else jax.dtypes.canonicalize_dtype(dtype))

    def to_numpy(self, array: Array) -> Array:
        return array.__array__()

    def assigned(self, array: Array, index: object, values: object) -> Array:
        return array.at[index].set(jnp.asarray(values, array.dtype))

    def check_output(self, name: str, array: Array) -> None:
        is_cache = name.endswith("_cache")
        advice = "kops.jax.append_kv returns new caches" if is_cache else f"omit {name}="
        raise InvalidError(f"{name}: JAX arrays are immutable; {advice}")

    def stream(self, array: Array) -> int | None:
        return None if _device_of(array).platform == "cpu" else 0

    def capsule(self, array: Array, stream: int | None) -> object:
        _device_of(array)
        # Unversioned, because JAX marks every versioned capsule read-only, our own results too.
        return array.block_until_ready().__dlpack__()
