"""Attention under a block-sparse layout: what its forward, backward and memory cases share."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from torch import Tensor

import kops
from bench.case import Contender
from bench.patterns import Pattern, grid_of
from bench.suites.attention import Attention


@dataclass(frozen=True)
class SparseAttention(Attention):
    pattern: Pattern

    @cached_property
    def layout(self) -> kops.sparse.Layout:
        return self.pattern.layout(self.shape.heads, self.shape.length)

    @cached_property
    def grid(self) -> Tensor:
        return grid_of(self.layout).to(self.device)

    def name(self) -> str:
        return f"{super().name()} {self.pattern.name()}"

    def facts(self) -> dict[str, float]:
        return {"block": self.pattern.block, "density": self.layout.density}

    def flops(self) -> int:
        """Of the kept blocks, whole: a causal mask over the tokens saves nothing."""
        batch, heads, _, length, head_size, _ = self.shape
        return round(4 * batch * heads * length**2 * head_size * self.layout.density)

    def options(self) -> dict[str, Any]:
        return {**super().options(), "layout": self.layout}

    def score_bias(self, heads: Tensor, queries: Tensor) -> Tensor:
        block, grid = self.pattern.block, self.grid
        kept = grid[heads[:, None] % len(grid), queries // block].repeat_interleave(block, -1)
        return super().score_bias(heads, queries).masked_fill(~kept, -math.inf)

    def dense_peer(self, kind: type[Attention]) -> Contender:
        """The first peer of the same work without a layout."""
        dense = kind(self.device, self.dtype, self.shape)
        peer = dense.peers()[0]
        return replace(peer, name=f"dense {peer.name}", expected=dense.expected)
