"""PyTorch autograd over the sparse products, the sparse softmax and attention.

A backward pass runs under the kops.options of its forward pass, on whichever thread. A forced
kernel is left out, since it names a kernel of the forward operation.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

import kops
from kops.sparse import Layout

Gradients = tuple[Tensor | None, ...]


def _under_forward_options(backward: Callable[..., Gradients]) -> Callable[..., Gradients]:
    """Runs `backward` in ctx.variables, the context variables that the forward pass copied."""

    def run(ctx: Any, *gradients: Tensor) -> Gradients:
        deterministic = torch.are_deterministic_algorithms_enabled() or None
        with kops.options(kernel="", deterministic=deterministic):
            return backward(ctx, *gradients)

    @functools.wraps(backward)
    def run_in_context(ctx: Any, *gradients: Tensor) -> Gradients:
        variables: contextvars.Context = ctx.variables
        return variables.copy().run(run, ctx, *gradients)

    return run_in_context


def _materialised(gradient: Tensor) -> Tensor:
    """The gradient of a sum arrives expanded from one value, which the fast kernels decline."""
    return gradient.contiguous() if 0 in gradient.stride() else gradient


def is_recorded(*tensors: Tensor) -> bool:
    """Whether autograd records an operation on these."""
    return bool(torch.is_grad_enabled()) and any(tensor.requires_grad for tensor in tensors)


class Product(NamedTuple):
    """a @ b, where one of the three matrices is sparse. It can be differentiated repeatedly."""

    mode: str
    """The name of the function in kops.sparse: sdd, dsd or dds."""
    layout: Layout
    transpose_sparse: bool = False
    tf32: bool = False

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return _Product.apply(a, b, self) if is_recorded(a, b) else self.run(a, b)

    def run(self, a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
        """The product without autograd."""
        function = getattr(kops.sparse, self.mode)
        return function(
            a, b, self.layout, transpose_sparse=self.transpose_sparse, tf32=self.tf32, out=out
        )

    def transposed(self, a: Tensor, b: Tensor) -> tuple["Product", Tensor, Tensor]:
        """For a dense result: the product and the operands that give its transpose."""
        result, left, right = tuple(self.mode)
        product = self._replace(mode=result + right + left)._with_sparse_flipped()
        return product, b.mT if right == "d" else b, a.mT if left == "d" else a

    def gradient_of_a(self, a: Tensor, b: Tensor, dout: Tensor) -> Tensor:
        result, left, right = tuple(self.mode)
        product = self._replace(mode=left + result + right)
        if right == "d":
            return product._stored_like(a, dout, b.mT)
        return product._with_sparse_flipped()._stored_like(a, dout, b)

    def gradient_of_b(self, a: Tensor, b: Tensor, dout: Tensor) -> Tensor:
        result, left, right = tuple(self.mode)
        product = self._replace(mode=right + left + result)
        if left == "d":
            return product._stored_like(b, a.mT, dout)
        return product._with_sparse_flipped()._stored_like(b, a, dout)

    def _with_sparse_flipped(self) -> "Product":
        return self._replace(transpose_sparse=not self.transpose_sparse)

    def _stored_like(self, like: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """a @ b; column-major if `like` is, which spares autograd a transposing copy."""
        if self.mode == "sdd" or like.stride(-1) == 1:
            return self(a, b)
        product, a, b = self.transposed(a, b)
        return product(a, b).mT


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, product: Product) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.product = product
        ctx.variables = contextvars.copy_context()
        return product.run(a, b)

    @staticmethod
    @_under_forward_options
    def backward(ctx: Any, dout: Tensor) -> Gradients:
        # Autograd itself sums over the axes along which an operand was broadcast.
        operands = (*ctx.saved_tensors, _materialised(dout))
        da = ctx.product.gradient_of_a(*operands) if ctx.needs_input_grad[0] else None
        db = ctx.product.gradient_of_b(*operands) if ctx.needs_input_grad[1] else None
        return da, db, None


def sparse_softmax(
    x: Tensor,
    layout: Layout,
    *,
    scale: float = 1.0,
    overwrite: bool = False,
    **options: Any,
) -> Tensor:
    """kops.sparse.softmax, differentiable in `x` alone.

    Args:
        overwrite: The result takes the memory of `x`. For autograd `x` remains the input, so a
            gradient that it retains is the input's.
        options: The other keywords of kops.sparse.softmax.
    """
    return _Softmax.apply(x, layout, scale, overwrite, options)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        layout: Layout,
        scale: float,
        overwrite: bool,
        options: dict[str, Any],
    ) -> Tensor:
        # A detached tensor shares x's version, so autograd notices if x was saved for later.
        out = x.detach() if overwrite else None
        out = kops.sparse.softmax(x, layout, scale=scale, out=out, **options)
        ctx.save_for_backward(out)
        ctx.layout, ctx.scale = layout, scale
        ctx.variables = contextvars.copy_context()
        return out

    @staticmethod
    @once_differentiable
    @_under_forward_options
    def backward(ctx: Any, dout: Tensor) -> Gradients:
        (out,) = ctx.saved_tensors
        dx = kops.sparse.softmax_backward(_materialised(dout), out, ctx.layout, scale=ctx.scale)
        return dx, None, None, None, None


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    heads_first: bool = False,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """(out, lse) of kops.attention, both differentiable in `q`, `k`, `v` and `bias`.

    Args:
        heads_first: The inputs are [B, H, S, D], and `out` is contiguous in that order.
        options: The other keywords of kops.attention. Dropout needs a seed.
    """
    out, lse = _Attention.apply(q, k, v, bias, mask, heads_first, options)
    return out, lse


def _swapped(heads_first: bool, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(tensor.transpose(1, 2) for tensor in tensors) if heads_first else tensors


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        bias: Tensor | None,
        mask: Tensor | None,
        heads_first: bool,
        options: dict[str, Any],
    ) -> tuple[Tensor, Tensor]:
        inputs = _swapped(heads_first, q, k, v)
        keywords = {"bias": bias, "mask": mask, "return_lse": True, **options}
        if heads_first:
            out = q.new_empty(*q.shape[:-1], v.shape[-1])
            _, lse = kops.attention(*inputs, out=out.transpose(1, 2), **keywords)
        else:
            out, lse = kops.attention(*inputs, **keywords)
        ctx.save_for_backward(q, k, v, out, lse, bias, mask)
        ctx.set_materialize_grads(False)
        ctx.heads_first, ctx.options = heads_first, options
        ctx.variables = contextvars.copy_context()
        return out, lse

    @staticmethod
    @once_differentiable
    @_under_forward_options
    def backward(ctx: Any, dout: Tensor | None, dlse: Tensor | None) -> Gradients:
        q, k, v, out, lse, bias, mask = ctx.saved_tensors
        dout = torch.zeros_like(out) if dout is None else _materialised(dout)
        dout, q, k, v, out = _swapped(ctx.heads_first, dout, q, k, v, out)
        options = {"bias": bias, "mask": mask, **ctx.options}
        dq, dk, dv, dbias, _ = kops.attention_backward(
            dout, q, k, v, out, lse, dlse=dlse, bias_grad=ctx.needs_input_grad[3], **options
        )
        return *_swapped(ctx.heads_first, dq, dk, dv), dbias, None, None, None
