"""Causal attention backward on the CPU, against torch through autograd."""

import torch

from bench.case import Case
from bench.suites.backward import Backward
from bench.suites.cpu_attention import SHAPE


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Backward(device, dtype, SHAPE)]
