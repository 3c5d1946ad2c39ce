"""Softmax along rows, against torch and against a copy of the same bytes."""

from dataclasses import dataclass

import torch

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Contender, Inputs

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
FEW_ROWS = (8, 131072)  # Too little work to reach the memory's rate, so outside the summary.
LOGIT_SPREAD = 3  # A flat softmax is so near zero that almost any answer would pass.


@dataclass(frozen=True)
class Softmax(Case):
    rows: int
    columns: int

    def name(self) -> str:
        return f"{self.rows}x{self.columns}"

    def bytes_moved(self) -> int:
        return 2 * self.rows * self.columns * self.element_size()

    def make_inputs(self) -> Inputs:
        logits = self.random(self.rows, self.columns).mul_(LOGIT_SPREAD)
        return logits, torch.empty_like(logits)

    def run_kops(self, *inputs: torch.Tensor) -> torch.Tensor:
        x, out = inputs
        return kops.softmax(x, out=out)

    def peers(self) -> list[Contender]:
        return [
            Contender("torch", lambda x, out: torch.softmax(x, -1, out=out)),
            Contender("copy", lambda x, out: out.copy_(x), yardstick=True),
        ]

    def expected(self, inputs: Inputs) -> Expected:
        rows = sample_indices(self.rows, 64, self.device)
        values = inputs[0][rows].double().softmax(-1)
        return Expected((rows,), values, rounded=values, summed=values, terms=self.columns)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    large = [Softmax(device, dtype, *shape) for shape in SHAPES[device]]
    return [*large, Softmax(device, dtype, *FEW_ROWS, in_summary=False)]
