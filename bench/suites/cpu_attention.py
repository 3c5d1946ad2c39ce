"""Causal attention forward on the CPU, against torch's scaled_dot_product_attention."""

import torch

from bench.case import Case
from bench.suites.attention import Attention, Shape

SHAPE = Shape(4, 8, 8, 1024, 64, causal=True)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Attention(device, dtype, SHAPE)]
