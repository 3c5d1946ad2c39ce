"""What the operations do to tensors on their way in and out: conversion, autocast and `out=`."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kops._dlpack import NARROW_TYPES
from kops._errors import InvalidError, UnsupportedError, blame
from kops._execution import is_dry_run
from kops._frameworks import framework_of

AUTOCAST_TYPES = (torch.float16, torch.bfloat16, torch.float32)


def as_tensor(name: str, array: Any) -> Tensor:
    """An array of another framework, in a form that autograd can save."""
    if isinstance(array, Tensor):
        return array
    owner = framework_of(name, array)
    try:
        array = owner.resolve(array)
        is_numpy = isinstance(array, getattr(sys.modules.get("numpy"), "ndarray", ()))
        return _copy_of_numpy(array) if is_numpy else torch.from_dlpack(array)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise blame(name, error) from error


def _copy_of_numpy(array: Any) -> Tensor:
    """NumPy's array may be read-only or reversed, which a tensor cannot be."""
    name = array.dtype.type.__name__
    if name not in NARROW_TYPES:
        return torch.from_dlpack(array.copy())
    bits = array.copy().view(f"i{array.itemsize}")
    return torch.from_dlpack(bits).view(getattr(torch, name))


def is_recorded(*values: object) -> bool:
    """Whether autograd records an operation on these."""
    if not torch.is_grad_enabled():
        return False
    return any(isinstance(value, Tensor) and value.requires_grad for value in values)


def check_constants(**values: object) -> None:
    """Refuses options that are learned, since their gradients would be lost silently."""
    for name, value in values.items():
        if isinstance(value, Tensor) and is_recorded(value):
            raise UnsupportedError(
                f"{name}: kops has no gradient for it; detach it, or to learn it, fold it into an"
                " operand or pass its effect as bias"
            )


def is_explaining() -> bool:
    """Whether this is a dry run of kops.explain, which must change nothing."""
    return not torch.compiler.is_compiling() and is_dry_run()


def autocast_dtype(like: Tensor, out: object = None) -> torch.dtype | None:
    """The type that autocast asks for. As in PyTorch, it leaves a call with `out` alone."""
    if out is not None or like.is_meta:
        return None
    device = "cuda" if like.is_cuda else "cpu"
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def without_autocast(function: Callable[..., Any], first: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Calls an operation of kops in the types given, for drop-ins with rules of their own."""
    if not torch.is_autocast_enabled(first.device.type):
        return function(first, *args, **kwargs)
    with torch.autocast(first.device.type, enabled=False):
        return function(first, *args, **kwargs)


def cast(dtype: torch.dtype, *values: Any) -> list[Any]:
    """Converts the tensors among `values` that autocast may: not float64, fp8 or integers."""
    return [
        value.to(dtype) if isinstance(value, Tensor) and value.dtype in AUTOCAST_TYPES else value
        for value in values
    ]


def cast_bias(dtype: torch.dtype, bias: Any) -> Any:
    """A float32 bias goes with any type, so it keeps its precision, and is not copied."""
    is_wide = isinstance(bias, Tensor) and bias.dtype == torch.float32
    return bias if is_wide else cast(dtype, bias)[0]


def materialised(gradient: Tensor) -> Tensor:
    """The gradient of a sum arrives expanded from one value, which the fast kernels decline."""
    return gradient.contiguous() if 0 in gradient.stride() else gradient


def with_dense_rows(x: Tensor) -> Tensor:
    """The fast attention kernels decline any other, and a copy costs far less than the slow one."""
    return x if x.stride(-1) == 1 else x.contiguous()


def as_dout(gradient: Tensor) -> Tensor:
    """The gradient of attention's result, in a form that the fast kernels take."""
    return with_dense_rows(materialised(gradient))


def summed_like(gradient: Tensor, shape: torch.Size, dtype: torch.dtype) -> Tensor:
    """The gradient of a term that was broadcast. A float32 one must not overflow in float16."""
    return gradient.to(dtype).sum_to_size(shape)


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise InvalidError(
            f"{name}: expected a tensor, since PyTorch follows this call,"
            f" got {type(value).__name__}"
        )


def check_like(name: str, out: Tensor, result: Tensor) -> None:
    """Refuses what copy_() would broadcast, convert or move."""
    check_tensor(name, out)
    if (out.shape, out.dtype, out.device) != (result.shape, result.dtype, result.device):
        raise InvalidError(f"{name}: expected {_described(result)}, got {_described(out)}")


def check_writable(name: str, out: Tensor) -> None:
    if not torch.compiler.is_compiling() and is_recorded(out) and out.is_leaf:
        raise InvalidError(
            f"{name}: expected a tensor that may be overwritten, got a leaf that requires grad;"
            " call under torch.no_grad()"
        )


def delivered(result: Tensor, out: Tensor | None, name: str = "out") -> Tensor:
    """`result`, or the caller's tensor with its values, by a copy that autograd follows."""
    if out is None:
        return result
    check_like(name, out, result)
    check_writable(name, out)
    return out if is_explaining() else out.copy_(result)


def _described(tensor: Tensor) -> str:
    return f"{tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}"
