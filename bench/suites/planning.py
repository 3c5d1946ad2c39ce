"""The host's time to plan a layout and free it, beside torch's time just to list its blocks."""

from dataclasses import dataclass

import torch
from torch import Tensor

import kops
from bench.accuracy import Expected
from bench.case import Case, Contender, Inputs
from bench.patterns import Fixed, Pattern, Random, grid_of

DTYPE = torch.int64
HEADS, SIDE, BLOCK = 16, 256, 16
PATTERNS = [
    Random(BLOCK, 0.1, per_head=True),
    Random(BLOCK, 0.5, per_head=True),
    Fixed(BLOCK, per_head=True),
]


@dataclass(frozen=True)
class Planning(Case):
    """A plan is opaque, so only its shape and count are checked. Other suites run such plans."""

    pattern: Pattern

    def name(self) -> str:
        return f"{HEADS}x{SIDE}x{SIDE} {self.pattern.name()}"

    def chooses_kernel(self) -> bool:
        return False

    def bytes_moved(self) -> int:
        return HEADS * SIDE**2 * self.element_size()

    def make_inputs(self) -> Inputs:
        return (grid_of(self.pattern.layout(HEADS, SIDE * BLOCK)).to(self.dtype),)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        layout = kops.sparse.Layout(inputs[0], BLOCK)
        return torch.tensor([*layout.shape, layout.num_blocks], dtype=torch.float64)

    def peers(self) -> list[Contender]:
        return [Contender("nonzero", torch.nonzero, yardstick=True)]

    def expected(self, inputs: Inputs) -> Expected:
        (grid,) = inputs
        values = torch.tensor([*grid.shape, grid.sum()], dtype=torch.float64)
        return Expected((torch.arange(len(values)),), values, values, values, terms=1)


def cases(_device: str, _dtype: torch.dtype) -> list[Case]:
    """The same for every device and type, since a grid holds integers and is read on the host."""
    return [Planning("cpu", DTYPE, pattern) for pattern in PATTERNS]
