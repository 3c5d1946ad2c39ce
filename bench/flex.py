"""Attention with modified scores, whose peer on a GPU is compiled FlexAttention."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

from bench.case import Contender
from bench.suites.attention import Attention, heads_first

ScoreMod = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]
"""(score, batch, head, query, key) -> score"""
MaskMod = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""(batch, head, query, key) -> whether the key is visible"""


@dataclass(frozen=True)
class FlexCase(Attention):
    def score_mod(self) -> ScoreMod | None:
        return None

    def mask_mod(self) -> MaskMod | None:
        """A mask that hides whole blocks, which FlexAttention then skips."""
        return None

    def compilation(self) -> Hashable | None:
        return self if self.device == "cuda" else None

    def peers(self) -> list[Contender]:
        return self.gpu_peers() if self.device == "cuda" else [self.cpu_peer()]

    def gpu_peers(self) -> list[Contender]:
        block_mask, length = None, self.shape.length
        if mask_mod := self.mask_mod():
            block_mask = create_block_mask(mask_mod, None, None, length, length, device=self.device)
        return [Contender("Flex", self.compiled(block_mask=block_mask))]

    def compiled(self, **options: Any) -> Callable[..., Tensor]:
        """FlexAttention with `score_mod` and these keywords, as a function of the inputs."""
        score_mod = self.score_mod()
        # With fullgraph, a failure to compile is an error and not a quiet, slow fallback.
        compiled = torch.compile(flex_attention, dynamic=False, fullgraph=True)

        def run(*inputs: Tensor) -> Tensor:
            q, k, v = heads_first(inputs)
            out = compiled(q, k, v, score_mod=score_mod, **options)
            assert isinstance(out, Tensor)
            return out.transpose(1, 2)

        return run

    def cpu_peer(self) -> Contender:
        heads = torch.arange(self.shape.heads, device=self.device)
        queries = torch.arange(self.shape.length, device=self.device)
        bias = self.score_bias(heads, queries) + self.key_bias()[:, None, None]
        bias = bias.to(torch.promote_types(self.dtype, torch.float32))

        def run(*inputs: Tensor) -> Tensor:
            q, k, v = heads_first(inputs)
            return scaled_dot_product_attention(q, k, v, attn_mask=bias).transpose(1, 2)

        return Contender("torch", run)
