"""Softmax over rows that fill no whole vector or block: ViT's tokens, and Qwen's vocabulary."""

import torch

from bench.case import Case
from bench.suites.softmax import Softmax

DTYPE = torch.bfloat16
SHAPES = {"cuda": [(262144, 197), (16384, 3001), (512, 151936)], "cpu": [(1024, 197)]}


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Softmax(device, dtype, *shape) for shape in SHAPES[device]]
