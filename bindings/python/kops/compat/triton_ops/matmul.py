"""Triton's dense product, with its rules for mixed types."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import kops
from kops._errors import InvalidError
from kops.compat._blocks import torch_allows_tf32
from kops.torch._tensors import without_autocast

__all__ = ["_matmul", "get_higher_dtype", "matmul"]

_ASCENDING = (torch.int8, torch.float16, torch.bfloat16, torch.float32)
_FP8_BY_TRITON_NAME = {"fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}
_NATIVE_FP8 = tuple(_FP8_BY_TRITON_NAME.values())
_PRECISIONS = (None, "tf32", "tf32x3", "ieee")


def get_higher_dtype(a: Any, b: Any) -> torch.dtype:
    """The later of two types in int8, float16, bfloat16, float32. fp8 counts as float16."""
    a, b = (torch.float16 if _is_fp8(dtype) else dtype for dtype in (a, b))
    if a == b:
        return a
    if a not in _ASCENDING or b not in _ASCENDING:
        raise InvalidError(
            f"a and b: expected fp8, int8, float16, bfloat16 or float32, got {a} and {b}"
        )
    return max(a, b, key=_ASCENDING.index)


def matmul(
    a: Tensor,
    b: Tensor,
    acc_dtype: torch.dtype | None = None,
    input_precision: str | None = None,
    fp8_fast_accum: bool = True,
    output_dtype: torch.dtype | None = None,
) -> Tensor:
    """Returns [M, K] @ [K, N], without autograd. fp8 may come through triton.reinterpret.

    Args:
        acc_dtype: Checked, but sums always run in float32, or in int32 for int8.
        input_precision: "tf32" lets float32 be rounded. None follows PyTorch's setting.
        fp8_fast_accum: Changes nothing.
        output_dtype: By default get_higher_dtype() of the inputs; so int8 wraps around.
    """
    a, b = _as_tensor("a", a), _as_tensor("b", b)
    common = get_higher_dtype(a.dtype, b.dtype)
    wide = torch.int32 if common == torch.int8 else torch.promote_types(common, torch.float32)
    if acc_dtype not in (None, wide) and not (acc_dtype == common and common.is_floating_point):
        raise InvalidError(f"acc_dtype: expected one that sums {common}, got {acc_dtype}")
    if input_precision not in _PRECISIONS:
        raise InvalidError(
            f"input_precision: expected one of {_PRECISIONS}, got {input_precision!r}"
        )
    if a.dtype not in _NATIVE_FP8 or b.dtype not in _NATIVE_FP8:
        a, b = a.to(common), b.to(common)

    output_dtype = output_dtype or common
    is_direct = output_dtype == common and common.is_floating_point
    tf32 = torch_allows_tf32() if input_precision is None else input_precision == "tf32"
    product = without_autocast(
        kops.matmul, a, b, tf32=tf32, out_dtype=common if is_direct else wide
    )
    return product.to(output_dtype)


# Callers reach for the autograd function, and pin tile sizes on its kernel. kops picks its own.
_matmul = SimpleNamespace(apply=matmul, kernel=SimpleNamespace(configs=[]))


def _is_fp8(dtype: Any) -> bool:
    return str(dtype).startswith(("fp8", "torch.float8"))


def _as_tensor(name: str, operand: Any) -> Tensor:
    matrix = operand.detach() if isinstance(operand, Tensor) else _reinterpreted(name, operand)
    if matrix.dim() != 2:
        raise InvalidError(f"{name}: expected a matrix, got shape {tuple(matrix.shape)}")
    return matrix


def _reinterpreted(name: str, wrapper: Any) -> Tensor:
    """What triton.reinterpret returns holds the bytes as `base`, and their meaning as `dtype`."""
    dtype = str(getattr(wrapper, "dtype", type(wrapper).__name__))
    if dtype in _FP8_BY_TRITON_NAME:
        return wrapper.base.view(_FP8_BY_TRITON_NAME[dtype])
    if dtype == "fp8e4b15":
        # It has float16's exponent bias, so its fields only need moving into place.
        bits = wrapper.base.view(torch.int8).to(torch.int16)
        return ((bits & -0x8000) | (bits & 0x7F) << 7).view(torch.float16)
    raise InvalidError(
        f"{name}: expected a tensor, or one reinterpreted as fp8e4nv, fp8e5 or fp8e4b15,"
        f" got {dtype}"
    )
