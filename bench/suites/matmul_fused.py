"""A linear layer with its bias and GELU, against cuBLASLt's epilogue and against two kernels."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import gelu

import kops
from bench.accuracy import Expected
from bench.case import Case, Contender, Inputs
from bench.suites.matmul import Matmul

DTYPE = torch.float16
SHAPES = {"cuda": [(8192, 3072, 768), (4096, 16384, 4096)], "cpu": [(128, 512, 128)]}


@dataclass(frozen=True)
class LinearGelu(Matmul):
    def name(self) -> str:
        return f"{super().name()} bias gelu"

    def bytes_moved(self) -> int:
        return super().bytes_moved() + self.n * self.element_size()

    def make_inputs(self) -> Inputs:
        a, b = self.make_factors()
        # Sums of about 1 are where the activation bends.
        return a, b.mul_(self.k**-0.5), self.random(self.n)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        a, b, bias = inputs
        return kops.matmul(a, b, bias=bias, activation="gelu_tanh")

    def peers(self) -> list[Contender]:
        def unfused(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
            return gelu(torch.addmm(bias, a, b), approximate="tanh")

        def fused(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
            return torch._addmm_activation(bias, a, b, use_gelu=True)

        peers = [Contender("torch", unfused)]
        if self.device == "cuda":  # On the CPU it is the other form of GELU.
            peers.append(Contender("torch fused", fused, alternative=True))
        return peers

    def expected(self, inputs: Inputs) -> Expected:
        product, bias = super().expected(inputs), inputs[2].double()
        sums = product.values + bias
        values = gelu(sums, approximate="tanh")
        # The unfused peer rounds the sums as well.
        rounded = values.abs() + sums.abs()
        return replace(product, values=values, rounded=rounded, summed=product.summed + bias.abs())


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [LinearGelu(device, dtype, *shape, column_major_b=True) for shape in SHAPES[device]]
