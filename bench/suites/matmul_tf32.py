"""The regression shapes in f32, which both sides may round to tf32."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

import kops
from bench.case import Case, Contender
from bench.suites.matmul import SHAPES, Matmul

DTYPE = torch.float32


@contextmanager
def torch_uses_tf32() -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@dataclass(frozen=True)
class Tf32Matmul(Matmul):
    def precision(self) -> str:
        return "tf32"

    def term_error(self) -> float:
        return 2**-10

    def run_kops(self, *inputs: torch.Tensor) -> torch.Tensor:
        a, b, out = inputs
        return kops.matmul(a, b, tf32=True, out=out)

    def peers(self) -> list[Contender]:
        return [replace(peer, context=torch_uses_tf32) for peer in super().peers()]


def cases(device: str, _dtype: torch.dtype) -> list[Case]:
    return [Tf32Matmul(device, DTYPE, *shape) for shape in SHAPES[device]]
