"""Attention forward from nearly empty layouts to full ones. `python -m bench.plot` draws it."""

import torch

from bench.case import Case
from bench.patterns import Random
from bench.suites.sparse_attention import SHAPE, SparseForward

DTYPE = torch.float16
BLOCKS = [16, 64]
DENSITIES = {"cuda": [0.01, 0.03, 0.1, 0.25, 0.5, 1.0], "cpu": [0.25, 1.0]}


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [
        SparseForward(device, dtype, SHAPE[device], Random(block, density, diagonal=True))
        for block in BLOCKS
        for density in DENSITIES[device]
    ]
