"""The dense softmax, which can be differentiated twice and more, as PyTorch's can."""

from typing import Any

import torch
from torch import Tensor

from kops import _direct, _native
from kops.torch import _tensors
from kops.torch._operator import Arguments, Gradients, Operator


def softmax(
    x: Tensor,
    axis: int = -1,
    *,
    scale: float = 1.0,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    log: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    _tensors.check_constants(scale=scale)
    if _tensors.autocast_dtype(x, out) is not None:
        if x.is_cuda:  # where torch.softmax does the same
            (x,) = _tensors.cast(torch.float32, x)
        bias = _tensors.cast_bias(x.dtype, bias)
    return _tensors.delivered(_SOFTMAX(x, bias, mask, axis, scale, bool(log)), out)


def softmax_backward(
    dout: Tensor,
    out: Tensor,
    axis: int = -1,
    *,
    scale: float = 1.0,
    mask: Tensor | None = None,
    log: bool = False,
    dx: Tensor | None = None,
) -> Tensor:
    _tensors.check_constants(scale=scale)
    return _tensors.delivered(_BACKWARD(dout, out, mask, axis, scale, bool(log)), dx, "dx")


def fake_like_first(first: Tensor, *rest: Any) -> Tensor:
    return first.new_empty(first.shape)


def _forward(x: Tensor, bias: Any, mask: Any, axis: int, scale: float, log: bool) -> Tensor:
    result = _native.shortcut_softmax(x, None, axis, scale, bias, mask, log)
    if result is not None:
        return result
    return _direct.softmax(x, axis, scale=scale, bias=bias, mask=mask, log=log)


def _save(ctx: Any, inputs: Arguments, output: Tensor) -> None:
    _, bias, mask, ctx.axis, ctx.scale, ctx.log = inputs
    ctx.bias = None if bias is None else (bias.shape, bias.dtype)
    ctx.save_for_backward(output, mask)


def _gradients(ctx: Any, dout: Tensor) -> Gradients:
    operands = (_tensors.materialised(dout), *ctx.saved_tensors, ctx.axis)
    if not ctx.needs_input_grad[1]:
        return (_BACKWARD(*operands, ctx.scale, ctx.log),)
    dlogits = _BACKWARD(*operands, 1.0, ctx.log)
    dx = ctx.scale * dlogits if ctx.needs_input_grad[0] else None
    return dx, _tensors.summed_like(dlogits, *ctx.bias)


def _backward(dout: Tensor, out: Tensor, mask: Any, axis: int, scale: float, log: bool) -> Tensor:
    return _direct.softmax_backward(dout, out, axis, scale=scale, mask=mask, log=log)


def _save_backward(ctx: Any, inputs: Arguments, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.axis, ctx.scale, ctx.log = inputs[3:]


def _second_gradients(ctx: Any, ddx: Tensor) -> Gradients:
    dout, out, mask = ctx.saved_tensors

    def kept(x: Tensor) -> Tensor:
        return x if mask is None else torch.where(mask.bool(), x, 0)

    def total(x: Tensor) -> Tensor:
        return kept(x).sum(ctx.axis, keepdim=True)

    ddx = ctx.scale * ddx
    if ctx.log:
        weighted = ddx * out.exp()
        return kept(ddx - total(weighted)), kept(-weighted * total(dout))
    mean, dout_mean = total(ddx * out), total(dout * out)
    return kept(out * (ddx - mean)), kept(ddx * (dout - dout_mean) - dout * mean)


_SOFTMAX = Operator(
    "softmax(Tensor x, Tensor? bias, Tensor? mask, int axis, float scale, bool log) -> Tensor",
    _forward,
    fake_like_first,
    _save,
    _gradients,
)
_BACKWARD = Operator(
    "softmax_backward(Tensor dout, Tensor out, Tensor? mask, int axis, float scale, bool log)"
    " -> Tensor",
    _backward,
    fake_like_first,
    _save_backward,
    _second_gradients,
)
