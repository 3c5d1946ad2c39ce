"""Causal attention with ALiBi, against compiled FlexAttention with a causal block mask."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

import kops
from bench.case import Case, Contender
from bench.suites.attention import SHAPES, Attention, heads_first

DTYPE = torch.float16


@dataclass(frozen=True)
class Alibi(Attention):
    @cached_property
    def slopes(self) -> Tensor:
        heads = self.shape.heads
        return torch.exp2(-8 / heads * torch.arange(1, heads + 1, device=self.device))

    def run_kops(self, *inputs: Tensor) -> Tensor:
        q, k, v = inputs
        out = torch.empty_like(q)
        return kops.attention(q, k, v, causal=self.shape.causal, alibi_slopes=self.slopes, out=out)

    def score_bias(self, heads: Tensor, queries: Tensor) -> Tensor:
        distances = queries[:, None] - torch.arange(self.shape.length, device=self.device)
        penalties = self.slopes[heads, None, None].double() * distances.abs()
        return super().score_bias(heads, queries) - penalties

    def peers(self) -> list[Contender]:
        return [self._flex_attention() if self.device == "cuda" else self._sdpa_with_bias()]

    def _flex_attention(self) -> Contender:
        slopes, length = self.slopes, self.shape.length

        def causal(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return key <= query

        def alibi(
            score: Tensor, _batch: Tensor, head: Tensor, query: Tensor, key: Tensor
        ) -> Tensor:
            return score + slopes[head] * (key - query)

        block_mask = create_block_mask(causal, None, None, length, length, device=self.device)
        # With fullgraph, a failure to compile is an error and not a quiet, slow fallback.
        compiled = torch.compile(flex_attention, dynamic=False, fullgraph=True)

        def run(*inputs: Tensor) -> Tensor:
            q, k, v = heads_first(inputs)
            out = compiled(q, k, v, score_mod=alibi, block_mask=block_mask)
            assert isinstance(out, Tensor)
            return out.transpose(1, 2)

        return Contender("Flex", run)

    def _sdpa_with_bias(self) -> Contender:
        heads = torch.arange(self.shape.heads, device=self.device)
        queries = torch.arange(self.shape.length, device=self.device)
        bias_dtype = torch.promote_types(self.dtype, torch.float32)
        bias = self.score_bias(heads, queries)[None].to(bias_dtype)

        def run(*inputs: Tensor) -> Tensor:
            q, k, v = heads_first(inputs)
            return scaled_dot_product_attention(q, k, v, attn_mask=bias).transpose(1, 2)

        return Contender("torch", run)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Alibi(device, dtype, shape) for shape in SHAPES[device][:2]]
