"""Attention backward at the shapes of `models`."""

import torch

from bench.case import Case
from bench.suites.backward import Backward
from bench.suites.models import SHAPES

DTYPE = torch.float16


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Backward(device, dtype, shape) for shape in SHAPES[device]]
