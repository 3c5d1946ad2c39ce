"""A bias, a mask and softcap, against compiled FlexAttention. None hides a whole block."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from bench.case import Case, Contender
from bench.flex import FlexCase, ScoreMod
from bench.suites.attention import Shape, heads_first, scaled_products

DTYPE = torch.float16
SHAPE = {
    "cuda": Shape(4, 16, 16, 2048, 128, causal=False),
    "cpu": Shape(2, 2, 2, 128, 32, causal=False),
}
KEPT_SHARE = 0.7
SOFTCAP = 5.0  # Low enough that a kernel which ignored it would fail the check.


@dataclass(frozen=True)
class Bias(FlexCase):
    """[H, S, S], shared by the batch."""

    @cached_property
    def bias(self) -> Tensor:
        return self.random(self.shape.heads, self.shape.length, self.shape.length)

    def name(self) -> str:
        return f"{super().name()} bias"

    def options(self) -> dict[str, Any]:
        return {"bias": self.bias}

    def score_bias(self, heads: Tensor, queries: Tensor) -> Tensor:
        return self.bias[heads[:, None], queries].double()

    def score_mod(self) -> ScoreMod:
        bias = self.bias
        return lambda score, _batch, head, query, key: score + bias[head, query, key]


@dataclass(frozen=True)
class Mask(FlexCase):
    """[S, S] at random, shared by the batch and the heads."""

    @cached_property
    def mask(self) -> Tensor:
        return torch.rand(self.shape.length, self.shape.length, device=self.device) < KEPT_SHARE

    def name(self) -> str:
        return f"{super().name()} mask"

    def options(self) -> dict[str, Any]:
        return {"mask": self.mask}

    def score_bias(self, heads: Tensor, queries: Tensor) -> Tensor:
        return super().score_bias(heads, queries).masked_fill(~self.mask[queries], -math.inf)

    def score_mod(self) -> ScoreMod:
        mask, hidden = self.mask, -math.inf
        return lambda score, _batch, _head, query, key: torch.where(mask[query, key], score, hidden)


@dataclass(frozen=True)
class Softcap(FlexCase):
    def name(self) -> str:
        return f"{super().name()} softcap"

    def options(self) -> dict[str, Any]:
        return {"softcap": SOFTCAP}

    def capped(self, scores: Tensor) -> Tensor:
        return SOFTCAP * torch.tanh(scores * (1 / SOFTCAP))

    def score_mod(self) -> ScoreMod:
        return lambda score, _batch, _head, _query, _key: (
            SOFTCAP * torch.tanh(score * (1 / SOFTCAP))
        )

    def cpu_peer(self) -> Contender:
        def unfused(*inputs: Tensor) -> Tensor:
            q, k, v = heads_first(inputs)
            return (self.capped(scaled_products(q, k)).softmax(-1) @ v).transpose(1, 2)

        return Contender("torch", unfused)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [kind(device, dtype, SHAPE[device]) for kind in (Bias, Mask, Softcap)]
