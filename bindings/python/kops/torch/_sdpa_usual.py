"""The usual call of scaled_dot_product_attention: eager, on [B, H, S, D], with no mask or dropout.

It computes what the general route does, with less work on the host. Above all, autograd records one
node of five arguments, and not one of 24 between four transposes.
"""

from typing import Any

import torch
from torch import Tensor

import kops
from kops._execution import current_options
from kops.torch import _attention, _options
from kops.torch._operator import Gradients


def attend(query: Tensor, key: Tensor, value: Tensor, causal: bool, scale: float | None) -> Tensor:
    requires_grad = query.requires_grad or key.requires_grad or value.requires_grad
    if requires_grad and torch.is_grad_enabled():
        return KopsSdpa.apply(query, key, value, causal, scale)
    return _forward(query, key, value, causal, scale, return_lse=False)[0]


def has_heads_first(query: Tensor) -> bool:
    """Callers view() the result as they would their query: either as it is, or transposed back."""
    return bool(query.shape[2] != 1 and query.stride(1) > query.stride(2))


def new_result(query: Tensor, size: int) -> Tensor:
    """Not a view: autograd restricts those that a custom function or a no_grad block has made."""
    batch, heads, rows, _ = query.shape
    if has_heads_first(query):
        return query.new_empty(batch, heads, rows, size)
    strides = (rows * heads * size, size, heads * size, 1)
    return query.new_empty_strided((batch, heads, rows, size), strides)


def _forward(
    query: Tensor, key: Tensor, value: Tensor, causal: bool, scale: float | None, return_lse: bool
) -> tuple[Tensor, Tensor | None]:
    out = new_result(query, value.shape[3])
    result = kops.attention(
        query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2),
        scale=scale, causal=causal, q_position=0 if causal else None,
        return_lse=return_lse, out=out.transpose(1, 2),
    )  # fmt: skip
    return out, result[1] if return_lse else None


def _gradients(ctx: Any, dout: Tensor) -> Gradients:
    *operands, lse = ctx.saved_tensors
    gradients = _attention.operand_gradients(
        *(x.transpose(1, 2) for x in (dout, *operands)), lse,
        scale=ctx.scale, causal=ctx.causal, q_position=0 if ctx.causal else None,
    )  # fmt: skip
    return tuple(x.transpose(1, 2) for x in gradients)


class KopsSdpa(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, causal: bool, scale: float | None
    ) -> Tensor:
        out, lse = _forward(query, key, value, causal, scale, return_lse=True)
        ctx.save_for_backward(query, key, value, out, lse)
        ctx.causal, ctx.scale, ctx.options = causal, scale, current_options()
        return out

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> Gradients:
        options = _options.for_backward(ctx.options)
        return *_options.run_under(options, _gradients, ctx, dout), None, None
