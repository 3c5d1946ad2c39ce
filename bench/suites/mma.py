"""The mma.sync forward kernel, forced, against FlashAttention 2 on the same instructions."""

import torch

from bench.case import Case
from bench.suites.attention import SHAPES, SMALL, Attention

DTYPE = torch.float16


def forced(kind: type[Attention], device: str, dtype: torch.dtype) -> list[Case]:
    if device == "cpu":
        return [kind(device, dtype, SMALL, kernel="flash", against_flash=True)]
    return [
        kind(device, dtype, shape, kernel="sm80_mma", against_flash=True)
        for shape in SHAPES[device]
    ]


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return forced(Attention, device, dtype)
