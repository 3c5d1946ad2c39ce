"""The functions of kops.sparse, for JAX arrays."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kops._frameworks import Array, Shape
from kops.jax._arguments import submit
from kops.jax._axes import Batch, padded, sum_to, widened, with_rank
from kops.jax._buffers import Buffer
from kops.jax._operations import taken
from kops.jax._primitive import Arrays, Dual, Operation
from kops.jax._products import OTHER, Product
from kops.jax._softmax import logit_tangent
from kops.sparse import _direct
from kops.sparse._gradients import PRODUCT_GRADIENTS
from kops.sparse._layout import Layout


def _multiply(
    kind: str, a: Array, b: Array, layout: Layout, *, out: Array | None = None, **keywords: Any
) -> Array:
    if out is not None:
        return getattr(_direct, kind)(a, b, layout, out=out, **keywords)
    return submit(_SparseProduct, {"a": a, "b": b}, product=kind, layout=layout, **keywords)[0]


sdd = functools.partial(_multiply, "sdd")
dsd = functools.partial(_multiply, "dsd")
dds = functools.partial(_multiply, "dds")


def softmax(x: Array, layout: Layout, *, out: Array | None = None, **keywords: Any) -> Array:
    if out is not None:
        return _direct.softmax(x, layout, out=out, **keywords)
    operands = {"x": x, **taken(keywords, "bias", "key_bias", "mask")}
    return submit(_SparseSoftmax, operands, layout=layout, **keywords)[0]


def softmax_backward(
    dout: Array, out: Array, layout: Layout, *, scale: float = 1.0, dx: Array | None = None
) -> Array:
    if dx is not None:
        return _direct.softmax_backward(dout, out, layout, scale=scale, dx=dx)
    return submit(_SparseSoftmaxBackward, {"dout": dout, "out": out}, layout=layout, scale=scale)[0]


@dataclass(frozen=True, kw_only=True)
class _SparseProduct(Product):
    product: str
    layout: Layout
    transpose_sparse: bool = False

    def run(self, **operands: Buffer) -> list[Buffer]:
        arguments = self.arguments(operands)
        return [getattr(_direct, arguments.pop("product"))(**arguments)]

    def jvp(self, operands: Arrays, tangents: Arrays) -> Dual:
        terms = self.derived(_SparseProduct).product_tangents(operands, tangents)
        return self(**operands), [functools.reduce(jnp.add, terms)]

    def gradient(self, name: str, shape: Shape, dout: Array, other: Array) -> Array:
        rule = PRODUCT_GRADIENTS[self.product, name]
        is_swapped = self.swapped == OTHER[name]
        product = self.derived(
            _SparseProduct,
            product=rule.product,
            swapped=OTHER[name] if rule.transposes_other != is_swapped else None,
            transpose_sparse=bool(self.transpose_sparse) != rule.flips_sparse,
        )
        return sum_to(product(**{name: dout, OTHER[name]: other})[0], shape)

    def fold(self, batch: Batch) -> Sequence[Array]:
        a, b = (padded(batch.shape(name), 4)[0] for name in "ab")
        entries = b if a == 1 else a
        return self(**{name: batch.folded(name, 4, entries, may_share=True) for name in "ab"})


@dataclass(frozen=True)
class _OverRows(Operation):
    layout: Layout
    scale: float = 1.0

    def coordinates(self, sparse: Array) -> tuple[Array, ...]:
        """The head, block row and block column of each block of a sparse tensor."""
        grid = self.layout.grid
        if grid.ndim == 2:
            heads = padded(sparse.shape, 3)[-3] // max(self.layout.num_blocks, 1)
            grid = np.broadcast_to(grid, (heads, *grid.shape))
        return np.nonzero(grid)

    def fold(self, batch: Batch) -> Sequence[Array]:
        entries = padded(batch.shape("x" if "x" in batch.operands else "out"), 4)[0]
        terms = {"bias": 4, "mask": 4, "key_bias": 2}
        operands = {
            name: batch.folded(name, terms.get(name, 4), entries, may_share=name in terms)
            for name in batch.operands
        }
        return self(**operands)


@dataclass(frozen=True)
class _SparseSoftmax(_OverRows):
    causal: bool = False
    q_position: int | None = None
    nan_if_hidden: bool = False

    def run(self, **operands: Buffer) -> list[Buffer]:
        return [_direct.softmax(**self.arguments(operands))]

    def jvp(self, operands: Arrays, tangents: Arrays) -> Dual:
        (out,) = self(**operands)
        terms = []
        if "bias" in tangents:
            terms.append(with_rank(tangents["bias"], 4))
        if "key_bias" in tangents:
            terms.append(with_rank(tangents["key_bias"], 2)[:, None, None])
        change, scale = tangents.get("x"), self.scale
        if terms:
            biases = [self._kept_blocks(widened(term), out) for term in terms]
            change, scale = logit_tangent(out, scale, change, biases), 1.0
        return [out], self.derived(_SparseSoftmaxBackward, scale=scale)(dout=change, out=out)

    def _kept_blocks(self, term: Array, like: Array) -> Array:
        """Of a term that broadcasts to [Z, H, M, N], without making it that large."""
        entries, heads, rows, columns = term.shape
        height, width = (min(extent, self.layout.block_size) or 1 for extent in (rows, columns))
        tiles = term.reshape(entries, heads, rows // height, height, columns // width, width)
        tiles = tiles.swapaxes(3, 4)
        places = zip(self.coordinates(like), tiles.shape[1:4], strict=True)
        head, row, column = (np.minimum(index, extent - 1) for index, extent in places)
        kept = tiles[:, head, row, column]
        return kept.reshape(kept.shape[-like.ndim :])


class _SparseSoftmaxBackward(_OverRows):
    """Linear in `dout`, and its own transpose."""

    def run(self, **operands: Buffer) -> list[Buffer]:
        return [_direct.softmax_backward(**self.arguments(operands))]

    def formula(self, **operands: Array) -> list[Array]:
        dout, out = (with_rank(widened(operands[name]), 4) for name in ("dout", "out"))
        head, row, _ = self.coordinates(out)
        lines, line = np.unique(head * self.layout.shape[-2] + row, return_inverse=True)
        sums = jax.ops.segment_sum((out * dout).sum(-1).swapaxes(0, 1), line, len(lines))
        dx = self.scale * out * (dout - sums[line].swapaxes(0, 1)[..., None])
        return [dx.reshape(operands["dout"].shape)]

    def transpose(self, cotangents: Sequence[Array], known: Arrays, linear: Arrays) -> Arrays:
        if list(linear) != ["dout"]:
            return super().transpose(cotangents, known, linear)
        (gradient,) = self.derived(_SparseSoftmaxBackward)(dout=cotangents[0], **known)
        return {"dout": gradient.reshape(linear["dout"].shape)}
