"""Fused block-sparse attention backward, against the backward pass of dense cuDNN."""

from dataclasses import dataclass

import torch

from bench.case import Case, Contender
from bench.patterns import BigBird, Fixed
from bench.sparse_attention import SparseAttention
from bench.suites.backward import Backward
from bench.suites.sparse_attention import SHAPE, general_cases

DTYPE = torch.float16


@dataclass(frozen=True)
class SparseBackward(Backward, SparseAttention):
    def peers(self) -> list[Contender]:
        return [self.dense_peer(Backward)]


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    patterns = [Fixed(16), BigBird(16), BigBird(64)]
    return [
        *(SparseBackward(device, dtype, SHAPE[device], pattern) for pattern in patterns),
        *general_cases(SparseBackward, device, dtype),
    ]
