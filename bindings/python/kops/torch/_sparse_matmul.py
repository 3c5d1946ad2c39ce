"""The block-sparse products. Their gradients are such products, so they have every derivative."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kops.sparse import Layout, _direct, _shapes
from kops.sparse._gradients import PRODUCT_GRADIENTS
from kops.torch import _tensors
from kops.torch._operator import Arguments, Gradients, Operator


def transposed(mode: str, a: Tensor, b: Tensor) -> tuple[str, Tensor, Tensor]:
    """The product that gives a dense result's transpose, once `transpose_sparse` is flipped."""
    return ("dds", b.mT, a) if mode == "dsd" else ("dsd", b, a.mT)


def _gradient(ctx: Any, name: str, operand: Tensor, other: Tensor, dout: Tensor) -> Tensor:
    mode, transposes_other, flips_sparse = PRODUCT_GRADIENTS[ctx.mode, name]
    transpose_sparse = ctx.transpose_sparse != flips_sparse
    other = other.mT if transposes_other else other
    a, b = (dout, other) if name == "a" else (other, dout)
    if mode == "sdd" or operand.stride(-1) == 1:
        gradient = _PRODUCTS[mode](a, b, ctx.layout, transpose_sparse, ctx.tf32)
    else:
        # Column-major like its operand, which spares autograd a transposing copy.
        mode, a, b = transposed(mode, a, b)
        gradient = _PRODUCTS[mode](a, b, ctx.layout, not transpose_sparse, ctx.tf32).mT
    if gradient.shape == operand.shape:
        return gradient
    # Either may lack leading axes that the other has.
    return torch.broadcast_tensors(gradient, operand)[0].sum_to_size(operand.shape)


def _gradients(ctx: Any, dout: Tensor) -> Gradients:
    a, b = ctx.saved_tensors
    dout = _tensors.materialised(dout)
    da = _gradient(ctx, "a", a, b, dout) if ctx.needs_input_grad[0] else None
    db = _gradient(ctx, "b", b, a, dout) if ctx.needs_input_grad[1] else None
    return da, db


def _operator(mode: str) -> Operator:
    direct, result_shape = getattr(_direct, mode), getattr(_shapes, f"{mode}_shape")

    def forward(a: Tensor, b: Tensor, layout: Layout, transpose_sparse: bool, tf32: bool) -> Tensor:
        return direct(a, b, layout, transpose_sparse=transpose_sparse, tf32=tf32)

    def fake(a: Tensor, b: Tensor, layout: Layout, transpose_sparse: bool, tf32: bool) -> Tensor:
        return a.new_empty(result_shape(tuple(a.shape), tuple(b.shape), layout, transpose_sparse))

    def save(ctx: Any, inputs: Arguments, output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.mode, ctx.layout, ctx.transpose_sparse, ctx.tf32 = mode, *inputs[2:]

    arguments = "Tensor a, Tensor b, str layout, bool transpose_sparse, bool tf32"
    return Operator(f"sparse_{mode}({arguments}) -> Tensor", forward, fake, save, _gradients)


def _with_keywords(product: Operator) -> Callable[..., Tensor]:
    def multiply(
        a: Tensor,
        b: Tensor,
        layout: Layout,
        *,
        transpose_sparse: bool = False,
        tf32: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        dtype = _tensors.autocast_dtype(a, out)
        if dtype is not None:
            a, b = _tensors.cast(dtype, a, b)
        return _tensors.delivered(product(a, b, layout, bool(transpose_sparse), bool(tf32)), out)

    return multiply


_PRODUCTS = {mode: _operator(mode) for mode in ("sdd", "dsd", "dds")}
sdd, dsd, dds = map(_with_keywords, _PRODUCTS.values())
