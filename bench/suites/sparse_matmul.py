"""Square products with a tenth of the blocks, against torch's BSR kernel and dense cuBLAS."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bench.case import Case, Contender, Inputs
from bench.patterns import Random
from bench.sparse_tensors import Product
from bench.suites.matmul import Matmul

DTYPE = torch.float16
SIZE = {"cuda": 4096, "cpu": 512}
BLOCKS = {"cuda": [16, 32, 64, 128], "cpu": [16, 64]}
DENSITY = 0.1


@dataclass(frozen=True)
class SquareProduct(Product):
    """One matrix. Only the plain DSD has a sparse peer."""

    def name(self) -> str:
        operation = f"{self.mode}{' transposed' if self.transposed else ''}"
        return f"{operation} {self.length} {self.pattern.name()}"

    def peers(self) -> list[Contender]:
        dense = Matmul(self.device, self.dtype, self.length, self.length, self.length)
        dense_peer = replace(
            dense.peers()[0],
            name="dense cuBLAS" if self.device == "cuda" else "dense torch",
            prepare=self.dense_inputs,
            expected=lambda inputs: dense.expected(self.dense_inputs(inputs)),
        )
        if self.device == "cuda" and self.mode == "dsd" and not self.transposed:
            return [Contender("BSR", _bsr_product, prepare=self.bsr_inputs), dense_peer]
        return [dense_peer]

    def dense_inputs(self, inputs: Inputs) -> Inputs:
        (a,), (b,) = self.dense_factors(inputs, self.sample_pairs())
        return a, b, self.empty(self.length, self.length)

    def bsr_inputs(self, inputs: Inputs) -> Inputs:
        (blocks,), b, out = inputs
        row_starts = torch.nn.functional.pad(self.grid.sum(1).cumsum(0), (1, 0)).int()
        columns = self.grid.nonzero()[:, 1].int().contiguous()
        size = (self.length, self.length)
        a = torch.sparse_bsr_tensor(row_starts, columns, blocks, size, check_invariants=True)
        return a, b, out


def _bsr_product(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    """The Triton kernel behind `a @ b`, called directly so that nothing else is timed."""
    from torch.sparse._triton_ops import bsr_dense_mm  # Importing it loads Triton.

    bsr_dense_mm(a, b[0, 0], out=out[0, 0])
    return out


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    size = SIZE[device]
    plain: list[Case] = []
    others: list[Case] = []
    for block in BLOCKS[device]:
        dsd = SquareProduct(device, dtype, 1, 1, size, Random(block, DENSITY), "dsd", size)
        plain.append(dsd)
        # Their ratios are to dense work, so they stay out of the mean.
        other = replace(dsd, in_summary=False)
        others += [
            replace(other, transposed=True),
            replace(other, mode="dds"),
            replace(other, mode="sdd"),
        ]
    return plain + others
