"""The regression shapes in int8, with exact int32 results."""

from dataclasses import dataclass

import torch

from bench.case import Case, Contender
from bench.suites.matmul import SHAPES, Matmul

DTYPE = torch.int8
FEWEST_ROWS_OF_TORCH = 17


@dataclass(frozen=True)
class Int8Matmul(Matmul):
    def result_dtype(self) -> torch.dtype:
        return torch.int32

    def random(self, *shape: int) -> torch.Tensor:
        return torch.randint(-128, 128, shape, device=self.device, dtype=self.dtype)

    def peers(self) -> list[Contender]:
        if self.m < FEWEST_ROWS_OF_TORCH:
            return []
        return [Contender("torch", lambda a, b, out: torch._int_mm(a, b, out=out))]


def cases(device: str, _dtype: torch.dtype) -> list[Case]:
    return [Int8Matmul(device, DTYPE, *shape, column_major_b=True) for shape in SHAPES[device]]
