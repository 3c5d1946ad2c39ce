"""The steps of unfused sparse attention, against a copy that moves as many bytes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

import kops
from bench.accuracy import Expected
from bench.case import Case, Contender, Inputs
from bench.patterns import BigBird, Fixed
from bench.sparse_tensors import Product, SparseCase
from bench.suites.softmax import LOGIT_SPREAD
from bench.suites.sparse_attention import SHAPE

DTYPE = torch.float16
PATTERNS = [Fixed(16), BigBird(64)]
SCALE = 0.125


@dataclass(frozen=True)
class Step(SparseCase):
    def peers(self) -> list[Contender]:
        return self.copy_peers()


@dataclass(frozen=True)
class ProductStep(Step, Product):
    def name(self) -> str:
        return f"{self.mode} {self.pattern.name()}"


@dataclass(frozen=True)
class SoftmaxStep(Step):
    def name(self) -> str:
        return f"softmax {self.pattern.name()}"

    def bytes_moved(self) -> int:
        return 2 * math.prod(self.sparse_shape()) * self.element_size()

    def make_inputs(self) -> Inputs:
        scores = self.random(*self.sparse_shape()).mul_(LOGIT_SPREAD / SCALE)
        return scores, torch.empty_like(scores)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        x, out = inputs
        return kops.sparse.softmax(x, self.layout, scale=SCALE, out=out)

    def expected(self, inputs: Inputs) -> Expected:
        index = self.sparse_index(self.sample_pairs())
        scores = self.to_dense(SCALE * inputs[0][index].double(), fill=-math.inf)
        values = self.to_blocks(scores.softmax(-1))
        return Expected(index, values, rounded=values, summed=values, terms=self.length)


@dataclass(frozen=True)
class SoftmaxBackwardStep(SoftmaxStep):
    def name(self) -> str:
        return f"softmax backward {self.pattern.name()}"

    def bytes_moved(self) -> int:
        return 3 * super().bytes_moved() // 2

    def make_inputs(self) -> Inputs:
        out = super().run_kops(*super().make_inputs())
        return torch.randn_like(out), out, torch.empty_like(out)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        dout, out, dx = inputs
        return kops.sparse.softmax_backward(dout, out, self.layout, scale=SCALE, dx=dx)

    def expected(self, inputs: Inputs) -> Expected:
        index = self.sparse_index(self.sample_pairs())
        dout, out = (self.to_dense(tensor[index].double()) for tensor in inputs[:2])
        products = out * dout
        values = self.to_blocks(SCALE * (products - out * products.sum(-1, keepdim=True)))
        sizes = products.abs()
        summed = self.to_blocks(SCALE * (sizes + out * sizes.sum(-1, keepdim=True)))
        return Expected(index, values, rounded=values.abs(), summed=summed, terms=self.length)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    batch, heads, _, length, head_size, _ = SHAPE[device]
    steps: list[Case] = []
    for pattern in PATTERNS:
        common = (device, dtype, batch, heads, length, pattern)
        steps += [
            ProductStep(*common, "sdd", head_size, transposed=True),
            SoftmaxStep(*common),
            SoftmaxBackwardStep(*common),
            ProductStep(*common, "dsd", head_size),
        ]
    return steps
