"""How time and workspace grow on the CPU when the work grows tenfold."""

from dataclasses import dataclass, replace

import torch

from bench.accuracy import Expected, ExpectedParts, Result
from bench.case import Case, Contender, Inputs
from bench.patterns import BigBird
from bench.sparse_attention import SparseAttention
from bench.suites.attention import Attention, Shape
from bench.suites.backward import Backward
from bench.suites.matmul import Matmul
from bench.suites.softmax import Softmax


@dataclass(frozen=True)
class Scaling(Case):
    """The large case, timed beside the small one."""

    operation: str
    small: Case
    large: Case

    def name(self) -> str:
        return f"{self.operation} {self.large.name()}"

    def smaller(self) -> Case:
        return self.small

    def flops(self) -> int:
        return self.large.flops()

    def bytes_moved(self) -> int:
        return self.large.bytes_moved()

    def make_inputs(self) -> Inputs:
        return self.large.make_inputs()

    def run_kops(self, *inputs: torch.Tensor) -> Result:
        return self.large.run_kops(*inputs)

    def peers(self) -> list[Contender]:
        return []

    def expected(self, inputs: Inputs) -> Expected | ExpectedParts:
        return self.large.expected(inputs)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    def lengthened(operation: str, small: Attention, length: int) -> Scaling:
        large = replace(small, shape=small.shape._replace(length=length))
        return Scaling(device, dtype, operation, small, large)

    matmul = Matmul(device, dtype, 1024, 1024, 1024)
    causal = Shape(1, 4, 4, 648, 64, causal=True)
    sparse = SparseAttention(device, dtype, Shape(1, 4, 4, 1024, 64, causal=False), BigBird(16))
    # Both sizes exceed most caches, or the small one would have a faster memory.
    softmax = Softmax(device, dtype, 2048, 4096)
    return [
        Scaling(device, dtype, "matmul", matmul, replace(matmul, m=2048, n=2048, k=2560)),
        lengthened("forward", Attention(device, dtype, causal), 2048),
        lengthened("backward", Backward(device, dtype, causal), 2048),
        lengthened("sparse", sparse, 10240),
        Scaling(device, dtype, "softmax", softmax, replace(softmax, columns=40960)),
    ]
