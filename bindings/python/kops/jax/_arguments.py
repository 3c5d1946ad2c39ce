"""From the arguments of a public function to an Operation and its arrays."""

import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kops._arguments import ROLES, repetitions
from kops._errors import InvalidError, UnsupportedError, blame
from kops._execution import is_dry_run
from kops._frameworks import Array, DType, framework_of
from kops._plan import plan_of
from kops.jax import _launch, _placement
from kops.jax._primitive import Arrays, Operation

_OPERANDS = {name for name, role in ROLES.items() if role == "operand"}
_AT_LEAST_FLOAT32 = {name for name, role in ROLES.items() if role in ("term", "scale")}
_OPTIONAL = ROLES.keys() - _OPERANDS - {"lse", "cache_lens", "k_cache", "v_cache"}
_FLOATS = frozenset(map(np.dtype, (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64)))
_PLAIN = (type(None), bool, int, float, str)


def submit(kind: type[Operation], operands: dict[str, Any], **keywords: Any) -> Sequence[Array]:
    """Runs or traces a call. Its faults are found here, in the caller's own shapes."""
    operation = kind(**{name: static(name, value) for name, value in keywords.items()})
    given = {name: x for name, x in operands.items() if x is not None or name not in _OPTIONAL}
    arrays = _as_arrays(given)
    signature = _launch.signature_of(arrays, arrays.values())
    operation.results(signature)
    if is_dry_run():
        _launch.run_without_memory(operation, signature, _placement.device_of(arrays.values()))
    return operation(**arrays)


def seed_words(seed: Any) -> Array:
    """Dropout's seed as two uint32, low word first. As an operand it can change without a trace."""
    if seed is None:
        if is_dry_run():
            return np.zeros(2, np.uint32)
        raise InvalidError(
            "seed: expected one for dropout, since JAX has no global generator; pass an integer or"
            " a key from jax.random, the same for both passes"
        )
    if not isinstance(seed, jax.Array):
        try:
            number = operator.index(seed.item() if isinstance(seed, np.ndarray) else seed)
        except (TypeError, ValueError):
            raise InvalidError(f"seed: expected an integer or a JAX key, got {seed!r}") from None
        return np.array([number % 2**64], np.uint64).view(np.uint32)

    if jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        if seed.size == 1:
            return jax.random.bits(seed.reshape(()), (2,), jnp.uint32)
    elif (seed.shape, seed.dtype) == ((2,), jnp.uint32):  # from jax.random.PRNGKey
        return jax.random.bits(seed, (2,), jnp.uint32)
    elif seed.size == 1 and jnp.issubdtype(seed.dtype, jnp.integer):
        number = seed.reshape(())
        return jnp.stack([number, number >> 16 >> 16]).astype(jnp.uint32)
    raise InvalidError(
        f"seed: expected one integer or one key, got {seed.dtype} of shape {list(seed.shape)}"
    )


def static(name: str, value: Any) -> Any:
    """A keyword as a value that can be hashed. The library judges it."""
    if type(value) in _PLAIN:
        return value
    if name == "layout":
        plan_of(value)
        return value
    if isinstance(value, jax.core.Tracer):
        raise UnsupportedError(
            f"{name}: expected a Python value, got one that JAX is tracing; compute it without"
            " jax.numpy, or name it in static_argnames"
        )
    if isinstance(value, tuple | list):
        return tuple(static(name, item) for item in value)
    if getattr(value, "shape", None) == ():
        return value.item()
    if isinstance(value, _PLAIN):  # such as an enum
        return value
    raise InvalidError(f"{name}: expected a plain Python value, got {type(value).__name__}")


def _as_arrays(operands: dict[str, Any]) -> Arrays:
    arrays = {name: _as_array(name, value) for name, value in operands.items()}
    # A weakly typed array, such as a number passed through jit, is fitted to the others.
    if weak := [name for name, array in arrays.items() if array.weak_type]:
        firm = (x for name, x in arrays.items() if name in _OPERANDS and not x.weak_type)
        leading = next(firm, next(iter(arrays.values()))).dtype
        for name in weak:
            if (dtype := _type_beside(leading, name)) is not None:
                arrays[name] = arrays[name].astype(dtype)
            if arrays[name].ndim == 0 and (count := repetitions(name, arrays)) is not None:
                arrays[name] = jnp.broadcast_to(arrays[name], (count,))
    for name, array in arrays.items():
        _placement.check_not_split(name, array)
    return arrays


def _type_beside(leading: DType, name: str) -> DType | None:
    if name in _AT_LEAST_FLOAT32:
        return jnp.float64 if leading == jnp.float64 else jnp.float32
    return leading if name in _OPERANDS and leading in _FLOATS else None


def _as_array(name: str, value: Any) -> Array:
    if isinstance(value, jax.Array):
        return value
    owner = framework_of(name, value) if hasattr(value, "__dlpack__") else None
    try:
        if owner is None or isinstance(value, np.ndarray):
            return jnp.asarray(value)
        owner.check_guest(value)
        return jnp.from_dlpack(owner.resolve(value))
    except (TypeError, ValueError, BufferError, OverflowError, RuntimeError) as error:
        if owner is not None or isinstance(value, list | tuple | int):
            raise blame(name, error) from error
        raise InvalidError(
            f"{name}: expected an array, got {type(value).__name__};"
            " convert it, as with jax.numpy.asarray"
        ) from None
