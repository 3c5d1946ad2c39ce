"""The dense product, with all its terms."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kops import _direct, _native, _results
from kops._enums import ACTIVATION
from kops._errors import InvalidError
from kops._frameworks.base import names_a_result_type
from kops.torch import _tensors
from kops.torch._operator import Arguments, Gradients, Operator

# The activations whose derivative cannot be had from their result.
_SMOOTH: dict[str | None, Callable[[Tensor], Tensor]] = {
    "gelu": lambda x: functional.gelu(x),
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": lambda x: functional.silu(x),
}


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Tensor | None = None,
    activation: str | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    tf32: bool = False,
    out_dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    _tensors.check_constants(alpha=alpha, beta=beta)
    out_dtype = _read_dtype(out_dtype, out)
    if beta and out is None:
        raise _results.beta_without_out(beta)
    dtype = _tensors.autocast_dtype(a, out)
    if dtype is not None and a.dtype in _tensors.AUTOCAST_TYPES:
        a, b = _tensors.cast(dtype, a, b)
        (bias,) = _tensors.cast(out_dtype or dtype, bias)

    terms = (a, b, bias, out if beta else None, scale_a, scale_b)
    if activation in _SMOOTH and _tensors.is_recorded(*terms):
        # Keeping the activation's input is cheaper than multiplying again in the backward pass.
        before = _before_activation(terms, alpha, beta, bool(tf32), out_dtype)
        result = _SMOOTH[activation](before).to(_result_dtype(terms, out_dtype))
    else:
        result = _MATMUL(*terms, alpha, beta, activation, bool(tf32), out_dtype)
    return _tensors.delivered(result, out)


def _read_dtype(out_dtype: Any, out: Tensor | None) -> torch.dtype | None:
    dtype = out_dtype
    if dtype is not None and not isinstance(dtype, torch.dtype):
        name = dtype if isinstance(dtype, str) else _results.spell_type(dtype)
        dtype = getattr(torch, name, None) if names_a_result_type(name) else None
        if not isinstance(dtype, torch.dtype):
            raise InvalidError(f'out_dtype: expected a type such as "float32", got {out_dtype!r}')
    if out is None:
        return dtype
    _tensors.check_tensor("out", out)
    if dtype is not None and dtype != out.dtype:
        raise InvalidError(f"out_dtype: expected the type of out, {out.dtype}, got {dtype}")
    return out.dtype


def _result_dtype(terms: Arguments, out_dtype: torch.dtype | None) -> torch.dtype:
    a, _, _, addend, scale_a, scale_b = terms
    if addend is not None:
        return addend.dtype
    scaled = scale_a is not None or scale_b is not None
    # Not type_name(): Dynamo traces this, and warns of a cache.
    name = _results.matmul_type_name(_results.spell_type(a.dtype), scaled)
    return out_dtype or getattr(torch, name)


def _before_activation(
    terms: Arguments, alpha: float, beta: float, tf32: bool, out_dtype: torch.dtype | None
) -> Tensor:
    """The sums as the fused kernel activates them: not yet rounded to 16 bits, nor overflowed."""
    a, b, bias, addend, *scales = terms
    dtype = _result_dtype(terms, out_dtype)
    # Types that do not go together are left for the library to refuse.
    if dtype in (torch.float16, torch.bfloat16) and (a.dtype == dtype or a.element_size() == 1):
        bias, addend = (x.float() if x is not None and x.dtype == dtype else x for x in terms[2:4])
        out_dtype = torch.float32
    return _MATMUL(a, b, bias, addend, *scales, alpha, beta, None, tf32, out_dtype)


def _forward(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    addend: Tensor | None,
    scale_a: Tensor | None,
    scale_b: Tensor | None,
    alpha: float,
    beta: float,
    activation: Any,
    tf32: bool,
    out_dtype: torch.dtype | None,
) -> Tensor:
    out = None if addend is None else addend.clone(memory_format=torch.contiguous_format)
    if out_dtype is None or out is not None:
        code = None if activation is None else ACTIVATION.code("activation", activation)
        result = _native.shortcut_matmul(a, b, out, alpha, beta, bias, scale_a, scale_b, code, tf32)
        if result is not None:
            return result
    return _direct.matmul(
        a, b, alpha=alpha, beta=beta, bias=bias, activation=activation,
        scale_a=scale_a, scale_b=scale_b, tf32=tf32, out_dtype=out_dtype, out=out,
    )  # fmt: skip


def _fake(*args: Any) -> Tensor:
    a, b, _, addend = args[:4]
    if addend is not None:
        return addend.new_empty(addend.shape)
    shape = _results.matmul_shape(tuple(a.shape), tuple(b.shape))
    return a.new_empty(shape, dtype=_result_dtype(args[:6], args[-1]))


def _save(ctx: Any, inputs: Arguments, output: Tensor) -> None:
    a, b, bias, addend, scale_a, scale_b = inputs[:6]
    ctx.alpha, ctx.beta, ctx.activation, ctx.tf32, ctx.out_dtype = inputs[6:]
    ctx.bias = None if bias is None else (bias.shape, bias.dtype)
    for_activation: Arguments = ()
    if ctx.activation == "relu":
        for_activation = (output,)
    elif ctx.activation in _SMOOTH:
        # A copy, since the addend is the caller's `out`, which is about to be overwritten.
        for_activation = (bias, None if addend is None else addend.clone())
    needs = ctx.needs_input_grad
    if ctx.activation not in _SMOOTH and not (needs[1] or needs[4] or needs[5]):
        a = a.new_empty(()).expand(a.shape)  # a frozen layer need not keep its input
    ctx.save_for_backward(a, b, scale_a, scale_b, *for_activation)


def _gradients(ctx: Any, dout: Tensor) -> Gradients:
    a, b, scale_a, scale_b, *for_activation = ctx.saved_tensors
    needs_a, needs_b, needs_bias, needs_addend = ctx.needs_input_grad[:4]
    dout = _tensors.materialised(dout)
    if ctx.activation == "relu":
        dout = torch.ops.aten.threshold_backward(dout, *for_activation, 0)
    elif ctx.activation in _SMOOTH:
        terms = (a, b, *for_activation, scale_a, scale_b)
        before = _before_activation(terms, ctx.alpha, ctx.beta, ctx.tf32, ctx.out_dtype)
        dout = _through_smooth(ctx.activation, dout.to(before.dtype), before).to(dout.dtype)
    dbias = _tensors.summed_like(dout, *ctx.bias) if needs_bias else None
    daddend = ctx.beta * dout if needs_addend else None

    # From here on, vectors are matrices.
    a_shape, b_shape = a.shape, b.shape
    if b.dim() == 1:
        b, dout = b.unsqueeze(-1), dout.unsqueeze(-1)
    if a.dim() == 1:
        a, dout = a.unsqueeze(0), dout.unsqueeze(-2)
    dscales: Gradients = ()
    if a.element_size() == 1:
        a, b = a.float(), b.float()
        dout, dscales = _through_scales(ctx, dout.float(), a, b, scale_a, scale_b)
    elif dout.dtype != a.dtype:
        dout = dout.to(a.dtype)

    da = _gradient_of_left(ctx, dout, a, b) if needs_a else None
    db = _gradient_of_left(ctx, dout.mT, b.mT, a.mT).mT if needs_b else None
    if da is not None and len(a_shape) == 1:
        da = da.squeeze(0)
    if db is not None and len(b_shape) == 1:
        db = db.squeeze(-1)
    return da, db, dbias, daddend, *dscales


def _through_smooth(activation: str, dout: Tensor, before: Tensor) -> Tensor:
    if activation == "silu":
        gate = before.sigmoid()
        return dout * gate * (1 + before * (1 - gate))
    approximate = "tanh" if activation == "gelu_tanh" else "none"
    return torch.ops.aten.gelu_backward(dout, before, approximate=approximate)


def _through_scales(
    ctx: Any, dout: Tensor, a: Tensor, b: Tensor, scale_a: Any, scale_b: Any
) -> tuple[Tensor, Gradients]:
    """The gradient of the unscaled product, and those of the two scales."""
    rows: Any = 1.0 if scale_a is None else scale_a.reshape(-1, 1)
    columns: Any = 1.0 if scale_b is None else scale_b.reshape(1, -1)
    needs_rows, needs_columns = ctx.needs_input_grad[4:6]
    drows = dcolumns = None
    if needs_rows or needs_columns:
        weighted = dout * _product(ctx, a, b)
        if needs_rows:
            drows = (weighted * columns).sum_to_size(rows.shape).reshape(scale_a.shape)
        if needs_columns:
            dcolumns = (weighted * rows).sum_to_size(columns.shape).reshape(scale_b.shape)
    return dout * rows * columns, (drows, dcolumns)


def _gradient_of_left(ctx: Any, dout: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """For left @ right, in the memory order of `left`, which spares autograd a transposing copy."""
    if left.dim() == 2 and dout.dim() > 2:
        # The batch shares `left`, so it joins the inner axis, and no gradient is stored per entry.
        right = right.expand(*dout.shape[:-2], *right.shape[-2:])
        dout, right = dout.mT.flatten(0, -2).mT, right.mT.flatten(0, -2).mT
    if left.stride(-2) == 1 and left.stride(-1) != 1:
        gradient = _product(ctx, right, dout.mT).mT
    else:
        gradient = _product(ctx, dout, right.mT)
    return gradient if gradient.shape == left.shape else gradient.sum_to_size(left.shape)


def _product(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
    return _MATMUL(a, b, None, None, None, None, ctx.alpha, 0.0, None, ctx.tf32, None)


_MATMUL = Operator(
    "matmul(Tensor a, Tensor b, Tensor? bias, Tensor? addend, Tensor? scale_a, Tensor? scale_b,"
    " float alpha, float beta, str? activation, bool tf32, ScalarType? out_dtype) -> Tensor",
    _forward,
    _fake,
    _save,
    _gradients,
)
