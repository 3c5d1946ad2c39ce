"""Softmax of more than the caches hold, on the CPU, against torch and a copy."""

import torch

from bench.case import Case
from bench.suites.softmax import Softmax


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Softmax(device, dtype, 4096, 4096)]
