"""Block-sparse attention forward on the CPU, against torch's with the layout as a mask."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from bench.case import Case, Contender, Inputs
from bench.patterns import Fixed
from bench.sparse_attention import SparseAttention
from bench.suites.attention import Shape, heads_first


@dataclass(frozen=True)
class AgainstMask(SparseAttention):
    def peers(self) -> list[Contender]:
        return [Contender("torch", _masked_sdpa, prepare=self._with_mask)]

    def _with_mask(self, inputs: Inputs) -> Inputs:
        """torch is quickest with a mask that is additive already, and shared where it can be."""
        heads, queries = torch.arange(len(self.grid)), torch.arange(self.shape.length)
        return *heads_first(inputs), self.score_bias(heads, queries).to(self.dtype)[None]


def _masked_sdpa(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return scaled_dot_product_attention(q, k, v, attn_mask=mask).transpose(1, 2)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [AgainstMask(device, dtype, Shape(1, 8, 8, 4096, 64, causal=False), Fixed(16))]
