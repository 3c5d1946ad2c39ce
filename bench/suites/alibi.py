"""Causal attention with ALiBi, against compiled FlexAttention with a causal block mask."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from bench.case import Case
from bench.flex import FlexCase, MaskMod, ScoreMod
from bench.suites.attention import SHAPES

DTYPE = torch.float16


@dataclass(frozen=True)
class Alibi(FlexCase):
    @cached_property
    def slopes(self) -> Tensor:
        heads = self.shape.heads
        return torch.exp2(-8 / heads * torch.arange(1, heads + 1, device=self.device))

    def options(self) -> dict[str, Any]:
        return {"causal": True, "alibi_slopes": self.slopes}

    def score_bias(self, heads: Tensor, queries: Tensor) -> Tensor:
        distances = queries[:, None] - torch.arange(self.shape.length, device=self.device)
        penalties = self.slopes[heads, None, None].double() * distances.abs()
        return super().score_bias(heads, queries) - penalties

    def score_mod(self) -> ScoreMod:
        slopes = self.slopes
        return lambda score, _batch, head, query, key: score + slopes[head] * (key - query)

    def mask_mod(self) -> MaskMod:
        return lambda _batch, _head, query, key: key <= query


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Alibi(device, dtype, shape) for shape in SHAPES[device][:2]]
