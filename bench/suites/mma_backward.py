"""The mma.sync backward kernel, forced, against FlashAttention 2."""

import torch

from bench.case import Case
from bench.suites.backward import Backward
from bench.suites.mma import forced

DTYPE = torch.float16


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return forced(Backward, device, dtype)
