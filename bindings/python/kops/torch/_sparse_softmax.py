"""The block-sparse softmax, with the gradients of its dense terms."""

import functools
from typing import Any

import torch
from torch import Tensor

from kops.sparse import Layout, _direct, _shapes
from kops.torch import _tensors
from kops.torch._operator import Arguments, Gradients, Operator, runs_plainly
from kops.torch._softmax import fake_like_first
from kops.torch._sparse_matmul import sdd


def softmax(
    x: Tensor,
    layout: Layout,
    *,
    scale: float = 1.0,
    bias: Tensor | None = None,
    key_bias: Tensor | None = None,
    mask: Tensor | None = None,
    causal: bool = False,
    q_position: int | None = None,
    nan_if_hidden: bool = False,
    out: Tensor | None = None,
    overwrite: bool = False,
) -> Tensor:
    """kops.sparse.softmax.

    Args:
        overwrite: The result takes the memory of `x`. For autograd `x` remains the input, so a
            gradient that it retains is the input's. DeepSpeed's softmax works so.
    """
    _tensors.check_constants(scale=scale)
    if _tensors.autocast_dtype(x, out) is not None:
        bias, key_bias = _tensors.cast_bias(x.dtype, bias), _tensors.cast_bias(x.dtype, key_bias)
    args = (x, bias, key_bias, mask, layout, scale, bool(causal), q_position, bool(nan_if_hidden))
    if not overwrite:
        return _tensors.delivered(_SOFTMAX(*args), out)
    if runs_plainly(x):
        return _OVERWRITING.apply(*args)
    result = _SOFTMAX(*args)
    x.detach().copy_(result.detach())
    return result


def softmax_backward(
    dout: Tensor, out: Tensor, layout: Layout, *, scale: float = 1.0, dx: Tensor | None = None
) -> Tensor:
    _tensors.check_constants(scale=scale)
    return _tensors.delivered(_BACKWARD(dout, out, layout, scale), dx, "dx")


def _forward(
    x: Tensor,
    bias: Tensor | None,
    key_bias: Tensor | None,
    mask: Tensor | None,
    layout: Layout,
    scale: float,
    causal: bool,
    q_position: int | None,
    nan_if_hidden: bool,
    overwrite: bool = False,
) -> Tensor:
    # A detached tensor shares x's version, so autograd notices if x was saved for later.
    return _direct.softmax(
        x, layout, scale=scale, bias=bias, key_bias=key_bias, mask=mask, causal=causal,
        q_position=q_position, nan_if_hidden=nan_if_hidden, out=x.detach() if overwrite else None,
    )  # fmt: skip


def _save(ctx: Any, inputs: Arguments, output: Tensor) -> None:
    ctx.save_for_backward(output)
    ctx.bias, ctx.key_bias = (None if x is None else (x.shape, x.dtype) for x in inputs[1:3])
    ctx.layout, ctx.scale = inputs[4:6]


def _gradients(ctx: Any, dout: Tensor) -> Gradients:
    operands = (_tensors.materialised(dout), *ctx.saved_tensors, ctx.layout)
    needs_x, needs_bias, needs_key_bias = ctx.needs_input_grad[:3]
    if not needs_bias and not needs_key_bias:
        return (_BACKWARD(*operands, ctx.scale),)
    dlogits = _BACKWARD(*operands, 1.0)
    dbias = dkey_bias = None
    if needs_bias:
        dbias = _summed_to_dense(dlogits, ctx.layout, *ctx.bias)
    if needs_key_bias:
        shape, dtype = ctx.key_bias
        as_bias = (*shape[:-1], 1, 1, *shape[-1:])
        dkey_bias = _summed_to_dense(dlogits, ctx.layout, as_bias, dtype).reshape(shape)
    return ctx.scale * dlogits if needs_x else None, dbias, dkey_bias


def _summed_to_dense(sparse: Tensor, layout: Layout, shape: Any, dtype: torch.dtype) -> Tensor:
    """The dense form of `sparse`, summed to `shape`. No two blocks meet in a scatter's atomics."""
    batch, _, rows, columns = (1,) * (4 - len(shape)) + tuple(shape)
    blocks = sparse if sparse.dim() == 4 else sparse.unsqueeze(0)
    heads = _shapes.leading_axes(tuple(blocks.shape), layout)[-1]
    tile = (min(rows, layout.block_size), min(columns, layout.block_size))
    wide = torch.promote_types(dtype, torch.float32)
    blocks = blocks.to(wide).sum_to_size(batch, blocks.shape[1], *tile)

    grid = (heads, *layout.shape[-2:])
    tiles = blocks.new_zeros(batch, heads * grid[1] * grid[2], *tile)
    tiles = tiles.index_copy(1, _cells(layout, heads, sparse.device), blocks)
    dense = tiles.unflatten(1, grid).transpose(3, 4).flatten(4).flatten(2, 3)
    return dense.sum_to_size(shape).to(dtype)


def _cells(layout: Layout, heads: int, device: torch.device) -> Tensor:
    """Each stored block's index in the flat grid [H, rows, columns].

    A product finds them on the device, as row's first cell * 1 + 1 * column. A copy from the host
    could not be captured in a graph.
    """
    rows, columns = layout.shape[-2:]

    def per_token(count: int) -> Tensor:
        numbers = torch.arange(count, dtype=torch.float64, device=device)
        return numbers[:, None].expand(count, layout.block_size).flatten()

    first, column = (per_token(heads * rows) * columns).view(heads, -1), per_token(columns)
    left = torch.stack([first, torch.ones_like(first)], -1)
    right = torch.stack([torch.ones_like(column), column])
    return sdd(left, right, layout)[:, 0, 0].long()


def _backward(dout: Tensor, out: Tensor, layout: Layout, scale: float) -> Tensor:
    return _direct.softmax_backward(dout, out, layout, scale=scale)


_SOFTMAX = Operator(
    "sparse_softmax(Tensor x, Tensor? bias, Tensor? key_bias, Tensor? mask, str layout,"
    " float scale, bool causal, SymInt? q_position, bool nan_if_hidden) -> Tensor",
    _forward,
    fake_like_first,
    _save,
    _gradients,
)
_OVERWRITING = _SOFTMAX.autograd_function(functools.partial(_forward, overwrite=True))
_BACKWARD = Operator(
    "sparse_softmax_backward(Tensor dout, Tensor out, str layout, float scale) -> Tensor",
    _backward,
    fake_like_first,
)
