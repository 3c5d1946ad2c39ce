"""Square bf16 products on the CPU, against torch without AMX."""

import torch

from bench.case import Case
from bench.suites import cpu_matmul


def cases(device: str, _dtype: torch.dtype) -> list[Case]:
    return cpu_matmul.cases(device, torch.bfloat16)
