"""The memory that attention needs beyond its inputs, as one sequence grows."""

from dataclasses import dataclass

import torch

from bench.case import Case, Contender
from bench.patterns import BigBird
from bench.sparse_attention import SparseAttention
from bench.suites.attention import Attention, Shape
from bench.suites.backward import Backward

DTYPE = torch.float16
LENGTHS = {"cuda": [4096, 8192, 16384, 32768, 65536, 131072], "cpu": [128, 256]}


@dataclass(frozen=True)
class ForwardMemory(Attention):
    def name(self) -> str:
        return f"forward {super().name()}"

    def peers(self) -> list[Contender]:
        return []


@dataclass(frozen=True)
class BackwardMemory(Backward):
    def name(self) -> str:
        return f"backward {super().name()}"

    def peers(self) -> list[Contender]:
        return []


@dataclass(frozen=True)
class SparseForwardMemory(ForwardMemory, SparseAttention):
    pass


@dataclass(frozen=True)
class SparseBackwardMemory(BackwardMemory, SparseAttention):
    pass


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    # One head, because checking a head takes an f64 pass over all of its scores.
    dense: list[Case] = [
        kind(device, dtype, Shape(1, 1, 1, length, 128, causal=True), tokens=length)
        for kind in (ForwardMemory, BackwardMemory)
        for length in LENGTHS[device]
    ]
    sparse: list[Case] = [
        kind(device, dtype, Shape(1, 1, 1, length, 128, causal=False), BigBird(16), tokens=length)
        for kind in (SparseForwardMemory, SparseBackwardMemory)
        for length in LENGTHS[device][::2]
    ]
    return dense + sparse
