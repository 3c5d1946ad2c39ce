"""The sum of two tensors."""

from typing import Any

import torch
from torch import Tensor

from kops import _direct, _native, _results
from kops.torch import _tensors
from kops.torch._operator import Gradients, Operator


def add(x: Tensor, y: Tensor, *, out: Tensor | None = None) -> Tensor:
    # Under autocast a float32 residual meets a 16-bit product.
    if _tensors.autocast_dtype(x, out) is not None and isinstance(y, Tensor):
        x, y = _tensors.cast(torch.promote_types(x.dtype, y.dtype), x, y)
    return _tensors.delivered(_ADD(x, y), out)


def _forward(x: Tensor, y: Tensor) -> Tensor:
    result = _native.shortcut_add(x, y, None)
    return _direct.add(x, y) if result is None else result


def _fake(x: Tensor, y: Tensor) -> Tensor:
    return x.new_empty(_results.broadcast(tuple(x.shape), tuple(y.shape)))


def _gradients(ctx: Any, dout: Tensor) -> Gradients:
    # Autograd itself sums over the axes along which an operand was broadcast.
    return dout, dout


_ADD = Operator("add(Tensor x, Tensor y) -> Tensor", _forward, _fake, backward=_gradients)
