"""Fused block-sparse attention forward, against compiled FlexAttention at its better tile."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask

from bench.case import Case, Contender
from bench.flex import FlexCase, MaskMod, ScoreMod
from bench.patterns import BigBird, Fixed
from bench.sparse_attention import SparseAttention
from bench.suites.attention import Attention, Shape

DTYPE = torch.float16
SHAPE = {
    "cuda": Shape(4, 16, 16, 4096, 64, causal=False),
    "cpu": Shape(2, 2, 2, 512, 32, causal=False),
}
FLEX_TILES = (64, 128)
MOST_PADDING = 0.25


@dataclass(frozen=True)
class SparseForward(SparseAttention, FlexCase):
    def compilation(self) -> Hashable | None:
        """The grid is an input of the compiled kernel, so its contents do not matter."""
        key = (type(self), self.shape, self.pattern.block, self.pattern.per_head)
        return key if self.device == "cuda" else None

    def peers(self) -> list[Contender]:
        return [*super().peers(), self.dense_peer(Attention)]

    def gpu_peers(self) -> list[Contender]:
        peers: list[Contender] = []
        for tile in FLEX_TILES:
            options = self.kernel_options(tile)
            run = self.compiled(block_mask=self.block_mask(tile), kernel_options=options)
            # Without no_grad it would also write each row's lse.
            peers.append(Contender(f"Flex/{tile}", run, torch.no_grad, alternative=bool(peers)))
        return peers

    def has_partial_tiles(self, tile: int) -> bool:
        return self.pattern.block < tile or self.shape.causal

    def kernel_options(self, tile: int) -> dict[str, int]:
        if tile == 64:  # torch's defaults assume 128 and refuse it.
            return {"BLOCK_M": tile, "BLOCK_N": tile, "num_warps": 4}
        # With its default of four warps, the code that masks a tile spills registers.
        return {"num_warps": 8} if self.has_partial_tiles(tile) else {}

    def mask_mod(self) -> MaskMod:
        grid, causal = self.grid, self.shape.causal
        heads, shift = len(grid), self.pattern.block.bit_length() - 1

        def is_visible(_batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            kept = grid[head % heads, query >> shift, key >> shift]
            return kept & (key <= query) if causal else kept

        return is_visible

    def block_mask(self, tile: int) -> BlockMask:
        """What create_block_mask gives, without its pass over every pair of tokens."""
        block = self.pattern.block
        repeats, merged = max(1, block // tile), max(1, tile // block)
        grid = self.grid.repeat_interleave(repeats, 1).repeat_interleave(repeats, 2)
        side = self.shape.length // tile
        counts = grid.view(1, -1, side, merged, side, merged).sum((3, 5))
        needed, full = counts > 0, counts == merged**2
        if self.shape.causal:
            needed, full = needed.tril(), full.tril(-1)
        # Where no tile can be partial, the kernel need not carry the code that masks one.
        mask_mod = self.mask_mod() if self.has_partial_tiles(tile) else None
        return BlockMask.from_kv_blocks(
            *_listed(needed & ~full), *_listed(full), BLOCK_SIZE=tile, mask_mod=mask_mod
        )


@dataclass(frozen=True)
class Padded(SparseForward):
    """A [B, 1, 1, S] bias hides the last keys of each sequence."""

    @cached_property
    def bias(self) -> Tensor:
        batch, _, _, length, _, _ = self.shape
        lengths = length * torch.linspace(1, 1 - MOST_PADDING, batch, device=self.device)
        is_padding = torch.arange(length, device=self.device) >= lengths[:, None]
        return torch.where(is_padding, -math.inf, 0.0).to(self.dtype)

    def name(self) -> str:
        return f"{super().name()} padded"

    def options(self) -> dict[str, Any]:
        return {**super().options(), "bias": self.bias[:, None, None]}

    def key_bias(self) -> Tensor:
        return self.bias

    def score_mod(self) -> ScoreMod:
        bias = self.bias
        return lambda score, batch, _head, _query, key: score + bias[batch, key]


def _listed(tiles: Tensor) -> tuple[Tensor, Tensor]:
    """For each row: how many tiles it has, and its columns with those first."""
    ones = tiles.int()
    return ones.sum(-1).int(), ones.argsort(dim=-1, descending=True, stable=True).int()


def general_cases(kind: type[SparseAttention], device: str, dtype: torch.dtype) -> list[Case]:
    """The layouts of the usual shape once more: per head, with wider heads, and longer."""
    shape = SHAPE[device]
    per_head = [Fixed(16, per_head=True), BigBird(64, per_head=True)]
    cases: list[Case] = [kind(device, dtype, shape, pattern) for pattern in per_head]
    if device == "cuda":
        for other in (shape._replace(head_size=128), shape._replace(batch=1, length=16384)):
            cases += [kind(device, dtype, other, pattern) for pattern in (Fixed(16), BigBird(64))]
    return cases


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    shape = SHAPE[device]
    patterns = [Fixed(16), BigBird(16), BigBird(64), BigBird(128)]
    small_batch = shape._replace(batch=1, heads=12, key_heads=12)
    return [
        *(SparseForward(device, dtype, shape, pattern) for pattern in patterns),
        *general_cases(SparseForward, device, dtype),
        SparseForward(device, dtype, shape._replace(causal=True), Fixed(16)),
        Padded(device, dtype, shape, Fixed(16)),
        SparseForward(device, dtype, small_batch, BigBird(16)),
    ]
