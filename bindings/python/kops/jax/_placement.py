"""Where operands are: their devices, and how they are sharded."""

from collections.abc import Iterable

import jax

from kops._dlpack import CUDA, HOST, Device
from kops._errors import InvalidError, UnsupportedError
from kops._frameworks import Array


def device_of(arrays: Iterable[Array]) -> Device:
    """Where JAX would run a call: with a committed operand, or else on the default device."""
    committed = (device for x in arrays if _is_committed(x) for device in x.devices())
    device = next(committed, jax.config.jax_default_device)
    if device is None or isinstance(device, str):
        device = jax.local_devices(backend=device)[0]
    return HOST if device.platform == "cpu" else (CUDA, device.local_hardware_id)


def check_same_devices(operands: dict[str, Array]) -> None:
    places = [(name, x.devices()) for name, x in operands.items() if _is_committed(x)]
    for name, devices in places[1:]:
        first, expected = places[0]
        if devices != expected:
            raise InvalidError(
                f"{name}: expected an array on {_listed(expected)} like {first}, got one on"
                f" {_listed(devices)}; move it with jax.device_put"
            ) from None


def check_not_split(name: str, array: Array) -> None:
    """With explicit mesh axes, JAX's rule is that no operation gathers an array unasked."""
    spec = jax.typeof(array).sharding.spec
    if any(spec):
        raise UnsupportedError(
            f"{name}: expected an array that is not split over explicit mesh axes, got {spec};"
            " call kops inside jax.shard_map, on each shard"
        )


def varying_alike(arrays: list[Array]) -> list[Array]:
    """Inside jax.shard_map, makes all operands vary over the mesh axes that any of them does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    if not hasattr(jax.typeof(arrays[0]), "manual_axis_type"):
        raise UnsupportedError(
            f"kops cannot run inside jax.shard_map on JAX {jax.__version__}; install 0.10 or later"
        )
    each = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    union = frozenset().union(*each)
    return [
        jax.lax.pcast(array, tuple(union - axes), to="varying")
        for array, axes in zip(arrays, each, strict=True)
    ]


def _is_committed(array: Array) -> bool:
    return not isinstance(array, jax.core.Tracer) and getattr(array, "committed", False)


def _listed(devices: Iterable[object]) -> str:
    return ", ".join(sorted(map(str, devices)))
