"""The regression shapes in e4m3, with one scale for each factor and bf16 results."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

import kops
from bench.case import Case, Contender
from bench.suites.matmul import SHAPES, Matmul

DTYPE = torch.float8_e4m3fn


@dataclass(frozen=True)
class Fp8Matmul(Matmul):
    @cached_property
    def scales(self) -> dict[str, Tensor]:
        """They cancel, so the plain product is the reference."""
        factors = {"scale_a": 0.5, "scale_b": 2.0}
        return {name: torch.tensor(value, device=self.device) for name, value in factors.items()}

    def result_dtype(self) -> torch.dtype:
        return torch.bfloat16

    def term_error(self) -> float:
        return 2**-11  # Tensor cores keep about 13 bits of a short sum of fp8 products.

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device).to(self.dtype)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        a, b, out = inputs
        scales = self.scales
        return kops.matmul(a, b, scale_a=scales["scale_a"], scale_b=scales["scale_b"], out=out)

    def peers(self) -> list[Contender]:
        def run(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
            # Without use_fast_accum, torch too moves its partial sums to f32.
            return torch._scaled_mm(a, b, **self.scales, out_dtype=out.dtype, out=out)

        return [Contender("torch", run)]


def cases(device: str, _dtype: torch.dtype) -> list[Case]:
    return [Fp8Matmul(device, DTYPE, *shape, column_major_b=True) for shape in SHAPES[device]]
