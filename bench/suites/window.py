"""A causal sliding window, against compiled FlexAttention with a block mask."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bench.case import Case
from bench.flex import FlexCase, MaskMod
from bench.suites.attention import Shape

DTYPE = torch.float16
SHAPE_AND_WIDTH = {
    "cuda": (Shape(2, 16, 16, 8192, 128, causal=True), 1024),
    "cpu": (Shape(1, 2, 2, 256, 32, causal=True), 64),
}


@dataclass(frozen=True)
class Window(FlexCase):
    width: int
    """The most keys that a query sees, its own included."""

    def name(self) -> str:
        return f"{super().name()} {self.width}"

    def flops(self) -> int:
        batch, heads, _, length, head_size, _ = self.shape
        visible = length * self.width - self.width**2 // 2
        return 4 * batch * heads * visible * head_size

    def options(self) -> dict[str, Any]:
        return {"window": (self.width - 1, 0)}

    def score_bias(self, heads: Tensor, queries: Tensor) -> Tensor:
        distances = queries[:, None] - torch.arange(self.shape.length, device=self.device)
        return super().score_bias(heads, queries).masked_fill(distances >= self.width, -math.inf)

    def mask_mod(self) -> MaskMod:
        width = self.width
        return lambda _batch, _head, query, key: (key <= query) & (query - key < width)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Window(device, dtype, *SHAPE_AND_WIDTH[device])]
