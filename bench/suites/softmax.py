"""Softmax along rows, against a copy of the same bytes and against torch."""

from dataclasses import dataclass

import torch

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Contender, DenseCase, Inputs

DTYPE = torch.bfloat16
SHAPES = {
    "cuda": [
        (262144, 128),
        (65536, 1024),
        (16384, 4096),
        (4096, 16384),
        (2048, 50257),
        (1024, 131072),
        (512, 262144),
    ],
    "cpu": [(16384, 128), (1024, 4096), (64, 50257)],
}
LOGIT_SPREAD = 3  # A flat softmax is so near zero that almost any answer would pass.


@dataclass(frozen=True)
class Softmax(DenseCase):
    rows: int
    columns: int

    def name(self) -> str:
        return f"{self.rows}x{self.columns}"

    def bytes_moved(self) -> int:
        return 2 * self.rows * self.columns * self.element_size()

    def logits(self) -> torch.Tensor:
        return self.random(self.rows, self.columns).mul_(LOGIT_SPREAD)

    def make_inputs(self) -> Inputs:
        return self.logits(), self.empty(self.rows, self.columns)

    def run_kops(self, *inputs: torch.Tensor) -> torch.Tensor:
        x, out = inputs
        return kops.softmax(x, out=out)

    def run_torch(self, *inputs: torch.Tensor) -> torch.Tensor:
        x, out = inputs
        return torch.softmax(x, -1, out=out)

    def peers(self) -> list[Contender]:
        """Memory limits a softmax on a GPU, and arithmetic on a CPU."""
        copies, torch_peer = self.copy_peers(), Contender("torch", self.run_torch)
        return [*copies, torch_peer] if self.device == "cuda" else [torch_peer, copies[0]]

    def expected(self, inputs: Inputs) -> Expected:
        rows = sample_indices(self.rows, 64, self.device)
        values = inputs[0][rows].double().softmax(-1)
        return Expected((rows,), values, rounded=values, summed=values, terms=self.columns)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Softmax(device, dtype, *shape) for shape in SHAPES[device]]
