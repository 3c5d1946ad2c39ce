"""The Hopper kernel of kops, forced in its first config, against cuBLAS at its best shapes."""

import torch

from bench.case import Case
from bench.suites.matmul import Matmul

DTYPE = torch.float16
SIZES = {"cuda": [4096, 8192], "cpu": [256]}
KERNEL = {"cuda": "sm90_wgmma", "cpu": "blocked"}


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Matmul(device, dtype, n, n, n, kernel=KERNEL[device]) for n in SIZES[device]]
