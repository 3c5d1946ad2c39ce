"""Vector addition, from a size that launching limits to one that memory limits."""

from dataclasses import dataclass

import torch

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Contender, DenseCase, Inputs

DTYPE = torch.float16
SIZES = {
    "cuda": [2**14, 2**16, 2**18, 2**20, 2**22, 2**24, 2**26],
    "cpu": [2**14, 2**18, 2**22],
}


@dataclass(frozen=True)
class Add(DenseCase):
    size: int

    def name(self) -> str:
        return str(self.size)

    def bytes_moved(self) -> int:
        return 3 * self.size * self.element_size()

    def make_inputs(self) -> Inputs:
        return self.random(self.size), self.random(self.size), self.empty(self.size)

    def run_kops(self, *inputs: torch.Tensor) -> torch.Tensor:
        x, y, out = inputs
        return kops.add(x, y, out=out)

    def peers(self) -> list[Contender]:
        return [Contender("torch", lambda x, y, out: torch.add(x, y, out=out))]

    def expected(self, inputs: Inputs) -> Expected:
        x, y, _ = inputs
        index = sample_indices(self.size, 2**20, self.device)
        sums = x[index].double() + y[index].double()
        return Expected((index,), sums, rounded=sums.abs(), summed=sums.abs(), terms=2)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Add(device, dtype, size) for size in SIZES[device]]
