"""Cases over stored sparse tensors, and the products among them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Inputs
from bench.patterns import Pattern, grid_of

Pairs = tuple[Tensor, Tensor]
"""The batch entries and the heads of some matrices."""


@dataclass(frozen=True)
class SparseCase(Case):
    """A sparse tensor stands for [batch, heads, length, length], and the heads share its layout."""

    batch: int
    heads: int
    length: int
    pattern: Pattern

    @cached_property
    def layout(self) -> kops.sparse.Layout:
        return self.pattern.layout(self.heads, self.length)

    @cached_property
    def grid(self) -> Tensor:
        (grid,) = grid_of(self.layout).to(self.device)
        return grid

    def facts(self) -> dict[str, float]:
        return {"block": self.pattern.block, "density": self.layout.density}

    def sparse_shape(self) -> tuple[int, int, int, int]:
        block = self.pattern.block
        return self.batch, self.heads * self.layout.num_blocks, block, block

    def sample_pairs(self) -> Pairs:
        pairs = sample_indices(self.batch * self.heads, 3, self.device)
        return pairs // self.heads, pairs % self.heads

    def sparse_index(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """Where a sparse tensor keeps the blocks of these matrices."""
        batches, heads = pairs
        count = self.layout.num_blocks
        return batches[:, None], count * heads[:, None] + torch.arange(count, device=self.device)

    def to_dense(self, blocks: Tensor, fill: float = 0) -> Tensor:
        """From [matrices, blocks, block, block] to [matrices, length, length]."""
        dense = blocks.new_full((len(blocks), self.length, self.length), fill)
        self._tiled(dense)[:, self.grid] = blocks
        return dense

    def to_blocks(self, dense: Tensor) -> Tensor:
        return self._tiled(dense)[:, self.grid]

    def _tiled(self, dense: Tensor) -> Tensor:
        side, block = len(self.grid), self.pattern.block
        return dense.view(-1, side, block, side, block).transpose(2, 3)


@dataclass(frozen=True)
class Product(SparseCase):
    mode: Literal["sdd", "dsd", "dds"]
    """Whether the result, `a` and `b` are sparse or dense."""
    width: int
    """The one extent that the sparse tensor lacks."""
    transposed: bool = field(default=False, kw_only=True)
    """The sparse input is stored as its transpose. For SDD, `b` is, as the keys of attention."""

    def flops(self) -> int:
        return 2 * math.prod(self.sparse_shape()) * self.width

    def bytes_moved(self) -> int:
        dense = self.batch * self.heads * self.length * self.width
        return (math.prod(self.sparse_shape()) + 2 * dense) * self.element_size()

    def make_inputs(self) -> Inputs:
        sparse = self.sparse_shape()
        tall = (self.batch, self.heads, self.length, self.width)
        wide = (self.batch, self.heads, self.width, self.length)
        if self.mode == "sdd":
            b = self.random(*tall).mT if self.transposed else self.random(*wide)
            return self.random(*tall), b, self.empty(*sparse)
        if self.mode == "dsd":
            return self.random(*sparse), self.random(*tall), self.empty(*tall)
        return self.random(*wide), self.random(*sparse), self.empty(*wide)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        a, b, out = inputs
        if self.mode == "sdd":
            return kops.sparse.sdd(a, b, self.layout, out=out)
        multiply = kops.sparse.dsd if self.mode == "dsd" else kops.sparse.dds
        return multiply(a, b, self.layout, transpose_sparse=self.transposed, out=out)

    def dense_factors(self, inputs: Inputs, pairs: Pairs) -> list[Tensor]:
        """`a` and `b` of these matrices, with zeros for absent blocks."""

        def dense(tensor: Tensor, letter: str) -> Tensor:
            if letter == "d":
                return tensor[pairs]
            stored = self.to_dense(tensor[self.sparse_index(pairs)])
            return stored.mT if self.transposed else stored

        return list(map(dense, inputs[:2], self.mode[1:]))

    def expected(self, inputs: Inputs) -> Expected:
        pairs = index = self.sample_pairs()
        a, b = (factor.double() for factor in self.dense_factors(inputs, pairs))
        product, summed = a @ b, a.abs() @ b.abs()
        if self.mode == "sdd":
            index = self.sparse_index(pairs)
            product, summed = self.to_blocks(product), self.to_blocks(summed)
        return Expected(index, product, rounded=product.abs(), summed=summed, terms=a.shape[-1])
