"""Square and skinny row-major products, at the shapes of Triton's performance regression test."""

from dataclasses import dataclass

import torch

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Contender, DenseCase, Inputs

DTYPE = torch.float16
SHAPES = {
    "cuda": [
        *[(size, size, size) for size in (512, 1024, 2048, 4096, 8192)],
        *[(rows, size, size) for rows in (16, 64) for size in (1024, 4096, 8192)],
        *[(size, 64, size) for size in (1024, 4096, 8192)],
    ],
    "cpu": [(256, 256, 256), (16, 1024, 1024), (512, 64, 512)],
}


@dataclass(frozen=True)
class Matmul(DenseCase):
    m: int
    n: int
    k: int
    column_major_b: bool = False
    """As a linear layer keeps its weights."""

    def name(self) -> str:
        return f"{self.m}x{self.n}x{self.k}{' b.T' if self.column_major_b else ''}"

    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def result_dtype(self) -> torch.dtype:
        return self.dtype

    def term_error(self) -> float:
        return 0

    def bytes_moved(self) -> int:
        factors = (self.m * self.k + self.k * self.n) * self.element_size()
        return factors + self.m * self.n * int(self.result_dtype().itemsize)

    def make_factors(self) -> Inputs:
        b = self.random(self.n, self.k).t() if self.column_major_b else self.random(self.k, self.n)
        return self.random(self.m, self.k), b

    def make_inputs(self) -> Inputs:
        out = torch.empty(self.m, self.n, device=self.device, dtype=self.result_dtype())
        return (*self.make_factors(), out)

    def run_kops(self, *inputs: torch.Tensor) -> torch.Tensor:
        a, b, out = inputs
        return kops.matmul(a, b, out=out)

    def peers(self) -> list[Contender]:
        return [Contender("torch", lambda a, b, out: torch.matmul(a, b, out=out))]

    def expected(self, inputs: Inputs) -> Expected:
        rows = sample_indices(self.m, 256, self.device)
        a, b = inputs[0].double()[rows], inputs[1].double()
        product = a @ b
        summed = a.abs() @ b.abs()
        return Expected((rows,), product, product.abs(), summed, self.k, self.term_error())


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Matmul(device, dtype, *shape) for shape in SHAPES[device]]
